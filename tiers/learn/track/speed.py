"""Times a file beside BLAS, until it is clear whether it reaches its stage's goal."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median
from typing import NamedTuple, Self

from tiers.bench import Record, run
from tiers.bench.cases import Case
from tiers.bench.timing import Effort
from tiers.grading.hand_in import HandIn
from tiers.grading.timing import Timer
from tiers.learn.track.stages import Stage

EFFORT, MOST_TIMINGS = Effort(rounds=5, budget_seconds=10), 4
#: On an idle machine, BLAS's threads run for at least this share of a call.
IDLE = 0.8
#: The true median lies between the ends of this many rounds, 15 times in 16.
ENOUGH = 5
#: On an idle machine, the ends of the range are closer than this factor.
NARROW = 1.15


class Speed(NamedTuple):
    """A rate, and its share of the rate of BLAS in the same run."""

    gflops: float
    share: float


def percent(share: float) -> str:
    """Round a share down, so that one just short of a goal never looks equal to it."""
    tenths = int(1000 * share)
    return f"{tenths / 10 if tenths < 100 else tenths // 10:g}%"


class Estimate(NamedTuple):
    """The median speed, and the range that holds the true share."""

    speed: Speed
    low: float
    high: float
    threads: int

    @classmethod
    def of(cls, records: Sequence[Record]) -> Self:
        """Compare each round of the file with that of BLAS beside it. Their records alternate."""
        rates, shares = [], []
        for own, blas in zip(records[::2], records[1::2], strict=True):
            rates += [own.flops / seconds / 1e9 for seconds in own.rounds]
            work = own.flops / blas.flops
            shares += [work * y / x for x, y in zip(own.rounds, blas.rounds, strict=False)]
        shares.sort()
        # Each three more rounds let us drop an outlier at either end, and be as sure.
        outliers, margin = max(len(shares) - ENOUGH, 0) // 3, 1.5 if len(shares) < ENOUGH else 1
        speed = Speed(median(rates), median(shares))
        low, high = shares[outliers] / margin, shares[-1 - outliers] * margin
        return cls(speed, low, high, records[0].threads)

    def is_clear(self, goal: float) -> bool:
        """Tell whether the whole range is on one side of the goal."""
        return not self.low < goal <= self.high

    def reaches(self, goal: float) -> bool | None:
        """Return None if noise leaves it open."""
        decided = self.is_clear(goal) or self.high <= NARROW * self.low
        return self.speed.share >= goal if decided else None


def time(hand_in: HandIn, stage: Stage, threads: int) -> list[Record]:
    """Time it in a new process, and return its record and that of BLAS."""
    timings = Timer(hand_in, beside_blas=True).timings(Case.of(*stage.shape), [threads], EFFORT)
    if threads == 1:
        return [timing.by_cpu_time() for timing in timings]
    # Threads that wait for a core slow BLAS down many times, which would flatter any file.
    own, blas = timings[0], timings[-1]
    if own.record.ok and sum(blas.cpu) < IDLE * threads * sum(blas.record.rounds):
        return time(hand_in, stage, 1)
    return [timing.record for timing in timings]


def time_briefly(hand_in: HandIn, stage: Stage, threads: int) -> list[Record]:
    """Time a file that lacks its stage's idea."""
    if stage.number > 1:
        return time(hand_in, stage, threads)
    # Its loops take seconds a call. They read all of B for each row, so two give the same rate.
    own, *_ = time(hand_in, replace(stage, shape=(2, *stage.shape[1:])), 1)
    return [own, *run(["numpy"], [stage.shape], threads=1)]


def time_until_clear(hand_in: HandIn, stage: Stage, threads: int) -> list[Record]:
    """Return the records of as many timings as that takes, all on the same number of threads."""
    records: list[Record] = []
    for _ in range(MOST_TIMINGS):
        latest = time(hand_in, stage, threads)
        threads = latest[0].threads
        records = [record for record in records if record.threads == threads] + latest
        if not all(record.ok for record in latest) or Estimate.of(records).is_clear(stage.goal):
            break
    return records
