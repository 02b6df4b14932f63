"""The ways to contract two tensors: NumPy's loops, or `gemm` with or without copies.

A label of both tensors is summed (k), unless the result has it too (batch). A label of one tensor
is *free*, and belongs to m or n. Axes *merge* into one if each stride is the whole length of the
next, and axes that merge make a *run*. `gemm` takes one run each as m, n and k, and all other axes
as a batch. So where a tensor has several runs of k, either it is copied, or `gemm` leaves partial
sums that another step adds up.
"""

import string
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy._core.multiarray import c_einsum

from tiers.core.rules import DTYPE_NAMES
from tiers.interop import matmul
from tiers.interop.einsum import costs
from tiers.interop.einsum.tensors import Sizes, Step, Tensor, walk
from tiers.interop.ufunc_rules import Array, DType

#: The labels, in the order in which NumPy numbers them.
LETTERS = string.ascii_uppercase + string.ascii_lowercase


class Planner(NamedTuple):
    """Makes the steps of one sum. Its methods return tensors, each with the step that makes it."""

    sizes: Sizes
    #: That of the intermediates.
    dtype: DType
    #: As on a GPU, `gemm` does every sum over a pair, and einsum's loops all else.
    by_gemm: bool
    #: Whether the result may come from `multiply`. NumPy's einsum would turn its -0 into 0.
    signed_zeros: bool

    def new(self, order: str, dtype: DType) -> Tensor:
        """Return a tensor without gaps, whose last label is innermost."""
        strides = {x: dtype.itemsize * self.sizes.of(order[i + 1 :]) for i, x in enumerate(order)}
        return Tensor(strides, dtype)

    def loops(self, inputs: Sequence[Tensor], out: Tensor, order: str = "") -> Tensor:
        """Have NumPy's plain einsum sum whole terms, with its loops in `order` if that is known."""
        axes = [x.labels for x in (*inputs, out)]
        letters = dict(zip(map(ord, dict.fromkeys("".join(axes))), LETTERS, strict=False))
        subscripts = f"{','.join(axes[:-1])}->{axes[-1]}".translate(letters)
        is_direct = out.dtype == self.dtype and not self.by_gemm
        run = partial(_loops if is_direct else _loops_and_copy, subscripts, self.dtype)
        time = costs.by_numpy(self.sizes, [*inputs, out], order or walk([out, *inputs]), True)
        return _make(run, [*inputs, out], axes, time if is_direct else time + 2 * costs.STEP)

    def elementwise(self, run: Callable[..., None], *tensors: Tensor) -> Tensor:
        """Have NumPy `copy` or `multiply`. A copy's loops follow the array that it writes."""
        labels = tensors[-1].labels
        order = labels if run is copy else walk(tensors, labels)
        time = costs.by_numpy(self.sizes, tensors, order, False)
        return _make(run, tensors, [labels] * len(tensors), time)

    def ways(self, pair: Sequence[Tensor], kept: set[str], wish: Tensor | None) -> Iterator[Tensor]:
        """Yield the ways to sum all labels but `kept`. The last step has a `wish` for a layout."""
        outs = self._outs(wish, "".join([x for x in walk(pair) if x in kept]))
        is_sum = any(x in pair[-1].strides for x in pair[0].without(kept))
        if len(pair) != 2 or not (is_sum and self.by_gemm):
            yield from (self.loops(pair, out) for out in outs)
        if len(pair) != 2:
            return
        a, b = pair
        for own, other in (a, b), (b, a):  # A label of one tensor alone may be summed first.
            if lone := own.without({*kept, *other.strides}):
                summed = self.loops([own], self.new(own.without(lone), self.dtype))
                yield from self.ways([summed, other], kept, wish)
                return
        if not (is_sum or self.by_gemm) and (self.signed_zeros or not wish):
            yield from (self.elementwise(multiply, a, b, out) for out in outs)
        if is_ours(self.dtype) and (is_sum or not self.by_gemm):
            k = max(pair, key=lambda x: self.sizes.of(x.strides)).without(kept)
            for left, right in product(self._forms(a, b, k), self._forms(b, a, k)):
                yield from self._products(left, right, k, wish)

    def _outs(self, wish: Tensor | None, *orders: str) -> list[Tensor]:
        others = [self.new(order, wish.dtype if wish else self.dtype) for order in orders]
        return [wish, *others] if wish else others

    def _forms(self, own: Tensor, other: Tensor, k: str) -> list[Tensor]:
        """Return `own`, and a copy of it as a stack of matrices unless it is one already."""
        free, inner = own.without(other.strides), own.labels[-1:]
        if len(self._runs(k, own)) == len(self._runs(free, own)) == 1 and inner in k + free:
            return [own]
        batch = own.without(k + free)
        stacks = [self.new(batch + order, own.dtype) for order in (free + k, k + free)]
        return [own, min([self.elementwise(copy, own, x) for x in stacks], key=time_of)]

    def _products(self, a: Tensor, b: Tensor, summed: str, wish: Tensor | None) -> Iterator[Tensor]:
        """Yield the ways in which `gemm` can read `a` and `b` where they lie."""
        left, right = a.without(b.strides), b.without(a.strides)
        k, m, n = self._best(summed, a, b), self._best(left, a), self._best(right, b)
        batch = "".join([x for x in walk([a, b]) if x not in k + m + n])
        orders = dict.fromkeys([batch + m + n, batch + n + m])
        if k == summed:
            for out in self._outs(wish, *orders):
                yield self._gemm(a, b, out, self._best(left, a, out), self._best(right, b, out), k)
        else:
            for parts in self._outs(None, *orders):
                out = self._outs(wish, parts.without(summed))[-1]
                yield self.loops([self._gemm(a, b, parts, m, n, k)], out)

    def _gemm(self, a: Tensor, b: Tensor, out: Tensor, m: str, n: str, k: str) -> Tensor:
        if out.labels.endswith(tuple(m)):  # gemm is quickest if out has contiguous rows.
            a, b, m, n = b, a, n, m
        batch = out.without(m + n)
        time = costs.by_gemm(self.sizes, [a, b, out], batch, m, n, k)
        return _make(gemm, [a, b, out], [[*batch, m, k], [*batch, k, n], [*batch, m, n]], time)

    def _runs(self, labels: str, *tensors: Tensor) -> list[str]:
        """Cut `labels` wherever two neighbours do not merge in all of `tensors`."""
        runs = [labels[:1]]
        for x in labels[1:]:
            if not all(y.strides[runs[-1][-1]] == self.sizes[x] * y.strides[x] for y in tensors):
                runs.append("")
            runs[-1] += x
        return runs

    def _best(self, labels: str, *tensors: Tensor) -> str:
        """Return one run. Long is good, and so is ending in a tensor's innermost axis."""
        ends, runs = [x.labels[-1:] for x in tensors], self._runs(labels, *tensors)
        return max(runs, key=lambda run: min(self.sizes.of(run), 256) * 8 ** ends.count(run[-1:]))


