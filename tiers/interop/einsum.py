"""`einsum`: opt_einsum orders the contractions, and `gemm` does them.

Unlike NumPy's plain `einsum`, which sums whole terms, this makes *intermediates*: the product of a
pair of operands, or the sum within one. They must neither overflow nor expand a view.
"""

import math
import string
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from operator import index
from typing import Any, NamedTuple

import numpy as np

from tiers.core.arrays import is_device_array, is_self_overlapping, to_array, to_out
from tiers.core.rules import DTYPE_NAMES, as_dtype
from tiers.gpu.arrays import is_captured, temporaries_beside, to_host
from tiers.interop import contractions
from tiers.interop.contractions import PIECE, Array, Labels, Operand, Shape, repeats
from tiers.interop.tensordot import common_dtype
from tiers.interop.ufunc_rules import cast_to_fit, order_of_result

#: The labels, in the order in which NumPy numbers them.
LETTERS = string.ascii_uppercase + string.ascii_lowercase
#: By character code, a dtype with a larger range.
WIDER = {"f": "d", "d": "g", "F": "D", "D": "G"}
#: On Windows and on Apple's Arm CPUs, a long double is a double.
HAS_LONG_DOUBLE = np.finfo(np.longdouble).max > np.finfo(np.double).max
#: NumPy's plain einsum takes up to a minute for this many terms.
MOST_TERMS = 1 << 32
#: No intermediate of this many float16 operands can leave the range of float32.
SAFE_IN_FLOAT32 = 4
#: The most operands that NumPy's plain einsum takes.
NUMPY_OPERANDS = 63


class Step(NamedTuple):
    """It takes the operands at `positions` off the list, and appends one with `labels`."""

    positions: tuple[int, ...]
    labels: str
    #: For a pair, the labels that each brings to `gemm`.
    kept: list[str]
    #: The order in memory that would suit whoever reads the result.
    wish: str
    #: Whether it sums over a label of both of a pair, which is work for `gemm`.
    is_product: bool


class Recipe(NamedTuple):
    """How to evaluate one sum on operands of given shapes."""

    terms: list[str]
    steps: list[Step]
    shape: Shape
    #: The sizes, by label, of each intermediate.
    intermediates: list[dict[str, int]]
    #: Whether NumPy could sum the whole terms instead.
    suits_numpy: bool
    #: Gives the recipe for other shapes.
    resize: Callable[[tuple[Shape, ...]], "Recipe"]


def einsum(
    subscripts: Any,
    *operands: Any,
    out: Any = None,
    dtype: Any = None,
    order: Any = "K",
    casting: Any = "safe",
    optimize: Any = True,
) -> Any:
    """Evaluate an Einstein sum as `numpy.einsum` does, with its shapes and dtypes.

    Pairs of operands are contracted by `gemm`, in the order that `opt_einsum` finds cheapest.
    Diagonals, sums within one operand, elementwise products and other dtypes go to NumPy.

    Parameters
    ----------
    subscripts : str
        Such as ``"ij,jk->ik"``. NumPy's form with a list of labels after each operand works too.
    *operands : array_like
    out : array, optional
        Of the result's shape.
    dtype, order, casting
        As in NumPy.
    optimize : bool, str, tuple or list
        Any form that NumPy takes, or a strategy or a path for `opt_einsum`. True, False and None
        all let it choose.

    Returns
    -------
    array or scalar
        Its axes lie in memory in whatever order was fastest, as they may in NumPy.

    Examples
    --------
    >>> import numpy as np, tiers
    >>> q = k = np.ones((2, 5, 3, 8), np.float16)
    >>> tiers.einsum("bqhd,bkhd->bhqk", q, k).shape
    (2, 3, 5, 5)
    """
    if not isinstance(subscripts, str):
        subscripts, operands = _read_lists(subscripts, *operands)
    arrays = [to_array(x, f"operand {i}") for i, x in enumerate(operands)]
    target = None if out is None else to_out(out, "out")
    dtype = _result_dtype(arrays, target, dtype, casting)
    path = _read_optimize(optimize)
    on_gpu = bool(arrays) and is_device_array(arrays[0])  # CuPy's einsum lacks NumPy's options.
    if (len(arrays) < 2 and dtype.kind != "V" and not on_gpu) or not _is_ours(dtype):
        options: Any = {"out": target, "dtype": dtype, "order": order, "casting": casting}
        result = np.einsum(subscripts, *arrays, **options)
        return result if out is None else out

    order = order_of_result(order, *arrays)
    arrays = [cast_to_fit(x, dtype) for x in arrays]
    recipe = _plan(subscripts, *path, tuple([x.shape for x in arrays]))
    if target is not None and target.shape != recipe.shape:
        raise ValueError(f"out has shape {target.shape}, but the result's is {recipe.shape}.")
    if not on_gpu:
        result = _compute(recipe, arrays, dtype, order, target)
    else:
        if target is None and is_captured(arrays[0]):  # The result must not be a temporary.
            layout: Any = "F" if order == "F" else "C"
            target = np.empty_like(arrays[0], dtype, order=layout, shape=recipe.shape)
        with temporaries_beside(arrays[0]):
            result = _compute(recipe, arrays, dtype, order, target)
    return out if out is not None else result if result.ndim else result[()]


