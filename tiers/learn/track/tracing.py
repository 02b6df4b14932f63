"""Finds the wrong address behind a wrong product, by following single elements through it.

If A is all zeros but for a 1 at [i, p], then row i of C must be row p of B, and the rest of C must
be zero. When each element of B holds its own index, C shows which elements were really read.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tiers.grading.hand_in import HandIn
from tiers.testing.frames import Frame

Matrix = NDArray[np.float32]
Multiply = Callable[..., Matrix]
UNTOUCHED = -7.0


def trace(hand_in: HandIn, m: int, n: int, k: int) -> str | None:
    """Say which address is wrong, if one is. It runs the code, so call it in `run_isolated`."""
    function, untouched = hand_in.load(checking=True), np.full((m, n), UNTOUCHED, np.float32)

    def multiply(a: Matrix, b: Matrix, around: tuple[float, float] = (0, 0)) -> Matrix:
        # The margins are so wide that a wrong address near a matrix is no crash.
        a, b, c = (
            Frame(x, "contiguous", sentinel=value, guard=x.size + 256 * max(x.shape)).array
            for x, value in zip((a, b, untouched), (*around, 0), strict=True)
        )
        function(a, b, c)
        return np.asarray(c)

    zeros, ones = np.zeros((m, k), np.float32), np.ones((k, n), np.float32)
    c = multiply(zeros, ones)
    if where := _first(c == UNTOUCHED):
        return f"c{where} is never set. Clear all of C, and check the offset into it."
    if c.any():
        return None  # The sums start from rubbish, which would hide all else.
    for name, around in {"A": (np.nan, 0), "B": (0, np.nan)}.items():
        if np.isnan(multiply(zeros, ones, around)).any():
            return (
                f"It reads outside {name}. Is the last block cut short with min? Then check the "
                f"offset into {name}, and its leading dimension."
            )
    # The easiest come first: the first tile's first steps, a later tile, and then later blocks.
    places = [(0, 0), (0, 1), (1, 0), (m - 1, 0), (0, k - 1), (m - 1, k - 1)]
    found = (_follow(multiply, m, n, k, i, p) for i, p in places if i < m and p < k)
    return next(filter(None, found), None)


def _follow(multiply: Multiply, m: int, n: int, k: int, i: int, p: int) -> str | None:
    a, b = np.zeros((m, k), np.float32), np.arange(1, k * n + 1, dtype=np.float32).reshape(k, n)
    a[i, p] = 1
    c, uses = multiply(a, b), multiply(a, np.ones_like(b))
    if np.array_equal(c, a @ b):
        return None
    element, row = f"a[{i}, {p}]", np.arange(m)[:, None] == i
    if where := _first((abs(uses) > 0) & ~row):  # NaN is only memory that was never set.
        return (
            f"{element} belongs in row {i} of C, but it reaches c{where}. Check the row and the "
            "leading dimension of the pieces of A and C."
        )
    if where := _first(uses > 1):
        return (
            f"{element} is added to c{where} {uses[tuple(where)]:g} times, and not once. Do the "
            "pieces of A and C move on with each block, and with each tile?"
        )
    where = _first(c != a @ b)
    wanted, value = f"{element} * b[{p}, {where[1]}]", c[tuple(where)]
    if value == 0:
        a[i] = np.arange(k) == k - 1
        if p < k - 1 and multiply(a, b)[tuple(where)] == b[-1, where[1]]:
            return (
                f"c{where} lacks its term {wanted}, but has its last one. Does a later block of k "
                "overwrite the sums? The kernel must add to C."
            )
        return (
            f"c{where} lacks its term {wanted}. Check the bounds of the loops, and the offset and "
            "leading dimension of each piece."
        )
    read = f"b{_first(b == value)}" if value in b else "memory that was never set"
    return (
        f"c{where} needs {wanted}, but there {element} is multiplied by {read}. Check each index "
        "into B, its leading dimension, and any buffer that it is packed into."
    )


def _first(mask: NDArray[np.bool]) -> list[int]:
    return [int(index) for index in np.argwhere(mask)[:1].ravel()]
