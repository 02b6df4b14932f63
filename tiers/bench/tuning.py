"""``gemm-tiers tune``: race `packed` against `blas` to find where one overtakes the other."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tiers.bench.cases import Case
from tiers.bench.subjects import subject
from tiers.bench.timing import Effort
from tiers.bench.trials import Trial, run_trials

EFFORT = Effort(rounds=5, block_seconds=0.005, budget_seconds=0.25)
#: For each kind, sizes that rise. The shapes of one size have the same m * n * k.
SIZES = {
    "vector": [[(1, n, n), (n, 1, n)] for n in (192, 500, 1200)],
    "skinny": [[(12, n, n), (n, 12, n)] for n in (56, 200, 800)],
    "general": [[(n, n, n)] for n in (40, 120, 360, 1100)],
}
#: blas must win by this much. Less is within the noise, and blas wakes a second pool of threads.
MARGIN = 1.05


class Race(NamedTuple):
    """A product's m * n * k, and how many times as fast blas was as packed."""

    terms: int
    ratio: float


def race(dtype: str, threads: int) -> dict[str, list[Race]]:
    """Time both tiers on every size of every kind."""
    shapes = [(kind, shape) for kind, sizes in SIZES.items() for size in sizes for shape in size]
    packed, blas = (
        [Trial(tier, Case.of(*shape, dtype=dtype), threads) for _, shape in shapes]
        for tier in map(subject, ("packed", "blas"))
    )
    # One tier's trials follow each other, so a round changes thread pools only once.
    run_trials([*packed, *blas], EFFORT)
    races: dict[str, list[Race]] = {kind: [] for kind in SIZES}
    for (kind, shape), *pair in zip(shapes, packed, blas, strict=True):
        for trial in pair:
            if trial.status != "ok":
                raise ArithmeticError(f"{trial.subject.name} on {trial.case.name}: {trial.note}")
        races[kind].append(Race(math.prod(shape), min(pair[0].rounds) / min(pair[1].rounds)))
    return races


def crossover(races: Sequence[Race]) -> int | None:
    """Return the m * n * k from which it pays best to use blas, or None if it never pays.

    Every choice is scored on all the races, so that one noisy race cannot decide.
    """
    sizes = sorted({race.terms for race in races})

    def gain(start: int) -> float:
        return sum(math.log(race.ratio / MARGIN) for race in races if race.terms >= start)

    best = max(sizes, key=gain)
    if gain(best) <= 0:
        return None
    # The tiers draw level somewhere between this size and the one before.
    return math.isqrt(best * sizes[sizes.index(best) - 1]) if best > sizes[0] else best