# Reading the arguments


def _read_lists(*arguments: Any) -> tuple[str, Any]:
    """Return the subscripts and operands of the form with a list of labels after each operand."""
    terms = ["".join(map(_letter, labels)) for labels in arguments[1::2]]
    result = "->" + "".join(map(_letter, arguments[-1])) if len(arguments) % 2 else ""
    return ",".join(terms) + result, arguments[:-1:2]


def _letter(label: Any) -> str:
    if label is not ... and not 0 <= index(label) < len(LETTERS):
        raise ValueError(f"the label {label} is not from 0 to {len(LETTERS) - 1}.")
    return "..." if label is ... else LETTERS[label]


def _read_optimize(optimize: Any) -> tuple[Any, int | None]:
    """Return opt_einsum's strategy or path, and the most elements of an intermediate."""
    match optimize:
        case None | bool():
            return "auto", None
        case [str(strategy), int() | float() as limit]:
            return strategy, max(int(limit), 1)
        case ["einsum_path", *path] | [*path] if path and all(map(np.ndim, path)):
            return tuple(map(tuple, path)), None
        case _ if isinstance(optimize, str) or callable(optimize):
            return optimize, None
    raise TypeError(
        f"optimize must be a bool, a strategy, a strategy with a size, or a path, not {optimize!r}."
    )


def _result_dtype(
    arrays: list[Array], out: Array | None, named: Any, casting: Any
) -> np.dtype[Any]:
    given = [x.dtype for x in arrays]
    if named is None and out is None and len(set(given)) == 1 and given[0].isnative:
        return given[0]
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


@lru_cache(64)
def _is_ours(dtype: np.dtype[Any]) -> bool:
    return dtype.name in ("bool", *DTYPE_NAMES)


# Planning


