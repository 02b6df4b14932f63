"""8-bit operands: integers that stand for ``scale * (data - zero_point)``."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tiers.core.arrays import to_array
from tiers.core.operands.block_quantized import BlockQuantized, quantize_blocks
from tiers.core.operands.operators import MatmulOperators
from tiers.core.operands.pickles import check_pickle_version, reporting_damage
from tiers.core.operands.rounding import NOT_FINITE, round_rows
from tiers.core.rules import as_dtype

Axis = int | tuple[int, ...] | None

PICKLE_VERSION = 1
LARGEST = float(np.finfo(np.float32).max)
INT8, UINT8, INT32, FLOAT32 = map(np.dtype, ("int8", "uint8", "int32", "float32"))
ZERO = np.broadcast_to(np.int32(0), ())  # It is read-only, so all products may share it.


class Quantization(NamedTuple):
    """A `Quantized` without its data."""

    scale: NDArray[np.float32]
    zero_point: NDArray[np.int32]


class Quantized(MatmulOperators):
    """Integers that stand for ``scale * (data - zero_point)``. ``x @ q`` is ``gemm(x, q)``.

    Parameters
    ----------
    data : array of int8 or uint8
        Products hold int32. The array is not copied.
    scale : float or array
        Positive, and kept as float32. An array has `data`'s rank and broadcasts to it.
    zero_point : int or array
        The value of `data` that stands for 0. An array is shaped as `scale` may be.

    Examples
    --------
    >>> import numpy as np, tiers
    >>> tiers.Quantized(np.uint8([[0, 10, 255]]), 0.5, zero_point=10).dequantize()
    array([[ -5. ,   0. , 122.5]], dtype=float32)
    """

    __module__ = "tiers"
    __slots__ = ("_data", "_scale", "_zero_point")

    def __init__(self, data: ArrayLike, scale: ArrayLike, zero_point: ArrayLike = 0) -> None:
        self._data = _real_array(data, "data")
        dtype = _integer_dtype(self._data.dtype.newbyteorder("="), (INT8, UINT8, INT32))
        self._scale, self._zero_point = _parameters(scale, zero_point, self._data.shape, dtype)

    @classmethod
    def _unchecked(
        cls, data: NDArray[Any], scale: NDArray[np.float32], zero: NDArray[np.int32] = ZERO
    ) -> Quantized:
        """Skip the checks. The scale of a product, for one, may have rounded to 0."""
        self = cls.__new__(cls)
        self._data, self._scale, self._zero_point = data, scale, zero
        return self

    @property
    def data(self) -> NDArray[Any]:
        """The integers."""
        return self._data

    @property
    def scale(self) -> NDArray[np.float32]:
        """The size of one step: a float32 array, 0-d or of `data`'s rank."""
        return self._scale

    @property
    def zero_point(self) -> NDArray[np.int32]:
        """The integer that stands for 0: an int32 array, 0-d or of `data`'s rank."""
        return self._zero_point

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `data`."""
        return self._data.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of `data`."""
        return self._data.dtype

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        return self._data.nbytes + self._scale.nbytes + self._zero_point.nbytes

    @property
    def T(self) -> Quantized:
        """A view with the axes reversed, as `numpy.ndarray.T` is."""
        return Quantized._unchecked(self._data.T, self._scale.T, self._zero_point.T)

    def dequantize(self) -> NDArray[np.float32]:
        """Return the numbers that this stands for, as float32."""
        with np.errstate(all="ignore"):
            return np.asarray(self._values(), FLOAT32)

    def requantize(self, scale: ArrayLike, zero_point: ArrayLike, dtype: DTypeLike) -> Quantized:
        """Return the same numbers on another grid: rounded half to even, shifted, saturated."""
        dtype = _integer_dtype(as_dtype(dtype), (INT8, UINT8, INT32))
        step, zero = _parameters(scale, zero_point, self.shape, dtype)
        limits = np.iinfo(dtype)
        data = np.clip(np.rint(self._values() / step) + zero, limits.min, limits.max)
        return Quantized(data.astype(dtype), step, zero)

    def _values(self) -> NDArray[np.float64]:
        return (self._data.astype(np.float64) - self._zero_point) * self._scale

    def __getstate__(self) -> dict[str, Any]:
        parts = {"data": self._data, "scale": self._scale, "zero_point": self._zero_point}
        return {"version": PICKLE_VERSION, **parts}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_pickle_version("Quantized", state.get("version", 1), PICKLE_VERSION)
        with reporting_damage("Quantized"):
            data = _real_array(state["data"], "data")
            scale = _parameter(state["scale"], "scale", data.shape)
            # The scale of a product is two scales multiplied, which may round to 0 or overflow.
            rounded = np.isin(scale, (0, np.inf)) & (data.dtype == INT32)
            Quantized.__init__(self, data, np.where(rounded, 1, scale), state["zero_point"])
        self._scale = scale.astype(FLOAT32)
        self._scale.flags.writeable = False

    def __repr__(self) -> str:
        scale, zero = (x if x.ndim == 0 else f"<{x.shape}>" for x in (self.scale, self.zero_point))
        return f"Quantized({self.dtype} {self.shape}, scale={scale!s}, zero_point={zero})"


