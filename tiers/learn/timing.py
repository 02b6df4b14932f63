"""The lessons' ways to use the clock of `tiers.bench.timing`, and their operands."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tiers.bench.timing import Effort, race
from tiers.testing.frames import aligned

#: A turn lasts 15 ms, or a few calls. One of over half a second is not repeated.
EFFORT = Effort(block_seconds=0.015, longest_block_seconds=0.3, budget_seconds=1, least_rounds=0)


def best_time(function: Callable[..., object], /, *args: Any, **options: Any) -> float:
    """Return the seconds of the fastest of several calls of ``function(*args, **options)``."""
    return race([partial(function, *args, **options)], EFFORT._replace(rounds=1))[0]


def best_times(ways: Mapping[str, Callable[[], object]], rounds: int = 3) -> dict[str, float]:
    """Return `best_time` for each function. They take turns, so a slow spell falls on all alike."""
    # The rounds repeat a slow call, so one turn need not.
    effort = EFFORT._replace(rounds=rounds, least_rounds=rounds - 1, longest_block_seconds=0)
    return dict(zip(ways, race(ways.values(), effort), strict=True))


def gflops(function: Callable[..., object], a: Any, b: Any, /, *args: Any, **options: Any) -> float:
    """Return the rate of ``function(a, b, ...)``, a matrix product, in 10^9 operations a second."""
    operations: int = 2 * int(np.prod(a.shape)) * b.shape[-1]
    return operations / best_time(function, a, b, *args, **options) / 1e9


def operands(
    m: int, n: int | None = None, k: int | None = None, dtype: DTypeLike = "float32"
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return an m x k and a k x n matrix of random numbers in [-1, 1). One size means squares.

    Examples
    --------
    >>> from tiers.learn import operands
    >>> [x.shape for x in operands(2, 3, 4)]
    [(2, 4), (4, 3)]
    """
    n, k = (m if size is None else size for size in (n, k))
    random = np.random.default_rng(0).random
    a, b = (2 * random(shape, np.float32) - 1 for shape in ((m, k), (k, n)))
    # Each starts on a cache line. Left to chance, vector loads may straddle two.
    return aligned(a.astype(dtype, copy=False), 64), aligned(b.astype(dtype, copy=False), 64)