@lru_cache(1024)
def _plan(subscripts: str, strategy: Any, limit: int | None, shapes: tuple[Shape, ...]) -> Recipe:
    import opt_einsum

    if len(shapes) <= NUMPY_OPERANDS:  # opt_einsum reads some subscripts that NumPy refuses.
        np.einsum(subscripts, *(np.zeros((1,) * len(shape)) for shape in shapes))
    if isinstance(strategy, tuple) and sum(len(x) - 1 for x in strategy) != len(shapes) - 1:
        raise RuntimeError(f"the path {strategy} does not end with one operand.")
    _, path = opt_einsum.contract_path(
        subscripts, *shapes, shapes=True, optimize=strategy, memory_limit=limit
    )
    terms = path.input_subscripts.split(",")
    # For each operand on the list: its sizes by label, and the step that made it.
    work: list[tuple[dict[str, int], int | None]] = [
        (dict(zip(term, shape, strict=True)), None)
        for term, shape in zip(terms, shapes, strict=True)
    ]
    steps: list[Step] = []
    intermediates = []
    for positions, _, equation, *_ in path.contraction_list:
        labels = equation.partition("->")[2]
        taken, makers = zip(*[work.pop(i) for i in positions], strict=True)
        kept = []
        for own, other, maker in zip(taken, taken[::-1], makers, strict=True):
            if len(taken) == 2:
                kept.append(_kept(own, other, labels))
                if len(kept[-1]) < len(own):
                    intermediates.append({x: own[x] for x in kept[-1]})
            if maker is not None:
                intermediates.append(own)
                # As a stack of matrices: the batch outermost, and what is summed innermost.
                wish = sorted(own, key=lambda x: (x not in labels, x not in other))
                steps[maker] = steps[maker]._replace(wish="".join(wish))
        sizes = {x: math.prod({own.get(x, 1) for own in taken}) for x in labels}
        work.append((sizes, len(steps)))
        is_product = bool(kept) and any(x not in labels for x in kept[0])
        steps.append(Step(positions, labels, kept, labels, is_product))
    resize = partial(_plan, subscripts, strategy, limit)
    suits_numpy = len(shapes) <= NUMPY_OPERANDS and math.prod(path.size_dict.values()) <= MOST_TERMS
    return Recipe(terms, steps, tuple(sizes.values()), intermediates, suits_numpy, resize)


def _kept(own: dict[str, int], other: dict[str, int], labels: str) -> str:
    """Return the labels that an operand brings to `gemm`.

    The others are dealt with first: a repeated label is a diagonal, one that only this operand has
    is summed, and an axis of size 1 that the other operand stretches is dropped.
    """
    unstretched = [x for x, n in own.items() if n != 1 or other.get(x, 1) == 1]
    return "".join(x for x in unstretched if own[x] == other.get(x) or x in labels)


# Running


def _compute(
    recipe: Recipe, arrays: list[Array], dtype: Any, order: Any, out: Array | None
) -> Array:
    """Return the result, in `out` if there is one."""
    direct = (
        out is not None
        and out.dtype == dtype
        and not is_self_overlapping(out)
        and not any(np.may_share_memory(out, x) for x in arrays)
    )
    evaluate = _evaluate_in_range if recipe.intermediates else _evaluate
    result = evaluate(recipe, arrays, dtype, out if direct else None)
    if result.dtype != dtype or order != "K":
        with np.errstate(all="ignore"):
            result = result.astype(dtype, order=order, copy=False)
    if out is not None and result is not out:
        out[...] = result
    return result if out is None else out


def _evaluate(recipe: Recipe, arrays: list[Array], dtype: Any, out: Array | None) -> Array:
    """Return the result in `dtype`. It is `out` only if it could be written there directly."""
    work: list[Operand] = list(zip(arrays, recipe.terms, strict=True))
    last = recipe.steps[-1]
    if recipe.intermediates and (cut := _label_to_cut(recipe, arrays)):
        out = np.empty_like(arrays[0], dtype, order="C", shape=recipe.shape) if out is None else out
        contractions.by_halves(partial(_evaluate_half, recipe), work, out, last.labels, cut)
        return out
    for step in recipe.steps:
        taken = [work.pop(i) for i in step.positions]
        work.append((_run(taken, step, dtype, out if step is last else None), step.labels))
    return work[0][0]


def _evaluate_half(whole: Recipe, operands: Sequence[Operand], out: Array, _: Labels) -> None:
    arrays = [x for x, _ in operands]
    result = _evaluate(whole.resize(tuple([x.shape for x in arrays])), arrays, out.dtype, out)
    if result is not out:
        out[...] = result


def _label_to_cut(recipe: Recipe, arrays: list[Array]) -> str | None:
    """Return the longest label of an intermediate that would expand a large view, if one would."""
    if not (large := [x for x in arrays if x.size > PIECE]):
        return None
    stored = [x.size for x in large if not repeats(x.shape, x.strides)]
    if len(stored) < len(large):
        for sizes in recipe.intermediates:
            if math.prod(sizes.values()) > max(PIECE, math.prod(recipe.shape), *stored):
                return max(sizes, key=sizes.__getitem__)
    return None


