"""Verifies and times calls of the sweep, ours and NumPy's in turns."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tiers.bench.cases import Array
from tiers.bench.sweep.grid import Point
from tiers.bench.timing import Call, Context, Effort, Entrant, at_most, take_turns
from tiers.blas import pool
from tiers.core.errors import UnsupportedError

#: This many calls take their turns together. The threads then change hands seldom, and the
#: rounds of one call lie apart in time.
GROUP = 24
#: A short call is timed more than once in a turn, since the first finds the caches cold.
EFFORT = Effort(block_seconds=3e-4, longest_block_seconds=5e-3)
#: A call that we win by this ratio needs only one round. One that we lose gets twice the rounds.
CLEAR_WIN = 2.0
Matmul = Callable[[Array, Array], Any]


class Outcome(NamedTuple):
    """The best seconds of our call and NumPy's, and how our result was wrong, if it was."""

    point: Point
    ours: float
    numpy: float
    fault: str | None = None

    @property
    def ratio(self) -> float:
        """Our speed over NumPy's."""
        return self.numpy / self.ours

    def with_best_of(self, other: "Outcome") -> "Outcome":
        """Add another race of the same call. Each side keeps its best time, and any fault stays."""
        ours, numpy = min(self.ours, other.ours), min(self.numpy, other.numpy)
        return Outcome(self.point, ours, numpy, self.fault or other.fault)


def run(
    points: Sequence[Point], matmul: Matmul, context: Context, threads: int, rounds: int
) -> list[Outcome]:
    """Race `matmul`, inside ``context()``, on a few calls. Those that it refuses are left out."""
    pool.setting()  # Loads SciPy's BLAS, since a limit covers only the libraries that are loaded.
    outcomes, pairs = [], []
    with at_most(threads), np.errstate(all="ignore"):
        for point in points:
            a, b = point.operands()
            rival = _by_cast if point.against_cast else np.matmul
            ours = Entrant(Call(partial(matmul, a, b)), threads, context, "ours")
            theirs = Entrant(Call(partial(rival, a, b)), threads, side="numpy")
            with suppress(UnsupportedError):
                if fault := _fault(ours.start(EFFORT), theirs.start(EFFORT)):
                    outcomes.append(Outcome(point, np.nan, np.nan, fault))
                else:
                    pairs.append((point, ours, theirs))
        for more, below in ((1, np.inf), (rounds - 1, CLEAR_WIN), (rounds, 1)):
            due = [(x, y) for _, x, y in pairs if y.seconds / x.seconds < below]
            effort = EFFORT._replace(rounds=more, least_rounds=2 * rounds)
            take_turns([x for x, _ in due] + [y for _, y in due], effort)
    return outcomes + [Outcome(point, x.seconds, y.seconds) for point, x, y in pairs]


def _by_cast(a: Array, b: Array) -> Array:
    return np.asarray(a.astype(np.float64) @ b.astype(np.float64)).astype(a.dtype)


def _fault(result: Array, expected: Array) -> str | None:
    if (result.dtype, result.shape) != (expected.dtype, expected.shape):
        return f"it is {result.dtype} {result.shape}, not {expected.dtype} {expected.shape}"
    if count := np.count_nonzero(result != expected):
        return f"{count} of {expected.size} elements differ from NumPy's"
    return None