@overload
def quantize(
    x: ArrayLike, dtype: Literal["int8", "uint8"], *, axis: Axis = None, block: None = None
) -> Quantized: ...
@overload
def quantize(x: ArrayLike, dtype: DTypeLike, *, axis: int, block: int) -> BlockQuantized: ...
@overload
def quantize(
    x: ArrayLike, dtype: DTypeLike, *, axis: Axis = None, block: int | None = None
) -> Any: ...
def quantize(
    x: ArrayLike, dtype: DTypeLike, *, axis: Axis = None, block: int | None = None
) -> Quantized | BlockQuantized:
    """Round `x` to 8 or 4 bits.

    Parameters
    ----------
    x : array_like
        Finite real numbers.
    dtype : {"int8", "uint8", "int4"}
        int8 is symmetric, within ±127. uint8 is asymmetric, and its range includes 0.
    axis : int or tuple of int, optional
        The axes that share a scale, as in ``np.max(x, axis, keepdims=True)``. For `gemm` they
        must include k: ``axis=-1`` gives `a` a scale a row, and ``axis=-2`` gives `b` one a column.
    block : {16, 32, 64, 128, 256}, optional
        Give each `block` elements along the one `axis` their own scale. int4 always has blocks,
        by default of 32, and uint8 never.

    Returns
    -------
    Quantized or BlockQuantized
        The second if there are blocks.

    Examples
    --------
    >>> import tiers
    >>> tiers.quantize([[-1.0, 0.25, 0.0]], "int8").data
    array([[-127,   32,    0]], dtype=int8)
    >>> tiers.quantize([-2.0, 0.25, 1.0], "int4", axis=0).dequantize().round(1)
    array([-2. ,  0.2,  1. ], dtype=float32)
    """
    # NumPy knows the name int4 only once ml_dtypes is imported.
    if (dtype if isinstance(dtype, str) else np.dtype(dtype).name) == "int4":
        return quantize_blocks(_real_array(x, "x"), 4, axis, 32 if block is None else block)
    dtype = _integer_dtype(as_dtype(dtype), (INT8, UINT8))
    values = _real_array(x, "x")
    if block is not None:
        if dtype != INT8:
            raise TypeError(f"blocks hold int8 or int4, not {dtype}. Leave block out for {dtype}.")
        return quantize_blocks(values, 8, axis, block)

    # Activations are quantized for every product, so their usual form has compiled code.
    each_row = type(axis) is int and values.ndim > 0 and axis in (-1, values.ndim - 1)
    usual = values.dtype == FLOAT32 and values.flags.c_contiguous and values.flags.aligned
    if usual and (each_row or axis is None) and (q := round_rows(values, dtype == INT8, each_row)):
        return Quantized._unchecked(*q)
    return _quantize_along(values, dtype, axis)


