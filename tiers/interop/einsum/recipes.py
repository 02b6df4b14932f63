"""From a call's arguments to its *recipe*, the steps that should take the least time."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise
from operator import index
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy._core.multiarray import c_einsum

from tiers.core.arrays import is_device_array
from tiers.core.rules import as_dtype
from tiers.interop.einsum.costs import STEP
from tiers.interop.einsum.overflow import may_overflow
from tiers.interop.einsum.steps import LETTERS, Planner, copy, gemm, is_ours, sum_type, time_of
from tiers.interop.einsum.tensors import Shape, Sizes, Tensor, walk
from tiers.interop.ufunc_rules import Array, DType, common_dtype, order_of_result

#: Each entry replaces the operands at some positions by their contraction, at the end of the list.
Path: TypeAlias = Sequence[Sequence[int]]

#: The `optimize` that leaves the choice to us: no path, and no limit on memory.
AUTO = ("auto", None)
#: By caller: NumPy's loops keep a sum that takes them fewer nanoseconds than this, or unless we
#: expect to be this many times as fast. "forced" is an `accelerate` whose `gemm` does all it can.
CAUTION = {"einsum": (7000, 1.15), "accelerate": (20_000, 1.6), "forced": (0, 0)}
TOO_SMALL, UNUSUAL = "too small to gain", "its arguments are unusual"
#: The most operands that NumPy's plain einsum takes.
NUMPY_OPERANDS = 63
#: Labels for the axes that "..." stands for.
UNNAMED = "".join(map(chr, range(256, 320)))
#: How many of the quickest ways so far are carried on to the next pair.
BEAM = 2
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
    #: The last step, as `_in_numbers` gives it.
    step: Any = None
    #: If this is a label, each half of its axes is evaluated by itself.
    cut: str = ""
    #: Whether an intermediate might leave its dtype's range.
    may_overflow: bool = False
    #: The nanoseconds by which it should beat NumPy's loops.
    saving: float = 0


def plan(
    subscripts: str,
    arrays: Sequence[Array],
    out: Array | None = None,
    dtype: Any = None,
    order: Any = "K",
    casting: Any = "safe",
    optimize: tuple[Any, int | None] = AUTO,
    caller: str = "einsum",
) -> Recipe:
    """Check a call and plan it. For `accelerate`, the result must have NumPy's strides."""
    dtype, on_gpu = _result_dtype(arrays, out, dtype, casting), any(map(is_device_array, arrays))
    if not (is_ours(dtype) or dtype.char in "gG"):
        return Recipe("we lack its dtype")
    if len(arrays) < 2 and dtype.kind != "V" and not on_gpu:  # CuPy's einsum lacks the options.
        return Recipe("it has one operand")
    terms, sizes = _read_subscripts(subscripts, [x.shape for x in arrays], casting)
    shape, order = tuple([sizes[x] for x in terms[-1]]), order_of_result(order, *arrays)
    if out is not None and out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but the result's is {shape}.")
    is_usual = len(arrays) <= NUMPY_OPERANDS and all(np.can_cast(x.dtype, dtype) for x in arrays)
    if caller != "einsum" and not (is_usual and dtype.kind != "V" and dtype.isnative):
        return Recipe(UNUSUAL)

    planner = Planner(sizes, sum_type(dtype), on_gpu or caller == "forced", caller == "einsum")
    operands = [_tensor(x, terms[i])._replace(position=i) for i, x in enumerate(arrays)]
    # NumPy's loops nest in this order, and lay the result out by it.
    nest = terms[-1] + "".join(sorted(sizes.keys() - set(terms[-1])))
    nest = walk(operands, nest) if order == "K" else nest[:: -1 if order == "F" else 1]
    numpys = planner.new("".join([x for x in nest if x in terms[-1]]), dtype)
    nest = "".join([x for x in nest if sizes[x] != 1])
    result = _squeezed(numpys, sizes) if out is None else _tensor(out, terms[-1])
    best = plain = planner.loops(operands, result, nest)

    small, gain = CAUTION[caller] if is_usual and optimize == AUTO and not on_gpu else (0, 0)
    if time_of(plain) > small:
        # Where any layout will do, we wish for C order.
        if is_free := order == "K" and caller == "einsum" and out is None:
            result = _squeezed(planner.new(terms[-1], dtype), sizes)
        best = min(_ways(planner, operands, result, optimize, is_free), key=time_of)
        count = len(_made(best))
        around = STEP * (1 if count == 1 else 2 + count)  # allocating, and checking
        best = plain if gain and gain * time_of(best) + around > time_of(plain) else best
    cut = next(_cuts(planner, best, arrays), "")
    sums_in_out = out is None or out.dtype == dtype == planner.dtype
    if best is plain and (caller == "accelerate" or (sums_in_out and not cut)):
        reason = "NumPy's loops are as fast" if time_of(plain) > small else TOO_SMALL
        return Recipe(reason, None if planner.dtype == dtype else dtype)

    strides = tuple([(numpys.strides | best.strides)[x] for x in terms[-1]])
    risk = len(_made(best)) > 1 and may_overflow(operands, result)
    saving = time_of(plain) - time_of(best)
    return Recipe(None, dtype, shape, strides, terms, _in_numbers(best, sizes), cut, risk, saving)


# Reading the arguments


