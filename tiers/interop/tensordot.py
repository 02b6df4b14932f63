"""`dot` and `tensordot`, with NumPy's rules."""

from collections.abc import Sequence
from functools import lru_cache
from operator import index
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike, NDArray

from tiers.core.arrays import to_array, to_out
from tiers.core.rules import infer_dtype
from tiers.interop.einsum.running import evaluate
from tiers.interop.einsum.steps import LETTERS
from tiers.interop.einsum.tensors import Shape
from tiers.interop.matmul import matmul
from tiers.interop.ufunc_rules import common_dtype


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
    subscripts, shape = _as_einsum(a.shape, b.shape, *_read_axes(axes, a.ndim, b.ndim))
    dtype = common_dtype(a.dtype, b.dtype)
    if out is not None and (out.shape, out.dtype) != (shape, dtype):
        raise ValueError(f"out is {out.dtype} {out.shape}, but the result is {dtype} {shape}.")
    result: NDArray[Any] = np.empty_like(a, dtype, order="C", shape=shape) if out is None else out
    evaluate(subscripts, [a.squeeze(), b.squeeze()], result.squeeze())
    return result


@lru_cache(1024)
def _as_einsum(a: Shape, b: Shape, a_axes: Shape, b_axes: Shape) -> tuple[str, Shape]:
    """Return subscripts and the result's shape. Labels are few, so axes of size 1 get none."""
    if [a[x] for x in a_axes] != [b[x] for x in b_axes]:
        raise ValueError(
            f"cannot sum axes {a_axes} of a {a} with axes {b_axes} of b {b}: their sizes differ."
        )
    letters = iter(LETTERS)
    left = [next(letters) if n != 1 else "" for n in a]
    summed = {j: left[i] for i, j in zip(a_axes, b_axes, strict=True)}
    right = [summed.get(j) or next(letters) if n != 1 else "" for j, n in enumerate(b)]
    free = [i for i in range(len(a + b)) if i not in a_axes and i - len(a) not in b_axes]
    result = "".join([(left + right)[i] for i in free])
    return f"{''.join(left)},{''.join(right)}->{result}", tuple([(a + b)[i] for i in free])


def _read_axes(axes: Any, a_rank: int, b_rank: int) -> tuple[Shape, Shape]:
    if not np.iterable(axes):
        axes = range(-index(axes), 0), range(index(axes))
    if len(axes) != 2:
        raise ValueError(f"axes must be a number, or those of a and those of b, not {axes}.")
    return normalize_axis_tuple(axes[0], a_rank, "a"), normalize_axis_tuple(axes[1], b_rank, "b")