def _run(operands: list[Operand], step: Step, dtype: np.dtype[Any], out: Array | None) -> Array:
    """Do one step."""
    if len(operands) != 2:
        return _by_numpy(operands, step.labels, dtype)
    pair = [_keep(operands[0], step.kept[0], dtype), _keep(operands[1], step.kept[1], dtype)]
    if not (step.is_product and _is_ours(dtype)):
        return _by_numpy(pair, step.labels, dtype)
    if out is None:
        out = contractions.new_result(pair, dtype, step.labels, step.wish)
    contractions.contract(pair, out, step.labels)
    return out


def _keep(operand: Operand, labels: str, dtype: np.dtype[Any]) -> Operand:
    return operand if operand[1] == labels else (_by_numpy([operand], labels, dtype), labels)


def _by_numpy(operands: list[Operand], labels: str, dtype: np.dtype[Any]) -> Array:
    arrays, terms = zip(*operands, strict=True)
    if dtype.kind == "V":  # NumPy's einsum has no bfloat16.
        dtype = np.dtype(np.float32)
    result: Array = np.einsum(_in_letters(terms, labels), *arrays, dtype=dtype)
    return np.asarray(result) if isinstance(result, np.generic) else result


@lru_cache(1024)
def _in_letters(terms: tuple[str, ...], labels: str) -> str:
    """Return subscripts that NumPy takes. opt_einsum's labels may be any characters."""
    letters = {ord(x): _letter(i) for i, x in enumerate(dict.fromkeys("".join(terms)))}
    return f"{','.join(terms)}->{labels}".translate(letters)


# Staying in range


def _evaluate_in_range(recipe: Recipe, arrays: list[Array], dtype: Any, out: Array | None) -> Array:
    """Evaluate a sum that has intermediates, in a type that is wide enough for them."""
    working = contractions.sum_type(dtype)
    if working != dtype:
        out = None
    if working.char not in WIDER or (dtype == np.float16 and len(arrays) <= SAFE_IN_FLOAT32):
        return _evaluate(recipe, arrays, working, out)
    if working.char in "fF" and is_captured(arrays[0]):  # There is no result to look at yet.
        return _evaluate(recipe, arrays, np.dtype(WIDER[working.char]), None)

    first = result = _evaluate(recipe, arrays, working, out)
    if is_captured(result) or not _is_suspect(result):
        return result
    # The rest is done on the host, since a GPU has no type wider than float64.
    on_host = [to_host(x) for x in arrays]
    while _is_suspect(result) and _can_leave_range(on_host, result.dtype):
        if result.dtype.char in "dD" and not HAS_LONG_DOUBLE:
            if recipe.suits_numpy:
                operands: list[Operand] = list(zip(on_host, recipe.terms, strict=True))
                result = _by_numpy(operands, recipe.steps[-1].labels, result.dtype)
            break
        result = _evaluate(recipe, on_host, np.dtype(WIDER[result.dtype.char]), None)
    with np.errstate(all="ignore"):
        return np.asarray(result.astype(dtype, copy=False), like=first)


def _is_suspect(result: Array) -> bool:
    """Tell whether it looks as if an intermediate had overflowed, or underflowed to nothing."""
    if result.dtype.char not in WIDER or not result.size:
        return False
    is_finite = np.count_nonzero(np.isfinite(result)) == result.size
    return not (is_finite and (result[(0,) * result.ndim] or result.any()))


def _can_leave_range(arrays: list[Array], dtype: np.dtype[Any]) -> bool:
    """No intermediate exceeds the product of its operands' norms."""
    norms, limits = [_norm(x) for x in arrays], np.finfo(dtype)
    most, least = math.prod(x for x in norms if x > 1), math.prod(x for x in norms if 0 < x < 1)
    return most > float(limits.max) or least < float(limits.tiny / limits.eps)


def _norm(x: Array) -> float:
    """Return the sum of the finite magnitudes. Chunks keep a view from being expanded."""
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    chunks: Any = np.nditer(x, flags, op_dtypes=[np.result_type(x, np.float64)])
    with np.errstate(all="ignore"):
        return float(sum(np.abs(chunk[np.isfinite(chunk)]).sum() for chunk in chunks))
