"""How block-quantized weights lie in memory. The layout is the same on every CPU.

A line is the elements along the quantized axis: a column of b. It is cut into blocks, and each
element of a block is an unsigned code of 4 or 8 bits, which stands for

    (code - zero_point) * scale        or        code * scale + minimum

A sliver is 16 neighbouring lines, and a record holds one block of each of them. Its codes are in
32-bit words, with the words of the 16 lines side by side, so that a vector of words has a column of
b in each lane. A word holds four bytes, as the integer instructions want them:

    8 bits   byte i is element i
    4 bits   byte i has element i in its low half, and element i + 4 in its high half

The 16 scales follow the words, and then any zero points or minimums. If the zero points are all
whole numbers from 0 to 15, they take two words, with 4 bits for each: the even lines' are in the
first word, from its low end, and the odd lines' in the second.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiers.core.rules import as_dtype

BLOCKS = (32, 64, 128)
SLIVER = 16
CACHE_LINE = 64
SHIFTS = np.arange(0, 32, 4, dtype=np.uint32)[:, None]  # of the zero points in those two words


class Parts(NamedTuple):
    """Blocks in plain arrays. `codes` is (..., lines, blocks, block), and the rest (..., lines,
    blocks). With neither a zero point nor a minimum, the zero point is the middle code.
    """

    bits: int
    codes: NDArray[np.uint8]
    scale: NDArray[np.float32]
    zero_point: NDArray[np.float32] | None = None
    minimum: NDArray[np.float32] | None = None


class Format(NamedTuple):
    """What a record holds: the bits of a code, their number in a block, and three dtypes.

    uint8 stands for zero points of 4 bits.
    """

    bits: int
    block: int
    scale: np.dtype[Any]
    zero_point: np.dtype[Any] | None
    minimum: np.dtype[Any] | None


def check_bits(bits: object) -> None:
    if not isinstance(bits, (int, np.integer)) or bits not in (4, 8):
        raise ValueError(f"bits must be 4 or 8, not {bits!r}.")


def check_block(block: object) -> None:
    if not isinstance(block, (int, np.integer)) or block not in BLOCKS:
        raise ValueError(f"block must be 32, 64 or 128, not {block!r}.")


def to_records(parts: Parts) -> tuple[NDArray[np.uint8], Format]:
    """Return read-only bytes of shape (..., slivers, blocks, bytes of a record)."""
    *batch, lines, blocks, block = parts.codes.shape
    numbers = [None if x is None else _narrowest(x) for x in parts[2:]]
    short = parts.zero_point is not None and bool(np.isin(parts.zero_point, range(16)).all())
    if short:
        numbers[1] = None
    codes = np.ascontiguousarray(parts.codes)
    words: NDArray[Any] = codes.view(np.uint32)
    if parts.bits == 4:
        words = words[..., 0::2] | words[..., 1::2] << 4
    fields = [words, *(x[..., None] for x in numbers if x is not None)]

    sizes = [SLIVER * x.shape[-1] * x.itemsize for x in fields]
    shape = (*batch, -(-lines // SLIVER), blocks, sum(sizes) + 8 * short)
    records = aligned_zeros(shape, np.dtype(np.uint8))
    whole, start = lines // SLIVER, 0
    for x, size in zip(fields, sizes, strict=True):
        target = _by_line(records[..., start : start + size], x.dtype)
        target[..., :whole, :, :, :] = x[..., : whole * SLIVER, :, :].reshape(
            *batch, whole, SLIVER, *x.shape[-2:]
        )
        target[..., whole:, : lines % SLIVER, :, :] = x[..., None, whole * SLIVER :, :, :]
        start += size
    scale, zero_point, minimum = (None if x is None else x.dtype for x in numbers)
    if short and parts.zero_point is not None:
        records[..., start:].view(np.uint32)[...] = _join_zero_points(parts.zero_point)
        zero_point = np.dtype(np.uint8)
    records.flags.writeable = False
    assert scale is not None
    return records, Format(parts.bits, block, scale, zero_point, minimum)


def to_parts(records: NDArray[np.uint8], format: Format, lines: int) -> Parts:
    """The reverse of `to_records`."""
    *batch, slivers, blocks, _ = records.shape
    start = 0

    def take(dtype: np.dtype[Any], count: int) -> NDArray[Any]:
        nonlocal start
        field = records[..., start : (start := start + SLIVER * count * dtype.itemsize)]
        padded = _by_line(field, dtype).copy().reshape(*batch, slivers * SLIVER, blocks, count)
        return padded[..., :lines, :, :]

    words = take(np.dtype(np.uint32), format.block * format.bits // 32)
    if format.bits == 4:
        words = np.stack([words, words >> 4], axis=-1) & 0x0F0F0F0F
    codes = words.view(np.uint8).reshape(*batch, lines, blocks, format.block)

    def take_numbers(dtype: np.dtype[Any]) -> NDArray[np.float32]:
        if dtype == np.uint8:
            return _split_zero_points(records[..., start:].view(np.uint32))[..., :lines, :]
        return take(dtype, 1)[..., 0].astype(np.float32)

    scale, zero_point, minimum = (None if x is None else take_numbers(x) for x in format[2:])
    assert scale is not None
    return Parts(format.bits, codes, scale, zero_point, minimum)


@np.errstate(all="ignore")
def values_of(parts: Parts) -> NDArray[np.float32]:
    """Return the numbers that the codes stand for, in the shape of the codes."""
    values = parts.codes.astype(np.float32)
    if parts.minimum is None:
        values -= 1 << parts.bits - 1 if parts.zero_point is None else parts.zero_point[..., None]
    values *= parts.scale[..., None]
    if parts.minimum is not None:
        values += parts.minimum[..., None]
    return values


def split_bytes(x: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Turn each byte into two 4-bit codes along the last axis, with the low half first."""
    return np.stack([x & 15, x >> 4], axis=-1).reshape(*x.shape[:-1], 2 * x.shape[-1])


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Start on a cache line, so that no vector load straddles two."""
    raw = np.zeros(math.prod(shape) * dtype.itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % CACHE_LINE)


def _by_line(field: NDArray[np.uint8], dtype: np.dtype[Any]) -> NDArray[Any]:
    """View one field of the records as (..., slivers, 16, blocks, its numbers for a line)."""
    numbers = field.view(dtype)
    numbers = numbers.reshape(*numbers.shape[:-1], numbers.shape[-1] // SLIVER, SLIVER)
    return np.moveaxis(numbers, -1, -3)


def _join_zero_points(x: NDArray[np.float32]) -> NDArray[np.uint32]:
    """Turn (..., lines, blocks) into words of shape (..., slivers, blocks, 2)."""
    *batch, lines, blocks = x.shape
    slivers = -(-lines // SLIVER)
    padded = np.zeros((*batch, slivers * SLIVER, blocks), np.uint32)
    padded[..., :lines, :] = x
    pairs = np.moveaxis(padded.reshape(*batch, slivers, 8, 2, blocks), -1, -3)
    words: NDArray[np.uint32] = np.bitwise_or.reduce(pairs << SHIFTS, axis=-2)
    return words


def _split_zero_points(words: NDArray[np.uint32]) -> NDArray[np.float32]:
    """The reverse of `_join_zero_points`, with the lines of whole slivers."""
    *batch, slivers, blocks, _ = words.shape
    pairs = np.moveaxis(words[..., None, :] >> SHIFTS & 15, -3, -1)
    return pairs.reshape(*batch, slivers * SLIVER, blocks).astype(np.float32)


@np.errstate(all="ignore")
def _narrowest(x: NDArray[np.float32]) -> NDArray[Any]:
    """Use 16 bits if they hold every number exactly, so that the kernels have less to read."""
    for dtype in ("bfloat16", "float16"):
        narrow = x.astype(as_dtype(dtype))
        if np.array_equal(narrow.astype(np.float32), x, equal_nan=True):
            return narrow
    return x