def read_lists(arguments: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """Return the subscripts and operands of the form with a list of labels after each operand."""
    terms = ",".join(["".join(map(_letter, labels)) for labels in arguments[1::2]])
    result = "->" + "".join(map(_letter, arguments[-1])) if len(arguments) % 2 else ""
    return terms + result, arguments[:-1:2]


def _letter(label: Any) -> str:
    if label is not ... and not 0 <= index(label) < len(LETTERS):
        raise ValueError(f"the label {label} is not from 0 to {len(LETTERS) - 1}.")
    return "..." if label is ... else LETTERS[label]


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


def _result_dtype(arrays: Sequence[Array], out: Array | None, named: Any, casting: Any) -> DType:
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


def _read_subscripts(subscripts: str, shapes: list[Shape], casting: Any) -> tuple[list[str], Sizes]:
    """Return the labels of each operand and of the result, and the size of each label."""
    if len(shapes) <= NUMPY_OPERANDS:  # NumPy checks the grammar.
        c_einsum(subscripts, *(np.zeros((1,) * len(x)) for x in shapes), casting=casting)
    given, arrow, result = subscripts.replace(" ", "").partition("->")
    terms, sizes = [], Sizes()
    for term, shape in zip(given.split(","), shapes, strict=True):
        terms.append(term.replace("...", UNNAMED[len(UNNAMED) - len(shape) + len(term) - 3 :]))
        own = dict(zip(terms[-1], shape, strict=True))
        for label, n in zip(terms[-1], shape, strict=True):
            if n != own[label] or (n != 1 and sizes.get(label, 1) not in (1, n)):
                raise ValueError(f"the shapes {shapes} do not fit the subscripts {subscripts!r}.")
            sizes[label] = n if n != 1 else sizes.get(label, 1)
    if not arrow:
        result = "..." + "".join(sorted(x for x in sizes if given.count(x) == 1))
    return [*terms, result.replace("...", "".join([x for x in UNNAMED if x in sizes]))], sizes


def _tensor(x: Array, labels: str) -> Tensor:
    strides: dict[str, int] = {}
    for label, n, stride in zip(labels, x.shape, x.strides, strict=True):
        if n != 1:  # A repeated label steps along a diagonal.
            strides[label] = strides.get(label, 0) + stride
    order = sorted(strides, key=lambda label: abs(strides[label]) or math.inf, reverse=True)
    return Tensor({label: strides[label] for label in order}, x.dtype)


def _squeezed(x: Tensor, sizes: Sizes) -> Tensor:
    return Tensor({label: n for label, n in x.strides.items() if sizes[label] != 1}, x.dtype)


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
) -> Iterator[Tensor]:
    """Yield whole ways to `result`, or if it `is_free`, to any layout of it."""
    operands = operands.copy()
    for i, x in enumerate(operands):
        if not np.can_cast(x.dtype, result.dtype):  # `gemm` only widens.
            operands[i] = planner.elementwise(copy, x, planner.new(x.labels, result.dtype))
    for path in _paths(planner.sizes, [*operands, result], *optimize):
        beam = [operands]  # the tensors that each of the quickest ways so far has left to contract
        for positions in path:
            found = []
            for work in beam[:BEAM]:
                rest = [x for i, x in enumerate(work) if i not in positions]
                kept = {label for x in (*rest, result) for label in x.strides}
                ways = planner.ways([work[i] for i in positions], kept, None if rest else result)
                found += [[*rest, way] for way in ways]
            beam = sorted(found, key=lambda work: sum(map(time_of, work)))
        for (way,) in beam:
            fits = is_free or way.strides == result.strides
            yield way if fits else planner.elementwise(copy, way, result)


def _made(x: Tensor) -> list[Tensor]:
    """Return the tensors that steps make on the way to `x`, and `x` itself."""
    return [made for read in x.step.inputs for made in _made(read)] + [x] if x.step else []


def _cuts(planner: Planner, result: Tensor, arrays: Sequence[Array]) -> Iterator[str]:
    """Yield a label to halve for each step that would expand a view, or sum too many terms."""
    large = [x for x in arrays if x.size > PIECE]
    stored = [x.size for x in large if not _repeats(x)]
    most = max(PIECE, planner.sizes.of(result.strides), *stored)
    for made in _made(result):
        step: Any = made.step
        if len(stored) < len(large) and planner.sizes.of(made.strides) > most:
            yield made.labels[0]
        summed = dict.fromkeys("".join([x.without(made.strides) for x in step.inputs]))
        is_long = planner.dtype.char in "fF" and planner.sizes.of(summed) > LONGEST_SUM
        if is_long and step.run is not gemm and not planner.by_gemm:
            yield next(iter(summed))


def _repeats(x: Array) -> bool:
    """Tell whether it may repeat elements: some axis steps no further than another spans."""
    axes = sorted((abs(stride), n) for stride, n in zip(x.strides, x.shape, strict=True) if n > 1)
    return any(outer <= inner * (n - 1) for (inner, n), (outer, _) in pairwise([(0, 1), *axes]))


def _in_numbers(made: Any, sizes: Sizes) -> tuple[Any, ...]:
    """Return a tensor's step as its function, its inputs, and the view that it writes.

    A view is a shape and strides. Each input is a view, and either an operand's position or the
    earlier step that makes it, with its size and dtype.
    """
    function, inputs, axes = made.step
    views = []
    for x, runs in zip([*inputs, made], axes, strict=True):
        own = [run if run[-1:] in x.strides else "" for run in runs]
        strides = tuple([x.strides[run[-1]] if run else x.dtype.itemsize for run in own])
        views.append((tuple(map(sizes.of, own)), strides))
    sources = [
        (view, x.position, x.step and _in_numbers(x, sizes), sizes.of(x.strides), x.dtype)
        for x, view in zip(inputs, views, strict=False)
    ]
    return function, sources, views[-1]
