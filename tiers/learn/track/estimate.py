"""What some rounds of timing say of a file's share of BLAS, and how surely."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple, Self

from tiers.bench import Record
from tiers.learn.track.progress import Speed

#: The true median lies between the ends of this many rounds, 15 times in 16.
ENOUGH = 5
#: On an idle machine, the ends of the range are closer than this factor.
NARROW = 1.15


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
            shares += [y / x for x, y in zip(own.rounds, blas.rounds, strict=False)]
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
