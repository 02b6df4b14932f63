"""The blocked layouts MK4, MK4_DOT and MK8, in which mobile inference engines keep matrices.

Each cuts m and k into blocks of p, which is 4 or 8, so that p neighbours in memory fill a vector:

==============  ================  ===========================================
array           shape             element
==============  ================  ===========================================
A, mk4 and mk8  (m/p, k/p, p, p)  ``A[mb, kb, j, i] = a[mb*p + i, kb*p + j]``
A, mk4_dot      (m/p, k/p, p, p)  ``A[mb, kb, i, j] = a[mb*p + i, kb*p + j]``
B               (k/p, n, p)       ``B[kb, n, j] = b[kb*p + j, n]``
C               (m/p, n, p)       ``C[mb, n, i] = c[mb*p + i, n]``
==============  ================  ===========================================

A transposed operand has its first two axes swapped, and nothing else. m and k must be multiples
of p, and batches are refused.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tiers import dispatch
from tiers.core.arrays import is_self_overlapping, to_array, to_out
from tiers.core.rules import read_trans

__all__ = ["from_mk", "gemm", "to_mk"]

_BLOCK = {"mk4": 4, "mk4_dot": 4, "mk8": 8}
_SHAPES = {"a": "(m/{p}, k/{p}, {p}, {p})", "b": "(k/{p}, n, {p})", "c": "(m/{p}, n, {p})"}


def to_mk(x: ArrayLike, layout: str, operand: str) -> NDArray[Any]:
    """Copy a matrix into a blocked layout.

    Parameters
    ----------
    x : array_like or CuPy array
        One matrix. Its m and k are multiples of the block.
    layout : {"mk4", "mk4_dot", "mk8"}
    operand : {"a", "b", "c"}
        The part that it plays in the product.

    Examples
    --------
    >>> import numpy as np
    >>> from tiers import layouts
    >>> layouts.to_mk(np.arange(8).reshape(4, 2), "mk4", "b")
    array([[[0, 2, 4, 6],
            [1, 3, 5, 7]]])
    """
    p, axes = _read_layout(layout, operand)
    x = _numbers(x, "x")
    if x.ndim != 2:
        raise ValueError(f"x has shape {x.shape}, but {layout} takes one matrix, and no batch.")
    rows, cols = x.shape
    sizes = {"a": {"m": rows, "k": cols}, "b": {"k": rows}, "c": {"m": rows}}[operand]
    for name, size in sizes.items():
        if size % p:
            raise ValueError(
                f"{operand} has shape {x.shape}, but in {layout} {name}={size} must be a multiple "
                f"of {p}. Pad it with zeros to {size + -size % p}."
            )
    cut = (rows // p, p, cols // p, p) if operand == "a" else (rows // p, p, cols)
    return x.reshape(cut).transpose(axes).copy()


def from_mk(x: ArrayLike, layout: str, operand: str) -> NDArray[Any]:
    """Copy a blocked array into a plain matrix. It undoes `to_mk`, and has the same parameters.

    Examples
    --------
    >>> from tiers import layouts
    >>> layouts.from_mk([[[0, 2, 4, 6], [1, 3, 5, 7]]], "mk4", "b").T
    array([[0, 2, 4, 6],
           [1, 3, 5, 7]])
    """
    p, axes = _read_layout(layout, operand)
    x = _numbers(x, operand)
    if x.shape[2:] != (p,) * (len(axes) - 2):
        raise ValueError(
            f"{operand} has shape {x.shape}, but in {layout} must be "
            f"{_SHAPES[operand].format(p=p)}, with no batch. to_mk converts a plain matrix."
        )
    cut = x.transpose([axes.index(axis) for axis in range(len(axes))]).copy()
    return cut.reshape(x.shape[0] * p, x.shape[1] * p if operand == "a" else x.shape[1])


def gemm(
    a: ArrayLike,
    b: ArrayLike,
    layout: str,
    c: ArrayLike | None = None,
    *,
    trans_a: bool | str = False,
    trans_b: bool | str = False,
    out: Any = None,
    **options: Any,
) -> NDArray[Any]:
    """Run `tiers.gemm` on blocked arrays, through a plain copy of each, and return a blocked one.

    Parameters
    ----------
    a, b : array_like or CuPy array
        Blocked as A and as B.
    layout : {"mk4", "mk4_dot", "mk8"}
    c, out : array, optional
        Blocked as C. `c` may also be a scalar.
    trans_a, trans_b : bool or {"N", "T", "C"}
        The operand has its first two axes swapped. "C" also conjugates.
    **options
        The other options of `tiers.gemm`. `bias` is plain: ``(n,)`` or ``(m, 1)``.

    Examples
    --------
    >>> import numpy as np
    >>> from tiers import layouts
    >>> a = layouts.to_mk(np.ones((8, 4), "int8"), "mk4_dot", "a")
    >>> b = layouts.to_mk(np.ones((4, 3), "int8"), "mk4_dot", "b")
    >>> layouts.gemm(a, b, "mk4_dot", out_dtype="int32").shape
    (2, 3, 4)
    """
    a, b = _plain(a, layout, "a", trans_a), _plain(b, layout, "b", trans_b)
    if a.shape[1] != b.shape[0]:
        raise ValueError(
            f"a has k={a.shape[1]} but b has k={b.shape[0]}. Is one of them transposed?"
        )
    p = _BLOCK[layout]
    shape = (a.shape[0] // p, b.shape[1], p)
    if c is not None and (blocked := _numbers(c, "c")).ndim:
        c = from_mk(_of_shape(blocked, "c", shape), layout, "c")
    if out is None:
        return to_mk(dispatch.gemm(a, b, c, **options), layout, "c")

    target = _of_shape(to_out(out, "out"), "out", shape)
    if is_self_overlapping(target):
        raise ValueError(f"out overlaps itself (strides {target.strides}). Pass a copy.")
    result = np.empty_like(target, order="C").reshape(a.shape[0], b.shape[1])
    target[...] = to_mk(dispatch.gemm(a, b, c, out=result, **options), layout, "c")
    return out  # type: ignore[no-any-return]


def _read_layout(layout: str, operand: str) -> tuple[int, tuple[int, ...]]:
    """Return p, and the order in which the axes of a matrix cut into blocks are stored."""
    if not isinstance(layout, str) or layout not in _BLOCK:
        raise ValueError(f"unknown layout {layout!r}. Choose from {', '.join(_BLOCK)}.")
    if not isinstance(operand, str) or operand not in _SHAPES:
        raise ValueError(f"operand must be 'a', 'b' or 'c', not {operand!r}.")
    if operand != "a":
        return _BLOCK[layout], (0, 2, 1)
    return _BLOCK[layout], (0, 2, 1, 3) if layout == "mk4_dot" else (0, 2, 3, 1)


def _numbers(x: ArrayLike, name: str) -> NDArray[Any]:
    array: NDArray[Any] = to_array(x, name)
    if array.dtype == object:
        raise TypeError(f"{name} must be an array of numbers, not of objects.")
    return array


def _plain(x: ArrayLike, layout: str, operand: str, trans: bool | str) -> NDArray[Any]:
    x, letter = _numbers(x, operand), "NTC"[read_trans(trans, f"trans_{operand}")]
    x = from_mk(x.swapaxes(0, 1) if letter != "N" and x.ndim > 2 else x, layout, operand)
    return x.conj() if letter == "C" and x.dtype.kind == "c" else x


def _of_shape(x: NDArray[Any], name: str, shape: tuple[int, ...]) -> NDArray[Any]:
    if x.shape != shape:
        raise ValueError(f"{name} has shape {x.shape}, but the blocked result's is {shape}.")
    return x
