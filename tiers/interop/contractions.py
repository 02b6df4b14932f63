"""One contraction of two arrays as one `gemm`, by viewing their axes as batch, m, n and k.

Each axis has a *label*, as in `einsum`. A label of both operands is summed (k), unless the result
has it too (batch). A label of one operand is *free*, and belongs to m or n. Axes *merge* into one
if each stride is the whole length of the next, and axes that merge make a *run*. One run of each
operand becomes m or n. Its other runs become batch axes, along which the other operand is
broadcast. An operand is copied if its axes of k do not merge, or if it is small and its runs short.

A view that *repeats* elements, such as a broadcast or a sliding window, may stand for far more
memory than there is. It is copied a piece at a time.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tiers.interop.matmul import product

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
#: A string, or a tuple of numbers.
Labels: TypeAlias = Sequence[Any]
Operand: TypeAlias = tuple[Array, Labels]
#: Those of a `Layout`. They key the caches, since a plain tuple is far quicker to make.
Fields: TypeAlias = tuple[Labels, Shape, Shape]
#: The transpose and the shape that make an array a stack of matrices, or None if it is one.
View: TypeAlias = tuple[Shape, Shape] | None

#: A matrix with fewer rows or columns than this fills our kernels badly.
THIN = 32
#: The most elements that are copied at once from a view that repeats them.
PIECE = 1 << 18


class Layout(NamedTuple):
    """Where the axes of an array lie in memory."""

    labels: Labels
    shape: Shape
    strides: Shape

    def size(self, labels: Iterable[Any]) -> int:
        return math.prod(self.shape[self.labels.index(x)] for x in labels if x in self.labels)

    def stride(self, label: Any) -> int:
        return self.strides[self.labels.index(label)]

    def order(self) -> list[Any]:
        """Return the labels, outermost first. Those of size 1 are left out: they fit anywhere."""
        labels = [x for x in self.labels if self.size([x]) != 1]
        return sorted(labels, key=lambda x: -abs(self.stride(x)))

    def merges(self, outer: Any, inner: Any) -> bool:
        return self.stride(outer) == self.size([inner]) * self.stride(inner)


def contract(operands: Sequence[Operand], out: Array, labels: Labels) -> None:
    """Write the contraction of two operands to `out`, in its dtype. It must overlap neither.

    No array has a label twice, each label is in two or three of them, and its sizes agree.
    """
    (a, left), (b, right) = operands
    swap, views, cut = _views(
        (left, a.shape, a.strides), (right, b.shape, b.strides), (labels, out.shape, out.strides)
    )
    if cut is not None:
        return by_halves(contract, operands, out, labels, cut)
    a, b = (b, a) if swap else (a, b)
    product(_stack(a, views[0]), _stack(b, views[1]), out.dtype, _stack(out, views[2]), "auto")


def _stack(x: Array, view: View) -> Array:
    return x if view is None else x.transpose(view[0]).reshape(view[1])


def by_halves(
    compute: Callable[[Sequence[Operand], Array, Labels], None],
    operands: Sequence[Operand],
    out: Array,
    labels: Labels,
    cut: Any,
) -> None:
    """Do ``compute(operands, out, labels)`` for each half of the axes with the label `cut`."""

    def half(x: Array, own: Labels, which: int) -> Array:
        index: list[Any] = [
            slice(which * n // 2, (which + 1) * n // 2) if label == cut and n > 1 else slice(None)
            for label, n in zip(own, x.shape, strict=True)
        ]
        return x[(*index, ...)]

    is_summed, wide = cut not in labels, sum_type(out.dtype)
    outs = [np.empty_like(out, wide) if is_summed else half(out, labels, i) for i in (0, 1)]
    for i in (0, 1):
        compute([(half(x, own, i), own) for x, own in operands], outs[i], labels)
    if is_summed:
        with np.errstate(all="ignore"):
            out[...] = outs[0] + outs[1]


def repeats(shape: Shape, strides: Shape) -> bool:
    """Tell whether an array may repeat elements: some axis steps no further than another spans."""
    axes = sorted((abs(stride), n) for stride, n in zip(strides, shape, strict=True) if n > 1)
    return any(outer <= inner * (n - 1) for (inner, n), (outer, _) in pairwise([(0, 1), *axes]))


def sum_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return the dtype in which a partial result is kept: float32 for the 16-bit floats."""
    return np.dtype(np.float32) if dtype.itemsize == 2 and dtype.kind in "fV" else dtype


