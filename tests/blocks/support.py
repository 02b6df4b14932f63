"""Block-quantized weights of every format, from random codes."""

import numpy as np

from tiers import BlockQuantized
from tiers.core.operands.block_layout import Parts, run_length

# The bits of a code, and what a block has beside its scale.
FORMATS = [(bits, offset) for bits in (4, 8) for offset in (None, "zero_point", "minimum")]
# Times a power of two, each needs a different type: bfloat16, float16 and float32.
SCALE_FACTORS = (1, 1 + 2**-10, 1 + 2**-20)
# Arguments of random_blocks for each decoder, with factors and without, and the other blocks.
RARER = [
    {"bits": 5},
    {"bits": 5, "offset": "minimum"},
    {"bits": 4, "offset": "minimum", "block": 256, "factors": True},
    {"bits": 5, "offset": "minimum", "block": 256, "factors": True},
    {"bits": 6, "block": 256, "factors": True},
    {"table": 1},
    {"table": 1, "block": 256, "factors": True},
    {"table": 2},
    {"bits": 4, "block": 16},
    {"bits": 4, "block": 16, "offset": "zero_point"},
    {"bits": 8, "block": 16},
    {"bits": 8, "block": 16, "offset": "zero_point"},
    {"bits": 8, "block": 256, "offset": "zero_point"},
]


def random_blocks(rng, shape, bits=4, offset=None, block=32, factor=1, factors=False, table=0):
    """Return weights of `shape`, (..., k, n) or (k,). With `factor` 1 they are whole numbers."""
    *batch, k, n = shape if len(shape) > 1 else (*shape, 1)
    size = (*batch, n, -(-k // block))
    codes = rng.integers(0, 1 << bits, (*size, block), np.uint8)
    scale = (rng.choice([-2, -1, 1, 2], size) * factor).astype(np.float32)
    offsets = {offset: rng.integers(0, 1 << bits, size).astype(np.float32)} if offset else {}
    if factors:
        runs = block // run_length(bits, block), 2 if offset == "minimum" else 1
        offsets["factors"] = rng.integers(-3, 4, (*size, *runs), np.int8)
    parts = Parts(bits, codes, scale, table=table, **offsets)
    return BlockQuantized._of_parts(parts, tuple(shape), len(batch))


def already_rounded(rng, m, k):
    """Return an `a` that compute="int8" leaves as it is: each run of 16 reaches 127 steps."""
    codes = rng.integers(-9, 10, (m, k))
    codes[:, ::16] = rng.choice([-127, 127], codes[:, ::16].shape)
    return np.float32(codes * np.repeat(rng.choice([0, 1, 2], (m, k)), 32, axis=1)[:, :k])
