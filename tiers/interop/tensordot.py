"""`dot` and `tensordot`, with NumPy's rules."""

from collections.abc import Sequence
from operator import index
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike, NDArray

from tiers.core.arrays import to_array, to_out
from tiers.core.rules import infer_dtype
from tiers.gpu.arrays import temporaries_beside
from tiers.interop.contractions import contract
from tiers.interop.matmul import matmul


def dot(a: ArrayLike, b: ArrayLike, out: Any = None) -> Any:
    """Multiply as `numpy.dot` does, with its shapes and dtypes. It refuses what `matmul` does.

    Parameters
    ----------
    a, b : array_like
        The sum runs over the last axis of `a`, and the last but one of `b` or its only one.
        A scalar just scales the other operand.
    out : array, optional
        Of the result's shape and dtype.

    Examples
    --------
    >>> import numpy as np, tiers
    >>> tiers.dot(np.ones((2, 3, 4), int), np.ones((5, 4, 6), int)).shape
    (2, 3, 5, 6)
    """
    x, y = to_array(a, "a"), to_array(b, "b")
    # For these, dot is matmul. NumPy's matmul alone turns bfloat16, of kind "V", into float32.
    if out is None and x.ndim and 0 < y.ndim < 3 and "V" not in (x.dtype.kind, y.dtype.kind):
        return matmul(x, y)
    axes = ([-1], [max(y.ndim - 2, 0)]) if x.ndim and y.ndim else 0
    result = _tensordot(x, y, axes, None if out is None else to_out(out, "out"))
    return result[()] if out is None else out


def tensordot(
    a: ArrayLike, b: ArrayLike, axes: int | Sequence[int | Sequence[int]] = 2
) -> NDArray[Any]:
    """Sum over pairs of axes as `numpy.tensordot` does, copying no axes that strides can express.

    Parameters
    ----------
    a, b : array_like
    axes : int or a pair of sequences of int
        The last `axes` of `a` with the first `axes` of `b`, or the axes of `a` and those of `b`.

    Returns
    -------
    array
        With the other axes of `a`, and then those of `b`.

    Examples
    --------
    >>> import numpy as np, tiers
    >>> tiers.tensordot(np.ones((2, 3, 4), int), np.ones((3, 5), int), (1, 0)).shape
    (2, 4, 5)
    """
    return _tensordot(to_array(a, "a"), to_array(b, "b"), axes, None)


def _tensordot(a: NDArray[Any], b: NDArray[Any], axes: Any, out: Any) -> NDArray[Any]:
    infer_dtype(a.dtype, b.dtype, np.complex128)  # Refuses what gemm would.
    a_axes, b_axes = _read_axes(axes, a.ndim, b.ndim)
    if [a.shape[x] for x in a_axes] != [b.shape[x] for x in b_axes]:
        raise ValueError(
            f"cannot sum axes {a_axes} of a {a.shape} with axes {b_axes} of b {b.shape}: "
            "their sizes differ."
        )
    # An axis of a is labelled by its number, and one of b by its partner's or by a higher one.
    partners = dict(zip(b_axes, a_axes, strict=True))
    a_labels = tuple(range(a.ndim))
    b_labels = tuple([partners.get(x, a.ndim + x) for x in range(b.ndim)])
    labels = tuple([x for x in a_labels + b_labels if x not in a_axes])
    shape = tuple([(a.shape + b.shape)[x] for x in labels])

    dtype = common_dtype(a.dtype, b.dtype)
    if out is not None and (out.shape, out.dtype) != (shape, dtype):
        raise ValueError(f"out is {out.dtype} {out.shape}, but the result is {dtype} {shape}.")
    overlaps = out is not None and any(np.may_share_memory(out, x) for x in (a, b))
    result: NDArray[Any] = np.empty_like(a, dtype, order="C", shape=shape) if out is None else out
    with temporaries_beside(a):
        sums = np.empty_like(result, order="C") if overlaps else result
        contract([(a, a_labels), (b, b_labels)], sums, labels)
        if overlaps:
            result[...] = sums
    return result


def common_dtype(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    """Return `numpy.result_type`. It has none for bfloat16 and some others, but `matmul` has."""
    try:
        return np.result_type(*dtypes)
    except np.exceptions.DTypePromotionError:
        return np.result_type(*(np.float32 if x.name == "bfloat16" else x for x in dtypes))


def _read_axes(axes: Any, a_rank: int, b_rank: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    if not np.iterable(axes):
        axes = range(-index(axes), 0), range(index(axes))
    if len(axes) != 2:
        raise ValueError(f"axes must be a number, or those of a and those of b, not {axes}.")
    return normalize_axis_tuple(axes[0], a_rank, "a"), normalize_axis_tuple(axes[1], b_rank, "b")