def new_result(operands: Sequence[Operand], dtype: Any, labels: Labels, wish: Labels) -> Array:
    """Allocate a contraction's result, with its axes in the order of `wish` if that suits gemm."""
    (a, left), (b, right) = operands
    fields = (left, a.shape, a.strides), (right, b.shape, b.strides)
    shape, axes = _result_in_memory(fields, labels, wish)
    return np.empty_like(a, dtype, order="C", shape=shape).transpose(axes)


@lru_cache(1024)
def _views(*arrays: Fields) -> tuple[bool, list[View], Any]:
    """Return whether a and b change places, and the views of them and of out.

    The last item is None, or the label to cut in halves because a copy would be too large.
    """
    a, b, out = map(Layout._make, arrays)
    swap = any(x not in b.labels for x in out.order()[-1:])  # Then out has contiguous rows.
    a, b = (b, a) if swap else (a, b)
    # Of the two operands' orders of k, take the one that copies less.
    k = min(
        ([x for x in own.order() if x not in out.labels] for own in (a, b)),
        key=lambda order: sum(math.prod(x.shape) for x in (a, b) if len(_runs(order, x)) > 1),
    )
    m, n = _matrix_axis(a, b, out, k), _matrix_axis(b, a, out, k)
    batch = [x for x in out.order() if x not in m + n]

    def view(x: Layout, rows: Labels, cols: Labels) -> View:
        order = [label for label in (*batch, *rows, *cols) if label in x.labels]
        order += [label for label in x.labels if label not in order]
        shape = (*(x.size([label]) for label in batch), x.size(rows), x.size(cols))
        is_stack = order == list(x.labels) and shape == x.shape
        return None if is_stack else (tuple(map(x.labels.index, order)), shape)

    for x, free in (a, m), (b, n):
        is_copied = len(_runs(k, x)) > 1 or len(_runs(free, x)) > 1
        if is_copied and math.prod(x.shape) > PIECE and repeats(x.shape, x.strides):
            # Cut the longer side, so that pieces are square, at its outermost axis.
            side = max([label for label in x.labels if label not in k], k, key=x.size)
            return swap, [], next(label for label in x.order() if label in side)
    return swap, [view(a, m, k), view(b, k, n), view(out, m, n)], None


def _matrix_axis(own: Layout, other: Layout, out: Layout, k: Labels) -> list[Any]:
    """Return the run of `own` that is to be m, or n."""
    free = [x for x in out.order() if x not in other.labels]

    def best_run(*arrays: Layout) -> list[Any]:
        # Long is good, and so is ending in an array's innermost axis.
        ends = [x.order()[-1:] for x in arrays]
        runs = _runs(free, *arrays)
        return max(runs, key=lambda run: min(out.size(run), 256) * 8 ** ends.count(run[-1:]))

    if len(_runs(k, own)) > 1:  # It is copied anyway, and the copy can have any order.
        return best_run(out)
    run = best_run(own, out)
    # A small operand is worth copying if each of its thin matrices would read a far larger one.
    is_small = 16 * math.prod(own.shape) <= math.prod(other.shape)
    return best_run(out) if is_small and out.size(run) < THIN else run


def _runs(labels: Labels, *arrays: Layout) -> list[list[Any]]:
    """Cut `labels` wherever two neighbours do not merge in all of `arrays`."""
    runs: list[list[Any]] = [[]]
    for label in labels:
        if runs[-1] and not all(x.merges(runs[-1][-1], label) for x in arrays):
            runs.append([])
        runs[-1].append(label)
    return runs


@lru_cache(1024)
def _result_in_memory(pair: Iterable[Fields], labels: Labels, wish: Labels) -> tuple[Shape, Shape]:
    """Return the shape of a new result as it lies in memory, and its transpose into `labels`."""
    a, b = map(Layout._make, pair)
    batch = [x for x in a.order() if x in b.labels and x in labels]
    left, right = ([x for x in p.order() if x not in q.labels] for p, q in ((a, b), (b, a)))
    runs = [run for run in _runs(left, a) + _runs(right, b) if run]
    order = [x for x in wish if x in batch + left + right]
    # An order suits gemm if every run stays whole, and one of them is innermost.
    are_whole = all(order[order.index(run[0]) :][: len(run)] == run for run in runs)
    if not (are_whole and any(order[-1] == run[-1] for run in runs)):
        # The longer side goes inside, unless the other has the innermost axis of the wish.
        outer, inner = (left, right) if a.size(left) <= b.size(right) else (right, left)
        order = batch + (inner + outer if outer[-1:] == order[-1:] else outer + inner)
    order += [x for x in labels if x not in order]
    shape = tuple((a if x in a.labels else b).size([x]) for x in order)
    return shape, tuple(map(order.index, labels))
