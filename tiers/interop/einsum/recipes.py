"""From a call's arguments to its *recipe*, the steps that should take the least time."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy._core.multiarray import c_einsum

from tiers.core.arrays import is_device_array
from tiers.core.rules import as_dtype
from tiers.interop.einsum.costs import STEP, Sizes, Tensor, walk
from tiers.interop.einsum.overflow import may_overflow
from tiers.interop.einsum.steps import Planner, Step, Way, copy, gemm, is_ours, sum_type, time_of
from tiers.interop.ufunc_rules import Array, DType, common_dtype, order_of_result

Shape: TypeAlias = tuple[int, ...]
#: A tensor's slot, and the shape and strides of a view of it.
View: TypeAlias = tuple[int, Shape, Shape]
Path: TypeAlias = Sequence[Sequence[int]]

#: The `optimize` that leaves the choice to us: no path, and no limit on memory.
AUTO = ("auto", None)
#: By caller: NumPy's loops keep a sum that takes them fewer nanoseconds than this, or unless we
#: expect to be this many times as fast. A "forced offer" has `gemm` do all that it can.
CAUTION = {"einsum": (7000, 1.15), "offer": (20_000, 1.6), "forced offer": (0, 0)}
TOO_SMALL, UNUSUAL = "too small to gain", "its arguments are unusual"
#: The most operands that NumPy's plain einsum takes.
NUMPY_OPERANDS = 63
#: Labels for the axes that "..." stands for.
UNNAMED = "".join(map(chr, range(256, 320)))
#: How many of the quickest ways so far are carried on to the next pair.
BEAM = 3
#: The most elements that are copied at once from a view that repeats them, such as a broadcast.
PIECE = 1 << 18
#: NumPy's loops add terms one by one, and a float32 that has reached 2**24 loses a 1.
LONGEST_SUM = 1 << 20


class Recipe(NamedTuple):
    """How to evaluate one sum on arrays of given shapes, strides and dtypes."""

    #: Why NumPy's plain einsum should take the whole call, or None.
    reason: str | None
    #: The result's. Beside a reason, it is a 16-bit float whose sums must be kept in float32.
    dtype: Any = None
    shape: Shape = ()
    strides: Shape = ()
    #: The labels of each operand, and last of the result.
    terms: Sequence[str] = ()
    #: For each step: what it runs, its views, and the length and dtype of the array that it fills.
    steps: Sequence[tuple[Any, list[View], int, DType]] = ()
    #: If this is a label, each half of its axes is evaluated by itself.
    cut: str = ""
    #: Whether an intermediate might leave its dtype's range.
    may_overflow: bool = False
    #: The nanoseconds by which it should beat NumPy's loops.
    saving: float = 0


def plan(
    subscripts: str,
    arrays: list[Array],
    out: Array | None,
    dtype: Any,
    order: Any,
    casting: Any,
    optimize: tuple[Any, int | None],
    caller: str = "einsum",
) -> Recipe:
    """Check a call and plan it. An offer's result must lie in memory as NumPy's would."""
    dtype, on_gpu = _result_dtype(arrays, out, dtype, casting), any(map(is_device_array, arrays))
    if not (is_ours(dtype) or dtype.char in "gG"):
        return Recipe("we lack its dtype")
    if len(arrays) < 2 and dtype.kind != "V" and not on_gpu:  # CuPy's einsum lacks the options.
        return Recipe("it has one operand")
    terms, sizes = _read_subscripts(subscripts, arrays, casting)
    shape, order = tuple([sizes[x] for x in terms[-1]]), order_of_result(order, *arrays)
    if out is not None and out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but the result's is {shape}.")
    is_usual = len(arrays) <= NUMPY_OPERANDS and all(np.can_cast(x.dtype, dtype) for x in arrays)
    if caller != "einsum" and not (is_usual and dtype.kind != "V" and dtype.isnative):
        return Recipe(UNUSUAL)

    by_gemm = on_gpu or caller == "forced offer"
    planner = Planner(sizes, sum_type(dtype), by_gemm, signed_zeros=caller == "einsum")
    operands = [_tensor(planner, x, own) for x, own in zip(arrays, terms, strict=False)]
    # NumPy's loops nest in this order, and lay the result out by it.
    nest = terms[-1] + "".join(sorted(sizes.keys() - set(terms[-1])))
    nest = walk(operands, nest) if order == "K" else nest[:: -1 if order == "F" else 1]
    layout = planner.new("".join([x for x in nest if x in terms[-1]]), dtype)
    result = _tensor(planner, out, terms[-1]) if out is not None else planner.squeezed(layout)
    way = plain = [planner.loops(operands, result, "".join([x for x in nest if sizes[x] != 1]))]

    small, gain = CAUTION[caller] if is_usual and optimize == AUTO and not on_gpu else (0, 0)
    if time_of(plain) > small:
        if is_free := order == "K" and caller == "einsum" and out is None:
            result = planner.squeezed(planner.new(terms[-1], dtype))
        best = min(_ways(planner, operands, result, optimize, is_free), key=time_of)
        around = STEP * (1 if len(best) == 1 else 2 + len(best))  # allocating, and checking
        way = plain if gain and gain * time_of(best) + around > time_of(plain) else best
    cut = next(_cuts(planner, way, arrays), "")
    sums_in_out = out is None or out.dtype == dtype == planner.dtype
    if way is plain and (caller == "offer" or (sums_in_out and not cut)):
        reason = "NumPy's loops are as fast" if time_of(plain) > small else TOO_SMALL
        return Recipe(reason, None if planner.dtype == dtype else dtype)

    strides = tuple([way[-1].tensors[-1].strides.get(x, layout.strides[x]) for x in terms[-1]])
    steps = [_with_views(planner, step) for step in way]
    risk, saving = len(way) > 1 and may_overflow(operands, result), time_of(plain) - time_of(way)
    return Recipe(None, dtype, shape, strides, terms, steps, cut, risk, saving)


# Reading the arguments


def read_optimize(optimize: Any) -> tuple[Any, int | None]:
    """Return opt_einsum's strategy or path, and the most elements of an intermediate."""
    match optimize:
        case None | bool():
            return AUTO
        case [str(strategy), int() | float() as limit]:
            return strategy, max(int(limit), 1)
        case ["einsum_path", *path] | [*path] if path and all(map(np.ndim, path)):
            return tuple(map(tuple, path)), None
        case _ if isinstance(optimize, str) or callable(optimize):
            return optimize, None
    raise TypeError(
        f"optimize must be a bool, a strategy, a strategy with a size, or a path, not {optimize!r}."
    )


