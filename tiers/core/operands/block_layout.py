"""How block-quantized weights lie in memory. The layout is the same on every CPU.

A line is the elements along the quantized axis: a column of b. It is cut into blocks, and each
element of a block is an unsigned code of 4, 5, 6 or 8 bits, which stands for

    (code - zero_point) * scale        or        code * scale + minimum        or    level * scale

where a level is the code's entry in a table. A block is cut into runs of 16 or 32 codes. Each run
may have factors, which are signed bytes that multiply its block's scale and minimum.

A sliver is 16 neighbouring lines, and a record holds one block of each of them. All its fields have
the 16 lines side by side, so that a vector has a column of b in each lane:

    scale,  any zero point or minimum,  and for each run:  words of codes,  any factors

A word has four bytes, as the integer instructions want them, and byte i holds elements i, i + 4,
i + 8 and so on, from its low end. Codes of 5 or 6 bits lie in two planes: the words with their low
four bits, and then one word with the rest.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiers.core.rules import as_dtype

BLOCKS = (16, 32, 64, 128, 256)
SLIVER = 16
CACHE_LINE = 64
# The bits of a code, and how many of them are in each plane.
PLANES = {4: (4,), 5: (4, 1), 6: (4, 2), 8: (8,)}
# The tables, by their numbers in product.h: IQ4's levels, and twice those of a 4-bit float.
LEVELS = {
    1: (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113),
    2: (0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12),
}


class Parts(NamedTuple):
    """Blocks in plain arrays, whose first axes are (..., lines, blocks).

    `codes` then has the axis (block), and `factors` has (runs, 1), or (runs, 2) beside a minimum.
    With no zero point, minimum or table, the zero point is the middle code.
    """

    bits: int
    codes: NDArray[np.uint8]
    scale: NDArray[np.float32]
    zero_point: NDArray[np.float32] | None = None
    minimum: NDArray[np.float32] | None = None
    factors: NDArray[np.int8] | None = None
    table: int = 0


class Format(NamedTuple):
    """What a record holds, and the dtypes of its numbers."""

    bits: int
    block: int
    factors: int  # in each run
    table: int
    scale: np.dtype[Any]
    zero_point: np.dtype[Any] | None
    minimum: np.dtype[Any] | None


def check_block(block: object) -> None:
    if not isinstance(block, (int, np.integer)) or block not in BLOCKS:
        raise ValueError(f"block must be 16, 32, 64, 128 or 256, not {block!r}.")


def run_length(bits: int, block: int) -> int:
    return 16 if bits == 6 or block == 16 else 32


def to_records(parts: Parts) -> tuple[NDArray[np.uint8], Format]:
    """Return read-only bytes of shape (..., slivers, blocks, bytes of a record)."""
    *batch, lines, blocks, block = parts.codes.shape
    scale = _narrowest(parts.scale)
    zero_point, minimum = (None if x is None else _narrowest(x, "int8") for x in parts[3:5])
    offsets = (None if x is None else x.dtype for x in (zero_point, minimum))
    factors = 0 if parts.factors is None else parts.factors.shape[-1]
    format = Format(parts.bits, block, factors, parts.table, scale.dtype, *offsets)

    records = aligned_zeros((*batch, -(-lines // SLIVER), blocks), _record_type(format))
    arrays = {"scale": scale, "zero_point": zero_point, "minimum": minimum}
    arrays |= {"words": join_codes(parts.codes, parts.bits), "factors": parts.factors}
    whole = lines // SLIVER
    for name, field in _fields(records).items():
        x: Any = arrays[name]
        # Both get their lines first, where those are simple to slice.
        x, field = np.moveaxis(x, len(batch), 0), np.moveaxis(field, (len(batch), -1), (0, 1))
        field[:whole] = x[: whole * SLIVER].reshape(field[:whole].shape)
        field[whole:, : lines % SLIVER] = x[whole * SLIVER :]
    records.flags.writeable = False
    return records[..., None].view(np.uint8), format


def to_parts(records: NDArray[np.uint8], format: Format, lines: int) -> Parts:
    """The reverse of `to_records`."""
    *batch, slivers, _, _ = records.shape
    arrays: dict[str, Any] = {}
    for name, x in _fields(records.view(_record_type(format))[..., 0]).items():
        x = np.moveaxis(x, -1, len(batch) + 1).copy()
        x = x.reshape(*batch, slivers * SLIVER, *x.shape[len(batch) + 2 :])
        x = x[(slice(None),) * len(batch) + (slice(lines),)]
        arrays[name] = x if name in ("words", "factors") else x.astype(np.float32)
    codes = split_words(arrays.pop("words"), format.bits)
    return Parts(format.bits, codes, table=format.table, **arrays)


def join_codes(codes: NDArray[np.uint8], bits: int) -> NDArray[np.uint32]:
    """Turn (..., block) into words of shape (..., runs, words of a run)."""
    *others, block = codes.shape
    length = run_length(bits, block)
    quads = np.ascontiguousarray(codes).view(np.uint32)
    quads = quads.reshape(*others, block // length, length // 4)
    words = np.zeros((*quads.shape[:-1], length * bits // 32), np.uint32)
    for quad, word, low, shift, mask in _pieces(bits, length):
        words[..., word] |= (quads[..., quad] >> low & mask) << shift
    return words


def split_words(words: NDArray[np.uint32], bits: int) -> NDArray[np.uint8]:
    """The reverse of `join_codes`."""
    *others, runs, count = words.shape
    length = 32 * count // bits
    quads = np.zeros((*others, runs, length // 4), np.uint32)
    for quad, word, low, shift, mask in _pieces(bits, length):
        quads[..., quad] |= (words[..., word] >> shift & mask) << low
    return quads.view(np.uint8).reshape(*others, runs * length)


@np.errstate(all="ignore")
def values_of(parts: Parts) -> NDArray[np.float32]:
    """Return the numbers that the codes stand for, as (..., lines, blocks * block)."""
    *lines, blocks, block = parts.codes.shape
    length = run_length(parts.bits, block)
    codes = parts.codes.reshape(*lines, blocks, block // length, length)
    factors = np.ones(1, np.int8) if parts.factors is None else parts.factors
    each = np.s_[..., None, None]  # from a block to its elements
    if parts.table:
        values = np.array(LEVELS[parts.table], np.float32)[codes]
    elif parts.zero_point is not None:
        values = codes - parts.zero_point[each]
    else:
        values = codes - np.float32(1 << parts.bits - 1 if parts.minimum is None else 0)
    values *= parts.scale[each] * factors[..., :1]
    if parts.minimum is not None:
        values += parts.minimum[each] * factors[..., -1:]
    return values.reshape(*lines, blocks * block)


def split_bytes(x: NDArray[np.uint8], bits: int, apart: int = 1) -> NDArray[Any]:
    """Cut the bytes along the last axis into codes of `bits` bits, from their low ends.

    Those of one byte end up `apart` places apart: that many bytes give their first codes, then
    their second ones, and so on.
    """
    *others, size = x.shape
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    codes = x.reshape(*others, size // apart, 1, apart) >> shifts
    codes &= (1 << bits) - 1
    return codes.reshape(*others, size * 8 // bits)


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Start on a cache line, so that no vector load straddles two."""
    raw = np.zeros(math.prod(shape) * dtype.itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % CACHE_LINE)


