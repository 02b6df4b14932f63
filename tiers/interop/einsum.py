"""`einsum`: opt_einsum reads the subscripts and orders the contractions, and `gemm` does them."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tiers.core.arrays import is_self_overlapping, to_array, to_out
from tiers.core.rules import DTYPE_NAMES, as_dtype
from tiers.interop.contractions import Array, Shape, Wish, contract, new_result
from tiers.interop.tensordot import common_dtype


class Step(NamedTuple):
    """It takes the operands at `positions` off the list, and appends one with `labels`."""

    positions: tuple[int, ...]
    labels: str
    #: The orders in memory that would suit whoever reads the result, the best first.
    wishes: tuple[Wish, ...]


def einsum(
    subscripts: Any, *operands: Any, out: Any = None, dtype: Any = None, optimize: Any = True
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
        Of the result's shape, and of a dtype that holds the operands' values.
    dtype : dtype-like, optional
        The dtype of the result and of each step. It must hold the operands' values.
    optimize : bool, str or list
        A strategy or a path, for `opt_einsum`. True and False both let it choose.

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
        from opt_einsum.parser import convert_interleaved_input

        subscripts, operands = convert_interleaved_input([subscripts, *operands])
    arrays = [to_array(x, f"operand {i}") for i, x in enumerate(operands)]
    target = None if out is None else to_out(out, "out")
    dtype = _result_dtype(arrays, target, dtype)
    if len(arrays) < 2 or not _is_ours(dtype):
        result = np.einsum(subscripts, *arrays, out=target, dtype=dtype)
        return result if out is None else out

    if isinstance(optimize, list):  # NumPy's paths begin with a word.
        optimize = tuple(tuple(x) for x in optimize if not isinstance(x, str))
    terms, steps, shape = _plan(subscripts, tuple([x.shape for x in arrays]), optimize)
    if target is not None and target.shape != shape:
        raise ValueError(f"out has shape {target.shape}, but the result's is {shape}.")
    direct = target is not None and target.dtype == dtype and not is_self_overlapping(target)

    work = list(zip(arrays, terms, strict=True))
    for step in steps:
        taken = [work.pop(i) for i in step.positions]
        into = target if direct and step is steps[-1] else None
        work.append((_run(taken, step, dtype, into), step.labels))
    ((result, _),) = work
    if target is None:
        return result if result.ndim else result[()]
    if result is not target:
        target[...] = result
    return out


def _result_dtype(arrays: list[Array], out: Array | None, named: Any) -> np.dtype[Any]:
    given = [x.dtype for x in arrays]
    if named is None:
        dtype = common_dtype(*given) if out is None else common_dtype(*given, out.dtype)
    else:
        dtype = as_dtype(named)
        if lost := [x for x in given if not np.can_cast(x, dtype)]:
            raise TypeError(f"an operand is {lost[0]}, which dtype={dtype} cannot hold.")
    if out is not None and not np.can_cast(dtype, out.dtype):
        raise TypeError(f"the result is {dtype}, which an out of {out.dtype} cannot hold.")
    return dtype


@lru_cache(64)
def _is_ours(dtype: np.dtype[Any]) -> bool:
    return dtype.name in ("bool", *DTYPE_NAMES)


@lru_cache(1024)
def _plan(
    subscripts: str, shapes: tuple[Shape, ...], optimize: Any
) -> tuple[list[str], list[Step], Shape]:
    """Return the labels of each operand, the steps, and the result's shape."""
    import opt_einsum

    strategy = "auto" if isinstance(optimize, bool) else optimize
    strategy = list(strategy) if isinstance(strategy, tuple) else strategy
    _, path = opt_einsum.contract_path(subscripts, *shapes, shapes=True, optimize=strategy)
    terms = path.input_subscripts.split(",")
    steps: list[Step] = []
    made_by: list[int | None] = [None] * len(terms)  # the step that made each operand on the list
    for positions, _, equation, *_ in path.contraction_list:
        inputs, labels = equation.split("->")
        taken = inputs.split(",")
        for position, own, partner in zip(positions, taken, reversed(taken), strict=True):
            if (maker := made_by.pop(position)) is not None:
                steps[maker] = steps[maker]._replace(wishes=_wishes(own, partner, labels))
        made_by.append(len(steps))
        steps.append(Step(positions, labels, (tuple(labels),)))
    return terms, steps, tuple([path.size_dict[x] for x in path.output_subscript])


def _wishes(own: str, partner: str, labels: str) -> tuple[Wish, ...]:
    """Return orders that make `own` a stack of matrices, for its contraction with `partner`."""
    batch = "".join(x for x in own if x in partner and x in labels)
    free = "".join(x for x in own if x not in partner)
    summed = [x for x in dict.fromkeys(partner) if x in own and x not in labels]
    batch_first = (batch, free + "".join(summed))
    if len(summed) < 2:
        return (batch_first,)
    return (batch, free, *summed), (batch, *summed, free), batch_first


def _run(
    operands: list[tuple[Array, str]], step: Step, dtype: np.dtype[Any], out: Array | None
) -> Array:
    """Do one step. The result is `out` only if it could be written there directly."""
    labels = step.labels
    if len(operands) != 2:
        return _by_numpy(operands, labels, dtype)
    (a, a_labels), (b, b_labels) = operands
    a_kept, b_kept = _kept(a_labels, a.shape, b_labels, b.shape, labels)
    if a_kept != a_labels:
        a = _by_numpy([(a, a_labels)], a_kept, dtype)
    if b_kept != b_labels:
        b = _by_numpy([(b, b_labels)], b_kept, dtype)
    if all(x in labels for x in a_kept):  # Nothing is summed.
        return _by_numpy([(a, a_kept), (b, b_kept)], labels, dtype)

    if out is None:
        out = new_result(a, a_kept, b, b_kept, dtype, labels, step.wishes)
    contract(a, a_kept, b, b_kept, out, labels)
    return out


@lru_cache(1024)
def _kept(a: str, a_shape: Shape, b: str, b_shape: Shape, labels: str) -> tuple[str, str]:
    """Return the labels that a and b bring to `gemm`.

    The others are dealt with first: a repeated label is a diagonal, one that only this operand has
    is summed, and an axis of size 1 that the other operand stretches is dropped.
    """
    sizes = dict(zip(a, a_shape, strict=True)), dict(zip(b, b_shape, strict=True))
    left, right = (
        [x for x, n in own.items() if n != 1 or other.get(x, 1) == 1]
        for own, other in (sizes, sizes[::-1])
    )
    return (
        "".join(x for x in left if x in right or x in labels),
        "".join(x for x in right if x in left or x in labels),
    )


def _by_numpy(operands: list[tuple[Array, str]], labels: str, dtype: np.dtype[Any]) -> Array:
    if dtype.kind == "V":  # NumPy's einsum has no bfloat16.
        wide = [(x.astype(np.float32), own) for x, own in operands]
        return _by_numpy(wide, labels, np.dtype(np.float32)).astype(dtype)
    # opt_einsum's labels may be any characters, and NumPy takes numbers in their place.
    number = {x: i for i, x in enumerate(dict.fromkeys("".join(own for _, own in operands)))}
    arguments: list[Any] = []
    for x, own in operands:
        arguments += x, [number[label] for label in own]
    result: Array = np.asanyarray(np.einsum(*arguments, [number[x] for x in labels], dtype=dtype))
    return result
