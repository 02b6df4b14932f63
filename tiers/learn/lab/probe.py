"""Tries a learner's kernel on one tile, with wide margins, before it gets near real matrices.

A kernel that strays would corrupt the process there. Here it only meets NaN, and we can say how.
"""

import ctypes
from collections.abc import Callable

import numpy as np

from tiers.testing.frames import Frame

DEPTHS = (16, 1, 7)
LEADING = ("lda", "ldb", "ldc")
Function = Callable[..., None]
LONG, POINTER = ctypes.c_long, ctypes.c_void_p
SIGNATURE = ctypes.CFUNCTYPE(None, LONG, POINTER, LONG, POINTER, LONG, POINTER, LONG)


def probe(address: int, mr: int, nr: int) -> str | None:
    """Say what is wrong with the kernel at `address`, or return None. Easy cases come first."""
    kernel = SIGNATURE(address)
    if fault := _try(kernel, mr, nr, DEPTHS[0]):
        return f"On one tile of depth {DEPTHS[0]}, {fault}."
    if fault := _try(kernel, mr, nr, DEPTHS[0], start=1):
        return f"It is right only if c starts at 0: {fault}. A kernel must add to c."
    for depth in DEPTHS[1:]:
        if fault := _try(kernel, mr, nr, depth):
            return f"It is right at depth {DEPTHS[0]}, but at depth {depth} {fault}. Mind the tail."
    for name in LEADING:
        if fault := _try(kernel, mr, nr, DEPTHS[0], padded=name):
            return f"With gaps between the rows of {name[-1]}, {fault}. Rows are {name} apart."
    return None


def sums_start_at_zero(address: int, mr: int, nr: int) -> bool:
    """With zeros wherever it could read, only a sum that was never set gives anything else."""
    margin = _margin(mr, nr)
    a, b, c = np.zeros((3, 3 * margin), np.float32)
    at = [x[margin:].ctypes.data for x in (a, b, c)]
    SIGNATURE(address)(DEPTHS[0], at[0], DEPTHS[0], at[1], nr, at[2], nr)
    return not c.any()


def _margin(mr: int, nr: int) -> int:
    return 4 * (max(mr, nr, *DEPTHS) + 8) ** 2


def _try(
    kernel: Function, mr: int, nr: int, depth: int, *, start: int = 0, padded: str = ""
) -> str | None:
    random = np.random.default_rng(0)
    a, b = (random.integers(1, 10, x).astype(np.float32) for x in [(mr, depth), (depth, nr)])
    c, right, margin = np.full((mr, nr), start, np.float32), a @ b + start, _margin(mr, nr)
    frames = [
        Frame(x, "padded" if name == padded else "contiguous", output=x is c, guard=margin)
        for name, x in zip(LEADING, (a, b, c), strict=True)
    ]
    kernel(depth, *(y for x in frames for y in (x.array.ctypes.data, x.array.strides[0] // 4)))
    for name, frame in zip(("to a", "to b", "outside c"), frames, strict=True):
        if not frame.intact():
            return f"it wrote {name}"
    result = frames[2].array
    if np.isnan(result).any():
        return "it read outside a or b"
    if wrong := np.argwhere(result != right).tolist():
        i, j = wrong[0]
        return (
            f"{len(wrong)} of {mr * nr} elements are wrong, "
            f"and c[{i}, {j}] is {result[i, j]:g} and not {right[i, j]:g}"
        )
    return None
