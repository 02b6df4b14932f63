"""The ways to contract two operands. Each way is a list of steps, and each step fills one array.

A label of both operands is summed (k), unless the result has it too (batch). A label of one operand
is *free*, and belongs to m or n. Axes *merge* into one if each stride is the whole length of the
next, and axes that merge make a *run*. `gemm` takes one run each as m, n and k, and all other axes
as a batch. So where an operand has several runs of k, either it is copied, or `gemm` leaves partial
sums that another step adds up.
"""

import string
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import count, product
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy._core.multiarray import c_einsum

from tiers.core.rules import DTYPE_NAMES
from tiers.interop import matmul
from tiers.interop.einsum import costs
from tiers.interop.einsum.costs import Sizes, Tensor, walk
from tiers.interop.ufunc_rules import Array, DType

#: The labels, in the order in which NumPy numbers them.
LETTERS = string.ascii_uppercase + string.ascii_lowercase


class Step(NamedTuple):
    """It calls `run` with a view of each tensor. The last of them is written."""

    run: Callable[..., object]
    tensors: Sequence[Tensor]
    #: For each tensor, the run of labels that each axis of its view stands for.
    axes: Sequence[Sequence[str]]
    nanoseconds: float


Way: TypeAlias = list[Step]


class Planner:
    """Makes the steps of one sum. `sizes` has its labels, and `dtype` is that of intermediates.

    With `by_gemm`, as on a GPU, `gemm` does every sum over a pair, and einsum's loops all else.
    Without `signed_zeros`, a result must not come from `multiply`: NumPy's einsum turns -0 into 0.
    """

    def __init__(self, sizes: Sizes, dtype: DType, by_gemm: bool, signed_zeros: bool):
        self.sizes, self.dtype, self.slots = sizes, dtype, count()
        self.by_gemm, self.signed_zeros = by_gemm, signed_zeros

    def new(self, order: str, dtype: DType) -> Tensor:
        """Return a tensor without gaps, whose last label is innermost."""
        strides = {x: dtype.itemsize * self.sizes.of(order[i + 1 :]) for i, x in enumerate(order)}
        return Tensor(next(self.slots), strides, dtype)

    def squeezed(self, x: Tensor) -> Tensor:
        return x._replace(strides={y: n for y, n in x.strides.items() if self.sizes[y] != 1})

    def loops(self, operands: Sequence[Tensor], out: Tensor, order: str = "") -> Step:
        """Have NumPy's plain einsum sum whole terms, with its loops in `order` if that is known."""
        axes = ["".join(own.strides) for own in (*operands, out)]
        letters = dict(zip(map(ord, dict.fromkeys("".join(axes))), LETTERS, strict=False))
        subscripts = f"{','.join(axes[:-1])}->{axes[-1]}".translate(letters)
        is_direct = out.dtype == self.dtype and not self.by_gemm
        run = partial(_loops if is_direct else _loops_and_copy, subscripts, self.dtype)
        tensors = [*operands, out]
        time = costs.by_numpy(self.sizes, tensors, order or walk([out, *operands]), True)
        return Step(run, tensors, axes, time if is_direct else time + 2 * costs.STEP)

    def elementwise(self, run: Callable[..., None], *tensors: Tensor) -> Step:
        """Have NumPy `copy` or `multiply`. A copy's loops follow the array that it writes."""
        labels = "".join(tensors[-1].strides)
        order = labels if run is copy else walk(tensors, labels)
        time = costs.by_numpy(self.sizes, tensors, order, False)
        return Step(run, tensors, [labels] * len(tensors), time)

    def ways(
        self, pair: Sequence[Tensor], kept: set[str], dtype: DType, wishes: list[Tensor]
    ) -> Iterator[Way]:
        """Yield the ways to sum all labels but `kept`, into one of `wishes` or a new tensor."""
        outs = self._outs(["".join([x for x in walk(pair) if x in kept])], dtype, wishes)
        is_sum = any(x not in kept for x in pair[0].strides if x in pair[-1].strides)
        if len(pair) != 2 or not (is_sum and self.by_gemm):
            yield from ([self.loops(pair, out)] for out in outs)
        if len(pair) != 2:
            return
        a, b = pair
        for own, other in (a, b), (b, a):  # A label of one operand alone may be summed first.
            if lone := own.without({*kept, *other.strides}):
                first = min(self._sums(own, lone), key=time_of)
                for way in self.ways([first[-1].tensors[-1], other], kept, dtype, wishes):
                    yield first + way
                return
        if not (is_sum or self.by_gemm) and (self.signed_zeros or not wishes):
            yield from ([self.elementwise(multiply, a, b, out)] for out in outs)
        if is_ours(self.dtype) and (is_sum or not self.by_gemm):
            for k in dict.fromkeys(y.without(kept) for y in pair):
                for (x, left), (y, right) in product(self._forms(a, b, k), self._forms(b, a, k)):
                    yield from (
                        left + right + way for way in self._products(x, y, k, dtype, wishes)
                    )

    def _sums(self, x: Tensor, labels: str) -> Iterator[Way]:
        """Yield the ways to sum over some labels of `x`. For `gemm` it is a product with ones."""
        yield [self.loops([x], self.new(x.without(labels), self.dtype))]
        if is_ours(self.dtype) and not self.by_gemm:
            ones = self.new(labels, self.dtype)
            fill = Step(_ones, [ones], [labels], costs.STEP + self.sizes.of(labels) / 4)
            yield from ([fill, *way] for way in self._products(x, ones, labels, self.dtype, []))

    def _outs(self, orders: Iterable[str], dtype: DType, wishes: list[Tensor]) -> list[Tensor]:
        others = [self.new(order, dtype) for order in orders]
        return wishes + [x for x in others if all(x.strides != y.strides for y in wishes)]

    def _forms(self, own: Tensor, other: Tensor, k: str) -> list[tuple[Tensor, Way]]:
        """Return `own`, and a copy of it as a stack of matrices unless it is one already."""
        free = own.without(other.strides)
        inner = "".join(own.strides)[-1:]
        if len(self._runs(k, own)) == len(self._runs(free, own)) == 1 and inner in k + free:
            return [(own, [])]
        batch = own.without(k + free)
        stacks = [self.new(batch + order, own.dtype) for order in (free + k, k + free)]
        way = min([[self.elementwise(copy, own, x)] for x in stacks], key=time_of)
        return [(own, []), (way[0].tensors[1], way)]

    def _products(
        self, a: Tensor, b: Tensor, summed: str, dtype: DType, wishes: list[Tensor]
    ) -> Iterator[Way]:
        """Yield the ways in which `gemm` can read `a` and `b` where they lie."""
        left, right = a.without(b.strides), b.without(a.strides)
        k, m, n = self._best(summed, a, b), self._best(left, a), self._best(right, b)
        batch = "".join([x for x in walk([a, b]) if x not in k + m + n])
        orders = dict.fromkeys([batch + m + n, batch + n + m])
        if k == summed:
            for out in self._outs(orders, dtype, wishes):
                yield [
                    self._gemm(a, b, out, self._best(left, a, out), self._best(right, b, out), k)
                ]
            return
        for order in orders:
            parts = self.new(order, self.dtype)
            out = self.new(parts.without(summed), dtype)
            yield [self._gemm(a, b, parts, m, n, k), self.loops([parts], out)]

    def _gemm(self, a: Tensor, b: Tensor, out: Tensor, m: str, n: str, k: str) -> Step:
        if "".join(out.strides)[-1:] in list(m):  # gemm is quickest if out has contiguous rows.
            a, b, m, n = b, a, n, m
        batch = out.without(m + n)
        axes = [[*batch, m, k], [*batch, k, n], [*batch, m, n]]
        return Step(gemm, [a, b, out], axes, costs.by_gemm(self.sizes, [a, b, out], batch, m, n, k))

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
        if len(labels) < 2:
            return labels
        ends = ["".join(x.strides)[-1:] for x in tensors]
        runs = self._runs(labels, *tensors)
        return max(runs, key=lambda run: min(self.sizes.of(run), 256) * 8 ** ends.count(run[-1]))


def time_of(way: Way) -> float:
    return sum([step.nanoseconds for step in way])


def is_ours(dtype: DType) -> bool:
    return dtype.char in "?efdFD" or dtype.kind in "iu" or dtype.name in DTYPE_NAMES


def sum_type(dtype: DType) -> DType:
    """Return the dtype in which an intermediate is kept: float32 for the 16-bit floats."""
    return np.dtype(np.float32) if dtype.itemsize == 2 and dtype.kind in "fV" else dtype


# What steps run. Like NumPy's einsum, none warns of an overflow.


def gemm(a: Array, b: Array, out: Array) -> None:
    matmul.product(a, b, out.dtype, out, "auto")


def _ones(out: Array) -> None:
    out[...] = 1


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