def _result_dtype(arrays: list[Array], out: Array | None, named: Any, casting: Any) -> DType:
    given = [x.dtype for x in arrays]
    if named is None:
        dtype = common_dtype(*given) if out is None else common_dtype(*given, out.dtype)
    else:
        dtype = as_dtype(named)
    if lost := [x for x in given if x != dtype and not np.can_cast(x, dtype, casting)]:
        raise TypeError(f"an operand is {lost[0]}, which dtype={dtype} cannot hold ({casting=}).")
    if out is not None and not np.can_cast(dtype, out.dtype, casting):
        raise TypeError(
            f"the result is {dtype}, which an out of {out.dtype} cannot hold ({casting=})."
        )
    return dtype


def _read_subscripts(subscripts: str, arrays: list[Array], casting: Any) -> tuple[list[str], Sizes]:
    """Return the labels of each operand and of the result, and the size of each label."""
    if len(arrays) <= NUMPY_OPERANDS:  # NumPy checks the grammar.
        c_einsum(subscripts, *(np.zeros((1,) * x.ndim) for x in arrays), casting=casting)
    given, arrow, result = subscripts.replace(" ", "").partition("->")
    terms, sizes = [], Sizes()
    for term, x in zip(given.split(","), arrays, strict=True):
        terms.append(term.replace("...", UNNAMED[len(UNNAMED) - x.ndim + len(term) - 3 :]))
        own = dict(zip(terms[-1], x.shape, strict=True))
        for label, n in zip(terms[-1], x.shape, strict=True):
            if n != own[label] or (n != 1 and sizes.get(label, 1) not in (1, n)):
                shapes = ", ".join(str(x.shape) for x in arrays)
                raise ValueError(f"the shapes {shapes} do not fit the subscripts {subscripts!r}.")
            sizes[label] = n if n != 1 else sizes.get(label, 1)
    if not arrow:
        result = "..." + "".join(sorted(x for x in sizes if given.count(x) == 1))
    return [*terms, result.replace("...", "".join([x for x in UNNAMED if x in sizes]))], sizes


def _tensor(planner: Planner, x: Array, labels: str) -> Tensor:
    strides: dict[str, int] = {}
    for label, n, stride in zip(labels, x.shape, x.strides, strict=True):
        if n != 1:  # A repeated label steps along a diagonal.
            strides[label] = strides.get(label, 0) + stride
    order = sorted(strides, key=lambda label: abs(strides[label]) or math.inf, reverse=True)
    return Tensor(next(planner.slots), {label: strides[label] for label in order}, x.dtype)


