"""The problems: their operands, right results, cases and budgets."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Array = NDArray[Any]


class Problem(NamedTuple):
    """A C function that takes sizes as `long`, then row-major operands, and then sets c."""

    function: str
    sizes: str
    #: Draws the operands, given a generator, whether to make them hard, and the sizes.
    operands: Callable[..., list[Array]]
    #: Gives the chosen rows of the right c.
    rows: Callable[..., Array]
    #: What the hard operands are.
    hard: str
    #: The sizes that are checked, from the simplest, and those that are timed.
    cases: tuple[tuple[int, ...], ...]
    timed: tuple[int, ...]
    #: The operations at the timed sizes, and the least share of the FMA peak at which to do them.
    operations: int
    budget: float
    tolerance: float = 0

    def describe(self, sizes: tuple[int, ...]) -> str:
        return ", ".join(f"{name} = {size}" for name, size in zip(self.sizes, sizes, strict=True))


def _series(random: Generator, hard: bool, m: int, k: int) -> list[Array]:
    x = random.random((m, k), np.float32) + np.linspace(0, 1, k, dtype=np.float32)
    return [(x + 100) * np.float32(10 ** random.uniform(-6, 6, (m, 1))) if hard else x]


def _correlations(rows: Array, x: Array) -> Array:
    z = x - x.mean(axis=1, keepdims=True, dtype=np.float64)
    z /= np.linalg.norm(z, axis=1, keepdims=True)
    return np.asarray(z[rows] @ z.T, np.float32)


def _distances(random: Generator, hard: bool, m: int, n: int, k: int) -> list[Array]:
    a, b = (1 + random.random(shape, np.float32) for shape in ((m, k), (k, n)))
    return [np.where(x > 1.2, np.inf, x - 2) for x in (a, b)] if hard else [a, b]


def _shortest(rows: Array, a: Array, b: Array) -> Array:
    return np.array([(row[:, None] + b).min(axis=0) for row in a[rows]])


def _bytes(random: Generator, hard: bool, m: int, n: int, k: int) -> list[Array]:
    a, b = (random.integers(-128, 128, shape, np.int8) for shape in ((m, k), (k, n)))
    if hard:  # Each row of a and column of b keeps near one end, so that no terms cancel.
        a = a & 3 | np.where(a[:, :1] < 0, -128, 124).astype(np.int8)
        b = b & 3 | np.where(b[:1] < 0, -128, 124).astype(np.int8)
    return [a, b]


def _whole_product(rows: Array, a: Array, b: Array) -> Array:
    return np.asarray(a[rows].astype(np.float64) @ b.astype(np.float64), np.int32)


# After the small ones, each size in turn is longer than any block that an answer would choose.
SHAPES = ((1, 1, 1), (2, 3, 5), (96, 96, 96), (67, 101, 131), (2503, 5, 7), (5, 4507, 7))
PROBLEMS = {
    "correlation": Problem(
        "correlate",
        "mk",
        _series,
        _correlations,
        hard="rows whose mean is far larger than their spread, on many scales",
        cases=((1, 3), (3, 5), (96, 96), (101, 131), (1103, 7), (5, 4507)),
        timed=(1501, 1003),
        operations=1501 * 1502 * 1003,
        budget=0.5,
        tolerance=1e-4,
    ),
    "min-plus": Problem(
        "min_plus",
        "mnk",
        _distances,
        _shortest,
        hard="lengths that are infinite or negative",
        cases=(*SHAPES, (5, 7, 4507)),
        timed=(701, 703, 705),
        operations=2 * 701 * 703 * 705,
        budget=0.25,
    ),
    "int8": Problem(
        "multiply",
        "mnk",
        _bytes,
        _whole_product,
        hard="numbers near -128 and 127",
        cases=(*SHAPES, (5, 7, 100_000)),
        timed=(901, 903, 1505),
        operations=2 * 901 * 903 * 1505,
        budget=0.5,
    ),
}