@cache
def _record_type(format: Format) -> np.dtype[Any]:
    length = run_length(format.bits, format.block)
    run: list[Any] = [("words", np.uint32, (length * format.bits // 32, SLIVER))]
    if format.factors:
        run.append(("factors", np.int8, (format.factors, SLIVER)))
    named = zip(Format._fields[4:], format[4:], strict=True)
    numbers: list[Any] = [(name, dtype, (SLIVER,)) for name, dtype in named if dtype is not None]
    return np.dtype([*numbers, ("runs", run, (format.block // length,))])


def _fields(records: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Return a view of each field, by its name."""
    fields = {name: x[name] for x in (records, records["runs"]) for name in x.dtype.names or ()}
    del fields["runs"]
    return fields


def _pieces(bits: int, length: int) -> Iterator[tuple[int, int, int, int, int]]:
    """Say where each plane keeps each quad, or four neighbouring codes, of a run.

    Yield the quad, the word, the plane's lowest bit in a code and in a byte, and its mask.
    """
    for low, width in zip((0, 4), PLANES[bits], strict=False):
        for quad in range(length // 4):
            word, shift = divmod(quad * width, 8)
            yield quad, low * length // 32 + word, low, shift, 0x01010101 * (2**width - 1)


@np.errstate(all="ignore")
def _narrowest(x: NDArray[np.float32], *dtypes: str) -> NDArray[Any]:
    """Use fewer bits if they hold every number exactly, so that the kernels have less to read."""
    for dtype in (*dtypes, "bfloat16", "float16"):
        narrow = x.astype(as_dtype(dtype))
        if np.array_equal(narrow.astype(np.float32), x, equal_nan=True):
            return narrow
    return x
