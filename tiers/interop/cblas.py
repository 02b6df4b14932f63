"""`cblas_gemm`: the CBLAS form of `gemm`, on flat buffers with leading dimensions."""

import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tiers.core.arrays import is_device_array, is_self_overlapping, to_array, to_out
from tiers.core.rules import read_trans
from tiers.dispatch import gemm


def cblas_gemm(
    trans_a: bool | str,
    trans_b: bool | str,
    m: int,
    n: int,
    k: int,
    alpha: complex,
    a: ArrayLike,
    lda: int | None,
    b: ArrayLike,
    ldb: int | None,
    beta: complex,
    c: Any,
    ldc: int | None,
    *,
    order: str = "row",
    batch: int = 1,
    stride_a: int = 0,
    stride_b: int = 0,
    stride_c: int = 0,
    tier: str = "auto",
) -> Any:
    """Update ``C = alpha * op(A) @ op(B) + beta * C`` in flat buffers, and return `c`.

    Nothing is written unless every matrix lies within its buffer.

    Parameters
    ----------
    trans_a, trans_b : bool or {"N", "T", "C"}
        As in `gemm`.
    m, n, k : int
        ``op(A)`` is m by k, ``op(B)`` is k by n, and C is m by n.
    alpha, beta : number
        As in `gemm`.
    a, b, c : array or buffer
        Each is 1-D, or is contiguous and then read in the order of its memory. A matrix starts at
        the first element: pass a slice to start elsewhere. `c` names the result's dtype.
    lda, ldb, ldc : int or None
        The elements from one stored row to the next, or in column order from one column to the
        next. None means that there is no gap.
    order : {"row", "col"}
        Whether rows or columns are contiguous.
    batch : int
        How many products.
    stride_a, stride_b, stride_c : int
        The elements from one matrix of the batch to the next. 0 shares one A or one B.
    tier : str
        As in `gemm`.

    Raises
    ------
    ValueError
        Naming the buffer that is too short, or the leading dimension that is too small.

    Examples
    --------
    >>> import numpy as np, tiers
    >>> a, c = np.arange(6.0), np.zeros(5)
    >>> tiers.cblas_gemm("N", "T", 2, 2, 3, 1, a, None, a, None, 0, c, 3)
    array([ 5., 14.,  0., 14., 50.])
    """
    if not isinstance(order, str) or order not in ("row", "col"):
        raise ValueError(f"order must be 'row' or 'col', not {order!r}.")
    m, n, k, batch = _count(m, "m"), _count(n, "n"), _count(k, "k"), _count(batch, "batch")
    a_shape = (k, m) if read_trans(trans_a, "trans_a") else (m, k)
    b_shape = (n, k) if read_trans(trans_b, "trans_b") else (k, n)
    left = _matrices(to_array(a, "a"), "a", (batch, *a_shape), lda, stride_a, order)
    right = _matrices(to_array(b, "b"), "b", (batch, *b_shape), ldb, stride_b, order)
    target = _matrices(_writable(c), "c", (batch, m, n), ldc, stride_c, order)
    if is_self_overlapping(target):
        raise ValueError(
            f"with stride_c={stride_c}, the {batch} results would overlap in c. Space them apart."
        )
    options: dict[str, Any] = {"trans_a": trans_a, "trans_b": trans_b, "tier": tier}
    gemm(left, right, target, alpha=alpha, beta=beta, out=target, **options)
    return c


def _count(value: Any, name: str) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, np.integer)):
        raise TypeError(f"{name} must be an integer, not {value!r:.40}.")
    if not 0 <= value <= sys.maxsize:
        raise ValueError(f"{name} must be from 0 to {sys.maxsize}, not {value}.")
    return int(value)


def _writable(c: Any) -> NDArray[Any]:
    """Return an array over `c`'s own memory: results written to a copy would be lost."""
    if hasattr(c, "__dlpack__") or hasattr(c, "__cuda_array_interface__"):
        c = to_out(c, "c")
    array: NDArray[Any] = to_array(c, "c")
    if is_device_array(array):
        return array
    # What lends its memory gives the same memory each time.
    if array is not c and array.size and not np.may_share_memory(array, to_array(c, "c")):
        raise TypeError(
            f"c is updated in place, so it must be an array or a buffer, not {type(c).__name__}."
        )
    if not array.flags.writeable:
        raise ValueError("c is read-only, but is updated in place. Pass a copy.")
    return array


def _matrices(
    buffer: NDArray[Any], name: str, shape: tuple[int, ...], leading: Any, stride: Any, order: str
) -> NDArray[Any]:
    """View `buffer` as a stack of `shape`, after checking that the stack lies within it."""
    if buffer.ndim != 1:
        if not (buffer.flags.c_contiguous or buffer.flags.f_contiguous):
            raise ValueError(
                f"{name} must be 1-D or contiguous, but has shape {buffer.shape} and strides "
                f"{buffer.strides}. For a block, slice the flat buffer and set ld{name}."
            )
        buffer = buffer.ravel("A")
    batch, lines, length = shape if order == "row" else (shape[0], shape[2], shape[1])
    least, line = max(length, 1), "row" if order == "row" else "column"
    leading = least if leading is None else _count(leading, f"ld{name}")
    if leading < least:
        raise ValueError(
            f"ld{name}={leading} is too small: a stored {line} of {name} takes {least} elements."
        )
    stride = _count(stride, f"stride_{name}")
    needed = (batch - 1) * stride + (lines - 1) * leading + length if all(shape) else 0
    if buffer.size < needed:
        spacing = f", {batch} times with stride_{name}={stride}" if batch > 1 else ""
        raise ValueError(
            f"{name} has {buffer.size} elements, but needs {needed} for {lines} {line}s of "
            f"{length} with ld{name}={leading}{spacing}."
        )

    # A step that is never taken may be too big for any array.
    steps = ((batch, stride), (lines, leading), (length, 1))
    strides = [step * buffer.strides[0] if needed and size > 1 else 0 for size, step in steps]
    xp = sys.modules["cupy"] if is_device_array(buffer) else np
    stack: NDArray[Any] = xp.lib.stride_tricks.as_strided(buffer, (batch, lines, length), strides)
    return stack if order == "row" else stack.swapaxes(1, 2)
