"""Tries a learner's kernel on one tile, with wide margins, before it gets near real matrices.

A kernel that strays would corrupt the process there. Here it only meets NaN, and we can say how.
"""

import ctypes
from functools import partial
from itertools import chain

import numpy as np

from tiers.testing.frames import Frame
from tiers.testing.reference import expect

DEPTH, OTHER_DEPTHS = 16, (1, 7)
LEADING = ("lda", "ldb", "ldc")
LONG, POINTER = ctypes.c_long, ctypes.c_void_p
SIGNATURE = ctypes.CFUNCTYPE(None, LONG, POINTER, LONG, POINTER, LONG, POINTER, LONG)


def probe(address: int, mr: int, nr: int) -> str | None:
    """Say what is wrong with the kernel at `address`, or return None. Easy cases come first."""
    attempt = partial(_try, address, mr, nr)
    if fault := attempt():
        return f"On one tile of depth {DEPTH}, {fault}."
    if fault := attempt(start=1):
        return f"It is right only if c starts at 0: {fault}. A kernel must add to c."
    for depth in OTHER_DEPTHS:
        if fault := attempt(depth):
            return f"It is right at depth {DEPTH}, but at depth {depth} {fault}. Mind the tail."
    for name in LEADING:
        if fault := attempt(padded=name):
            return f"With gaps between the rows of {name[-1]}, {fault}. Rows are {name} apart."
    return None


def _try(
    address: int, mr: int, nr: int, depth: int = DEPTH, start: int = 0, padded: str = ""
) -> str | None:
    random = np.random.default_rng(0)
    a, b = (random.integers(1, 10, x).astype(np.float32) for x in [(mr, depth), (depth, nr)])
    c = np.full((mr, nr), start, np.float32)
    margin = 4 * (max(mr, nr, DEPTH) + 8) ** 2
    frames = [
        Frame(x, "padded" if name == padded else "contiguous", output=x is c, guard=margin)
        for name, x in zip(LEADING, (a, b, c), strict=True)
    ]
    matrices = ((x.array.ctypes.data, x.array.strides[0] // 4) for x in frames)
    SIGNATURE(address)(depth, *chain(*matrices))
    for name, frame in zip(("to a", "to b", "outside c"), frames, strict=True):
        if not frame.intact():
            return f"it wrote {name}"
    result = frames[2].array
    # A variable that was never set holds a huge number with GCC, and all ones with Clang.
    if (result < -1e30).any() or (result.view(np.int32) == -1).any():
        return "its sums are uninitialised. A local variable holds anything until you set it to 0"
    if np.isnan(result).any():
        return "it read outside a or b"
    return expect(a, b, np.float32, c=c).exactly().mismatch(result)
