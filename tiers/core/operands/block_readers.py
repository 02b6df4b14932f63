"""Reading the blocks of other libraries: GGUF's, and those of ONNX Runtime's MatMulNBits."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tiers.core.arrays import to_array
from tiers.core.operands.block_layout import Parts, check_block, split_bytes

# A decoder takes the fields of a kind's blocks, with any float16 among them as float32.


def _q4(scale: Any, *others: Any) -> Parts:
    *minimum, codes = others
    return Parts(4, split_bytes(codes, 4, 16), scale, None, *minimum)


def _q5(scale: Any, *others: Any) -> Parts:
    *minimum, high, low = others
    return Parts(5, split_bytes(low, 4, 16) | split_bytes(high, 1) << 4, scale, None, *minimum)


def _q8(scale: Any, signed_codes: Any) -> Parts:
    return Parts(8, signed_codes ^ 128, scale)


def _q4_k(scale: Any, subtracted: Any, packed: Any, codes: Any) -> Parts:
    # The factors have 6 bits. Those of the first four runs are in a byte each, whose two spare
    # bits are the top of those of the last four. The bottoms of these share the other four bytes.
    first, bottoms = packed[..., :8], split_bytes(packed[..., 8:], 4, 4)
    halves = np.stack([first & 63, first >> 6 << 4 | bottoms], axis=-2).view(np.int8)
    factors = [x.reshape(*scale.shape, 8) for x in np.split(halves, 2, axis=-1)]
    return Parts(4, split_bytes(codes, 4, 32), scale, None, -subtracted, np.stack(factors, -1))


def _q5_k(scale: Any, subtracted: Any, packed: Any, high: Any, low: Any) -> Parts:
    parts = _q4_k(scale, subtracted, packed, low)
    return parts._replace(bits=5, codes=parts.codes | split_bytes(high, 1, 32) << 4)


def _q6_k(low: Any, high: Any, factors: Any, scale: Any) -> Parts:
    codes = split_bytes(low, 4, 64) | split_bytes(high, 2, 32) << 4
    return Parts(6, codes, scale, factors=factors[..., None])


def _iq4_nl(scale: Any, codes: Any) -> Parts:
    return _q4(scale, codes)._replace(table=1)


def _iq4_xs(scale: Any, high: Any, low: Any, codes: Any) -> Parts:
    high = high.astype("<u2")[..., None].view(np.uint8)
    factors = (split_bytes(low, 4) | split_bytes(high, 2) << 4).view(np.int8) - 32
    return _iq4_nl(scale, codes)._replace(factors=factors[..., None])


def _mxfp4(exponent: Any, codes: Any) -> Parts:
    # The exponent's bias is 127, and the table's levels are twice too large.
    return _q4(np.ldexp(np.float32(1), exponent - np.int32(128)), codes)._replace(table=2)


# The elements in a block, its decoder, and the types of its fields in the order of its bytes.
GGUF_KINDS: dict[str, tuple[int, Callable[..., Parts], str]] = {
    "Q4_0": (32, _q4, "f2, 16u1"),
    "Q4_1": (32, _q4, "f2, f2, 16u1"),
    "Q5_0": (32, _q5, "f2, 4u1, 16u1"),
    "Q5_1": (32, _q5, "f2, f2, 4u1, 16u1"),
    "Q8_0": (32, _q8, "f2, 32u1"),
    "Q4_K": (256, _q4_k, "f2, f2, 12u1, 128u1"),
    "Q5_K": (256, _q5_k, "f2, f2, 12u1, 32u1, 128u1"),
    "Q6_K": (256, _q6_k, "128u1, 64u1, 16i1, f2"),
    "IQ4_NL": (32, _iq4_nl, "f2, 16u1"),
    "IQ4_XS": (256, _iq4_xs, "f2, u2, 4u1, 128u1"),
    "MXFP4": (32, _mxfp4, "u1, 16u1"),
}


def read_gguf(data: Any, kind: object) -> tuple[Parts, tuple[int, ...]]:
    """Return the blocks of a tensor, and its shape. They run along its last axis."""
    what, declared = "data", None
    if hasattr(data, "tensor_type"):  # A ReaderTensor. Its shape is in the file's byte order.
        name, order = _name(data.tensor_type), data.shape.dtype.byteorder
        what, declared, data = f"the tensor {data.name!r}", int(data.n_bytes), data.data
        if kind is not None and _name(kind) != name:
            raise ValueError(f"{what} is {name}, but kind is {_name(kind)}. Leave kind out.")
    elif kind is None:
        raise ValueError("cannot read bytes without their kind. Pass it, or a gguf.ReaderTensor.")
    else:
        name, order = _name(kind), _byte_order(data)
    if name not in GGUF_KINDS:
        raise ValueError(
            f"cannot read {what}, since its kind {name} is none of {', '.join(GGUF_KINDS)}. "
            "Pass the result of gguf.dequantize to tiers.quantize."
        )
    block, decode, types = GGUF_KINDS[name]
    rows, layout = _bytes(data, what), np.dtype(types).newbyteorder(order)
    if declared not in (None, rows.size):
        raise ValueError(f"{what} has {rows.size} bytes, and not {declared}. It is truncated.")
    if rows.shape[-1] % layout.itemsize:
        raise ValueError(
            f"{what} has rows of {rows.shape[-1]} bytes, but {name} has blocks of "
            f"{layout.itemsize} bytes. It is truncated, or of another kind."
        )
    blocks = np.ascontiguousarray(np.atleast_2d(rows)).view(layout)
    fields = (blocks[field] for field in layout.names or ())
    parts = decode(*(x.astype(np.float32) if x.dtype.kind == "f" else x for x in fields))
    return parts, (*rows.shape[:-1], block * blocks.shape[-1])


def read_onnx(
    b: ArrayLike, scales: ArrayLike, zero_points: ArrayLike | None, k: int, block: int, bits: int
) -> Parts:
    """Return the blocks of MatMulNBits. Each line is a column of its (k, n) matrix."""
    check_block(block)
    if not isinstance(bits, (int, np.integer)) or bits not in (4, 8):
        raise ValueError(f"bits must be 4 or 8, not {bits!r}.")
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
            zero_point = split_bytes(packed, bits)[:, :blocks].astype("f4")
    return Parts(bits, split_bytes(codes, bits), scale, zero_point)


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
    return np.atleast_1d(array)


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