def _quantize_along(values: NDArray[Any], dtype: np.dtype[Any], axis: Axis) -> Quantized:
    values = values.astype(np.float32 if values.dtype == FLOAT32 else np.float64, copy=False)
    # Allocated first, so that a huge broadcast array is refused before it is scanned.
    data = np.empty_like(values)
    low = values.min(axis, keepdims=True, initial=0).astype(np.float64)
    high = values.max(axis, keepdims=True, initial=0).astype(np.float64)
    reach = np.maximum(high, -low)
    if not (reach <= LARGEST).all():
        raise ValueError(NOT_FINITE)

    step = reach / 127 if dtype == INT8 else (high - low) / 255
    if np.any(at_risk := reach + step > LARGEST):
        # The nearest point of the grid might lie beyond float32. So put one on the number that
        # reaches furthest, or just inside it however the step rounds.
        steps = np.floor(reach / np.where(at_risk, step, 1) + 1e-9).clip(1)
        step = np.where(at_risk, reach / steps * (1 - 2**-23), step)
    scale = np.where(step == 0, 1, np.maximum(step, np.finfo(FLOAT32).tiny)).astype(FLOAT32)
    zero_point = np.zeros_like(scale) if dtype == INT8 else np.rint(-low / scale).astype(FLOAT32)
    np.rint(np.divide(values, scale, out=data), out=data)
    data += zero_point
    data.clip(*((-127, 127) if dtype == INT8 else (0, 255)), out=data)
    return Quantized(data.astype(dtype), scale, zero_point)


def _real_array(x: ArrayLike, name: str) -> NDArray[Any]:
    array = np.asarray(to_array(x, name))
    if array.dtype.kind not in "iuf" and array.dtype.name != "bfloat16":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}.")
    return array


def _integer_dtype(dtype: np.dtype[Any], allowed: tuple[np.dtype[Any], ...]) -> np.dtype[Any]:
    if dtype not in allowed:
        raise TypeError(
            f"quantized data is {' or '.join(map(str, allowed))}, not {dtype}. "
            "tiers.quantize(x, 'int8') makes it from floats."
        )
    return dtype


def _parameters(
    scale: ArrayLike, zero_point: ArrayLike, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> Quantization:
    with np.errstate(over="ignore"):
        step = _parameter(scale, "scale", shape).astype(FLOAT32)
    if not ((step > 0) & (step < np.inf)).all():
        raise ValueError(f"scale must be positive and finite in float32, but is {scale!s:.60}.")
    zero, limits = _parameter(zero_point, "zero_point", shape), np.iinfo(dtype)
    if not ((limits.min <= zero) & (zero <= limits.max) & (zero == np.rint(zero))).all():
        raise ValueError(
            f"zero_point must be a whole number from {limits.min} to {limits.max} for {dtype} "
            f"data, but is {zero_point!s:.60}."
        )
    parameters = Quantization(step, zero.astype(INT32))
    for array in parameters:
        array.flags.writeable = False
    return parameters


def _parameter(x: ArrayLike, name: str, shape: tuple[int, ...]) -> NDArray[np.float64]:
    array = _real_array(x, name)
    # NumPy would broadcast (n,) over the columns, which on a square may not be what was meant.
    if array.ndim and (
        array.ndim != len(shape)
        or any(size not in (1, full) for size, full in zip(array.shape, shape, strict=True))
    ):
        raise ValueError(
            f"{name} has shape {array.shape}, but must be a scalar or have the rank of data "
            f"{shape} and broadcast to it. On a matrix, use {name}[None, :] for one value a "
            f"column and {name}[:, None] for one a row."
        )
    return array.astype(np.float64)