def _make(
    run: Any, tensors: Sequence[Tensor], axes: Sequence[Sequence[str]], time: float
) -> Tensor:
    *inputs, out = tensors
    total = time + sum(map(time_of, inputs))
    return Tensor(out.strides, out.dtype, Step(run, inputs, axes), nanoseconds=total)


def time_of(x: Tensor) -> float:
    return x.nanoseconds


def is_ours(dtype: DType) -> bool:
    return dtype.char in "?efdFD" or dtype.kind in "iu" or dtype.name in DTYPE_NAMES


def sum_type(dtype: DType) -> DType:
    """Return the dtype in which an intermediate is kept: float32 for the 16-bit floats."""
    return np.dtype(np.float32) if dtype.itemsize == 2 and dtype.kind in "fV" else dtype


# What steps run. Like NumPy's einsum, none warns of an overflow.


def gemm(a: Array, b: Array, out: Array) -> None:
    matmul.product(a, b, out.dtype, out, "auto")


def _loops(subscripts: str, dtype: DType, *arrays: Array) -> None:
    c_einsum(subscripts, *arrays[:-1], out=arrays[-1], dtype=dtype)


def _loops_and_copy(subscripts: str, dtype: DType, *arrays: Array) -> None:
    einsum: Any = c_einsum if isinstance(arrays[0], np.ndarray) else np.einsum
    copy(einsum(subscripts, *arrays[:-1], dtype=dtype), arrays[-1])


@np.errstate(all="ignore")
def multiply(a: Array, b: Array, out: Array) -> None:
    np.multiply(a, b, out, dtype=sum_type(out.dtype), casting="unsafe")


@np.errstate(all="ignore")
def copy(x: Array, out: Array) -> None:
    out[...] = x


@np.errstate(all="ignore")
def cast(x: Array, dtype: DType) -> Array:
    return x.astype(dtype)