# Choosing the steps


def _paths(sizes: Sizes, tensors: list[Tensor], strategy: Any, limit: Any) -> list[Path]:
    """Return the orders in which to try pairing the operands. The last tensor is the result."""
    *terms, result = (set(x.strides) for x in tensors)
    if isinstance(strategy, tuple):
        if sum(len(x) - 1 for x in strategy) != len(terms) - 1:
            raise RuntimeError(f"the path {strategy} does not end with one operand.")
        return [strategy]
    if len(terms) < 3:
        return [[range(len(terms))]]
    if len(terms) == 3 and strategy == "auto":
        return [[pair, (0, 1)] for pair in combinations(range(3), 2)]
    from opt_einsum.paths import get_path_fn

    # "auto" looks for the fewest terms, and "greedy" for small intermediates.
    strategies = (strategy, "greedy") if strategy == "auto" else (strategy,)
    finders = [get_path_fn(x) if isinstance(x, str) else x for x in strategies]
    return list(dict.fromkeys(tuple(find(terms, result, sizes, limit)) for find in finders))


def _ways(
    planner: Planner, operands: list[Tensor], result: Tensor, optimize: Any, is_free: bool
) -> Iterator[Way]:
    """Yield whole ways to `result`, or if it `is_free`, to any layout of it."""
    casts, operands = [], operands.copy()
    for i, x in enumerate(operands):
        if not np.can_cast(x.dtype, result.dtype):  # `gemm` only widens.
            operands[i] = planner.new("".join(x.strides), result.dtype)
            casts.append(planner.elementwise(copy, x, operands[i]))
    least = math.inf
    for path in _paths(planner.sizes, [*operands, result], *optimize):
        # Each entry of a path replaces some of the operands by one, at the end of the list.
        beam: list[tuple[Way, list[Tensor]]] = [(casts, operands)]
        for turn, positions in enumerate(path, 1):
            dtype, wishes = (result.dtype, [result]) if turn == len(path) else (planner.dtype, [])
            layouts: dict[tuple[str, ...], tuple[Way, list[Tensor]]] = {}
            found = []
            for before, work in [x for x in beam[:BEAM] if time_of(x[0]) < least]:
                rest = [x for i, x in enumerate(work) if i not in positions]
                kept = {label for x in (*rest, result) for label in x.strides}
                for way in planner.ways([work[i] for i in positions], kept, dtype, wishes):
                    found.append((before + way, [*rest, way[-1].tensors[-1]]))
            for way, work in sorted(
                found, key=lambda x: time_of(x[0])
            ):  # The quickest of a layout.
                layouts.setdefault(tuple(["".join(x.strides) for x in work]), (way, work))
            beam = list(layouts.values())
        for way, (made,) in found:
            if not is_free and made is not result:
                way.append(planner.elementwise(copy, made, result))
            least = min(least, time_of(way))
            yield way


def _cuts(planner: Planner, way: Way, arrays: list[Array]) -> Iterator[str]:
    """Yield a label to halve for each step that would expand a view, or sum too many terms."""
    large = [x for x in arrays if x.size > PIECE]
    stored = [x.size for x in large if not _repeats(x)]
    most = max(PIECE, planner.sizes.of(way[-1].tensors[-1].strides), *stored)
    for step in way:
        *read, made = step.tensors
        if len(stored) < len(large) and planner.sizes.of(made.strides) > most:
            yield next(iter(made.strides))
        summed = dict.fromkeys(x for own in read for x in own.strides if x not in made.strides)
        is_long = planner.dtype.char in "fF" and planner.sizes.of(summed) > LONGEST_SUM
        if is_long and step.run is not gemm and not planner.by_gemm:
            yield next(iter(summed))


def _repeats(x: Array) -> bool:
    """Tell whether it may repeat elements: some axis steps no further than another spans."""
    axes = sorted((abs(stride), n) for stride, n in zip(x.strides, x.shape, strict=True) if n > 1)
    return any(outer <= inner * (n - 1) for (inner, n), (outer, _) in pairwise([(0, 1), *axes]))


def _with_views(planner: Planner, step: Step) -> tuple[Any, list[View], int, DType]:
    views = []
    for x, runs in zip(step.tensors, step.axes, strict=True):
        own = [run if run[-1:] in x.strides else "" for run in runs]
        strides = tuple([x.strides[run[-1]] if run else x.dtype.itemsize for run in own])
        views.append((x.slot, tuple(map(planner.sizes.of, own)), strides))
    return step.run, views, planner.sizes.of(x.strides), x.dtype
