"""Reading the blocks of other libraries: GGUF's, and those of ONNX Runtime's MatMulNBits."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tiers.core.arrays import to_array
from tiers.core.operands.block_layout import Parts, check_bits, check_block, split_bytes

# A block of GGUF has 32 elements. These are its fields, in the order of its bytes.
GGUF_BLOCKS = {
    "Q4_0": np.dtype([("scale", "f2"), ("codes", "u1", 16)]),
    "Q4_1": np.dtype([("scale", "f2"), ("minimum", "f2"), ("codes", "u1", 16)]),
    "Q8_0": np.dtype([("scale", "f2"), ("codes", "u1", 32)]),
}


def read_gguf(data: Any, kind: object) -> tuple[Parts, tuple[int, ...]]:
    """Return the blocks of a tensor, and its shape. They run along its last axis."""
    if hasattr(data, "tensor_type"):  # A ReaderTensor. Its shape is in the file's byte order.
        name, order, data = _name(data.tensor_type), data.shape.dtype.byteorder, data.data
        if kind is not None and _name(kind) != name:
            raise ValueError(f"the tensor is {name}, but kind is {_name(kind)}. Leave kind out.")
    elif kind is None:
        raise ValueError("cannot read bytes without their kind. Pass it, or a gguf.ReaderTensor.")
    else:
        name, order = _name(kind), _byte_order(data)
    if name not in GGUF_BLOCKS:
        raise ValueError(
            f"cannot read GGUF's kind {name}. The kinds are {', '.join(GGUF_BLOCKS)}. For "
            "another, pass the result of gguf.dequantize to tiers.quantize."
        )
    rows, size = _bytes(data, "data"), GGUF_BLOCKS[name].itemsize
    if rows.shape[-1] % size:
        raise ValueError(
            f"data has rows of {rows.shape[-1]} bytes, but {name} has blocks of {size} bytes. "
            "It is truncated, or of another kind."
        )
    blocks = np.atleast_2d(rows).view(GGUF_BLOCKS[name].newbyteorder(order))
    codes, scale = blocks["codes"], blocks["scale"].astype(np.float32)
    shape = (*rows.shape[:-1], 32 * blocks.shape[-1])
    if name == "Q8_0":  # Its codes are signed.
        return Parts(8, codes ^ 128, scale), shape
    # The low halves of the bytes are the first 16 elements.
    codes = np.concatenate([codes & 15, codes >> 4], axis=-1)
    minimum = blocks["minimum"].astype(np.float32) if name == "Q4_1" else None
    return Parts(4, codes, scale, minimum=minimum), shape


def read_onnx(
    b: ArrayLike, scales: ArrayLike, zero_points: ArrayLike | None, k: int, block: int, bits: int
) -> Parts:
    """Return the blocks of MatMulNBits. Each line is a column of its (k, n) matrix."""
    check_block(block)
    check_bits(bits)
    if isinstance(k, bool) or not isinstance(k, (int, np.integer)) or k < 0:
        raise ValueError(f"k must be a whole number from 0 up, not {k!r}.")
    k, block, bits = int(k), int(block), int(bits)
    data, blocks, size = _bytes(b, "b"), -(-k // block), block * bits // 8
    if data.shape[1:] not in ((blocks, size), (blocks * size,)):
        raise ValueError(
            f"b has shape {data.shape}, but k={k}, block={block} and bits={bits} need the shape "
            f"(n, {blocks}, {size}). One of them is wrong, or b is truncated."
        )
    n = len(data)
    codes = data.reshape(n, blocks, size)
    scale = _floats(_table(scales, "scales", n, blocks), "scales")

    zero_point = None
    if zero_points is not None:
        given = np.asarray(to_array(zero_points, "zero_points"))
        if given.dtype != np.uint8:
            zero_point = _floats(_table(given, "zero_points", n, blocks), "zero_points")
        else:  # They are packed as the codes are, and each line starts on a byte.
            packed = _table(given, "zero_points", n, -(-blocks * bits // 8))
            zero_point = (split_bytes(packed) if bits == 4 else packed)[:, :blocks].astype("f4")
    return Parts(bits, split_bytes(codes) if bits == 4 else codes, scale, zero_point)


def _name(kind: object) -> str:
    return str(getattr(kind, "name", kind)).upper()  # gguf's own kinds are an enum.


def _byte_order(data: object) -> Literal["<", ">"]:
    """Bytes are little-endian, unless they are a view of a mapped file whose header says not."""
    while isinstance(data, np.ndarray) and isinstance(data.base, np.ndarray):
        data = data.base
    # The header is "GGUF" and then the version, a small number in 32 bits.
    return ">" if isinstance(data, np.memmap) and bytes(data.flat[:6]) == b"GGUF\0\0" else "<"


def _bytes(x: ArrayLike | bytes, name: str) -> NDArray[np.uint8]:
    array = np.frombuffer(x, np.uint8) if isinstance(x, bytes) else np.asarray(to_array(x, name))
    if array.dtype != np.uint8:
        raise TypeError(f"{name} must be the bytes of the blocks, as uint8, not {array.dtype}.")
    return np.ascontiguousarray(array)


def _table(x: ArrayLike, name: str, n: int, columns: int) -> NDArray[Any]:
    array = np.asarray(to_array(x, name))
    if array.shape not in ((n, columns), (n * columns,), (n, columns, 1)):
        raise ValueError(
            f"{name} has shape {array.shape}, but b needs ({n}, {columns}) or ({n * columns},). "
            "One of the two is truncated, or they are from different layers."
        )
    return array.reshape(n, columns)


def _floats(x: NDArray[Any], name: str) -> NDArray[np.float32]:
    if x.dtype.kind != "f" and x.dtype.name != "bfloat16":
        packed = ", or packed in uint8" if name == "zero_points" else ""
        raise TypeError(f"{name} must be floats{packed}, not {x.dtype}.")
    return x.astype(np.float32)
