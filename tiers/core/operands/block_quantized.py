"""Weights of 4 to 8 bits, with a scale for each block of them along k."""

from __future__ import annotations

import math
from operator import index
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, NDArray

from tiers.core.operands.block_layout import (
    LEVELS,
    PLANES,
    SLIVER,
    Format,
    Parts,
    check_block,
    join_codes,
    run_length,
    split_bytes,
    split_words,
    to_parts,
    to_records,
    values_of,
)
from tiers.core.operands.block_readers import read_gguf, read_onnx
from tiers.core.operands.operators import MatmulOperators
from tiers.core.operands.pickles import check_pickle_version, reporting_damage
from tiers.core.operands.rounding import round_blocks

PICKLE_VERSION = 2


class BlockQuantized(MatmulOperators):
    """Integers of 4 to 8 bits, with a scale for each block of them along one axis.

    `quantize`, `from_gguf` and `from_onnx` make one. It is the `b` of `gemm`, with its blocks along
    k, and ``x @ w`` is ``gemm(x, w)``. It is immutable, so threads may share it.

    Examples
    --------
    >>> import numpy as np, tiers
    >>> w = tiers.quantize(np.full((64, 3), 3.5), "int4", axis=0, block=32)
    >>> w
    BlockQuantized(int4 (64, 3), axis=0, block=32)
    >>> np.ones(64, "float32") @ w
    array([224., 224., 224.], dtype=float32)
    """

    __module__ = "tiers"
    __slots__ = ("_axis", "_format", "_records", "_shape")
    _axis: int
    _format: Format
    _records: NDArray[np.uint8]  # see block_layout.py
    _shape: tuple[int, ...]

    def __init__(self, *args: object, **options: object) -> None:
        raise TypeError("a BlockQuantized is made by tiers.quantize, from_gguf or from_onnx.")

    @classmethod
    def _of_parts(cls, parts: Parts, shape: tuple[int, ...], axis: int) -> BlockQuantized:
        self = cls.__new__(cls)
        self._shape, self._axis = shape, axis
        self._records, self._format = to_records(parts)
        return self

    @classmethod
    def from_gguf(cls, data: Any, kind: object = None) -> BlockQuantized:
        """Read a tensor of a GGUF file, as the matrix that ``gguf.dequantize`` gives.

        Its blocks run along its last axis, so a layer is ``x @ w.T``.

        Parameters
        ----------
        data : gguf.ReaderTensor or array of uint8
            One of the `tensors` of a ``gguf.GGUFReader``, which knows its kind and byte order. Or
            a row of bytes for each row, little-endian, as ``gguf.quantize`` returns them.
        kind : str or gguf.GGMLQuantizationType, optional
            The kind of those bytes: Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4_K, Q5_K, Q6_K, IQ4_NL,
            IQ4_XS or MXFP4.
        """
        parts, shape = read_gguf(data, kind)
        return cls._of_parts(parts, shape, len(shape) - 1)

    @classmethod
    def from_onnx(
        cls,
        b: ArrayLike,
        scales: ArrayLike,
        zero_points: ArrayLike | None = None,
        *,
        k: int,
        block: int,
        bits: int = 4,
    ) -> BlockQuantized:
        """Read the weights of ONNX Runtime's MatMulNBits, as the (k, n) matrix that it multiplies.

        Parameters
        ----------
        b, scales, zero_points : array
            The node's inputs of those names. Zero points are floats, or are packed in uint8.
        k, block, bits : int
            Its attributes `K`, `block_size` (16 to 256) and `bits` (4 or 8).
        """
        parts = read_onnx(b, scales, zero_points, k, block, bits)
        return cls._of_parts(parts, (int(k), len(parts.codes)), 0)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the array that it stands for."""
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The int4 of `ml_dtypes`, or int8 for codes of 5 to 8 bits."""
        from ml_dtypes import int4

        return np.dtype(int4 if self._format.bits == 4 else np.int8)

    @property
    def axis(self) -> int:
        """The axis along which its blocks run, counted from 0."""
        return self._axis

    @property
    def block(self) -> int:
        """The number of elements that share a scale."""
        return self._format.block

    @property
    def nbytes(self) -> int:
        """The memory that it holds, with its scales."""
        return self._records.nbytes

    @property
    def T(self) -> BlockQuantized:
        """The axes reversed, as in `numpy.ndarray.T`. A matrix is not copied."""
        rank = len(self._shape)
        if rank <= 2:
            return self._swap_last_axes()
        order = range(rank - 2, -1, -1)  # of the axes that the blocks do not run along
        turned: list[Any] = [
            x.transpose(*order, *range(rank - 1, x.ndim)) if isinstance(x, np.ndarray) else x
            for x in self._parts()
        ]
        return self._of_parts(Parts(*turned), self._shape[::-1], rank - 1 - self._axis)

    def dequantize(self) -> NDArray[np.float32]:
        """Return the numbers that this stands for, as float32."""
        return np.moveaxis(self._lines().reshape(self._lines_shape()), -1, self._axis)

    def _swap_last_axes(self) -> BlockQuantized:
        """Transpose each matrix, without a copy. The blocks must run along one of their axes."""
        shape, view = self._shape, BlockQuantized.__new__(BlockQuantized)
        view._records, view._format = self._records, self._format
        view._shape = shape[:-2] + shape[:-3:-1]
        view._axis = max(2 * len(shape) - 3 - self._axis, 0)
        return view

    def _lines_shape(self) -> tuple[int, ...]:
        """Return the shape, with the axis of the blocks last."""
        shape, axis = self._shape, self._axis
        return (*shape[:axis], *shape[axis + 1 :], shape[axis])

    def _parts(self) -> Parts:
        return to_parts(self._records, self._format, (1, *self._lines_shape())[-2])

    def _lines(self) -> NDArray[np.float32]:
        """Return the numbers as (..., lines, k). A vector is one line."""
        return values_of(self._parts())[..., : self._shape[self._axis]]

    def _take_lines(self, indices: NDArray[np.intp]) -> NDArray[np.float32]:
        """Return ``self._lines()[indices]`` for a matrix, from only the slivers that hold them."""
        slivers, place = np.unique(indices // SLIVER, return_inverse=True)
        lines = values_of(to_parts(self._records[slivers], self._format, SLIVER * len(slivers)))
        return lines[SLIVER * place + indices % SLIVER, : self._shape[self._axis]]

    def __getstate__(self) -> dict[str, Any]:
        parts = self._parts()
        own = {"version": PICKLE_VERSION, "shape": self._shape, "axis": self._axis}
        return own | parts._asdict() | {"codes": join_codes(parts.codes, parts.bits)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_pickle_version("BlockQuantized", state.get("version", 1), PICKLE_VERSION)
        with reporting_damage("BlockQuantized"):
            self._shape = tuple(map(index, state["shape"]))
            self._axis = normalize_axis_index(state["axis"], len(self._shape))
            parts = _unpickled(state)
            self._check_fit(parts)
        self._records, self._format = to_records(parts)

    def _check_fit(self, parts: Parts) -> None:
        """Check that `parts` has the codes and the numbers of every block of our shape."""
        *lines, k = self._lines_shape()
        block = parts.codes.shape[-1]
        check_block(block)
        blocks = (*(lines or [1]), -(-k // block))
        if k < 0 or parts.codes.shape[:-1] != blocks:
            raise ValueError(
                f"its codes have the shape {parts.codes.shape}, which does not fit the shape "
                f"{self._shape} with blocks along axis {self._axis}."
            )
        if (parts.zero_point is not None) + (parts.minimum is not None) + (parts.table != 0) > 1:
            raise ValueError("it has more than one of a zero_point, a minimum and a table.")
        if parts.table and (index(parts.table) not in LEVELS or parts.bits != 4 or block == 16):
            raise ValueError(f"there is no table {parts.table} for its codes.")
        factors = (*blocks, block // run_length(parts.bits, block), 1 + (parts.minimum is not None))
        for name in ("scale", "zero_point", "minimum", "factors"):
            x: Any = getattr(parts, name)
            dtype, shape = (np.int8, factors) if name == "factors" else (np.float32, blocks)
            if x is not None or name == "scale":
                _check_array(x, name, dtype)
                if x.shape != shape:
                    raise ValueError(f"its {name} has the shape {x.shape}, and not {shape}.")

    def __repr__(self) -> str:
        bits = self._format.bits
        return f"BlockQuantized(int{bits} {self._shape}, axis={self._axis}, block={self.block})"


def _unpickled(state: dict[str, Any]) -> Parts:
    """Format 2 has the codes in words. Format 1 has them in order, and lacks factors and tables."""
    bits, codes = index(state["bits"]), state["codes"]
    if bits not in PLANES:
        raise ValueError(f"bits must be 4, 5, 6 or 8, not {bits}.")
    if state.get("version", 1) == 1 and bits in (4, 8):
        _check_array(codes, "codes", np.uint8)
        state = state | {"factors": None, "table": 0, "codes": split_bytes(codes, bits)}
    else:
        _check_array(codes, "codes", np.uint32)
        if codes.shape[-1] not in (bits, bits / 2):
            raise ValueError(f"its codes have {codes.shape[-1]} words a run, and {bits} bits.")
        state = state | {"codes": split_words(codes, bits)}
    return Parts(*(state[name] for name in Parts._fields))


def _check_array(x: object, name: str, dtype: type) -> None:
    if type(x) is not np.ndarray or x.dtype.type is not dtype or x.ndim < 2:
        raise TypeError(f"its {name} must be an array of {np.dtype(dtype)} with two axes or more.")


def quantize_blocks(x: NDArray[Any], bits: int, axis: object, block: int) -> BlockQuantized:
    """Do the work of `quantize` when it is given a `block`."""
    check_block(block)
    if isinstance(axis, bool) or not isinstance(axis, (int, np.integer)):
        raise ValueError(
            f"blocks run along one axis, the one that is summed, but axis is {axis!r}. "
            "Pass axis=0 for weights of shape (k, n), or axis=-1 for (n, k)."
        )
    along = normalize_axis_index(int(axis), x.ndim)
    lines = np.atleast_2d(np.moveaxis(x, along, -1))
    *others, k = lines.shape
    # The middle code stands for 0, and pads the last block.
    codes = np.full((*others, -(-k // block), block), 1 << bits - 1, np.uint8)
    scale = np.empty(codes.shape[:-1], np.float32)
    # A piece at a time, so that x is never converted whole, and is transposed within the cache.
    step = 8 * math.ceil(2**12 / max(k, 1))
    for item in np.ndindex(*others[:-1]):
        for start in range(0, others[-1], step):
            piece = (*item, slice(start, start + step))
            with np.errstate(over="ignore"):
                values = np.ascontiguousarray(lines[piece].astype(np.float32))
            round_blocks(values, bits, codes[piece], scale[piece])
    return BlockQuantized._of_parts(Parts(bits, codes, scale), x.shape, along)
