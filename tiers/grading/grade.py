"""`grade`: check a hand-in, and if it is right, time it beside NumPy's BLAS."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import geometric_mean
from typing import Any

import psutil
from numpy.typing import DTypeLike

from tiers.bench import ladder
from tiers.bench.cases import Case
from tiers.bench.records import Record
from tiers.core.system import useful_cpus
from tiers.grading.hand_in import HandIn, Verdict
from tiers.grading.isolation import MEMORY_LIMIT, TIME_LIMIT
from tiers.grading.timing import Timer
from tiers.testing.cases import dtype_name


@dataclass(frozen=True)
class Grade:
    """What `grade` found.

    Attributes
    ----------
    subject : str
        The hand-in's name.
    verdict : Verdict
        The result of the check.
    records : list of Record
        The hand-in's and NumPy's, for each size. There are none if the check did not pass.
    """

    subject: str
    verdict: Verdict
    records: list[Record] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether it passed the check, and neither failed nor was wrong at a timed size."""
        return self.verdict.ok and not any(r.status in ("wrong", "failed") for r in self._own)

    @property
    def note(self) -> str:
        """Why a hand-in that passed the check has no speed."""
        untimed = sorted((r for r in self._own if not r.ok), key=lambda r: r.status == "skipped")
        return next((f"{r.status} at {r.case}: {r.note}" for r in untimed), "")

    @property
    def gflops(self) -> float | None:
        """Its rate, as the geometric mean over the sizes. None unless it was timed on all."""
        return _mean_rate(self._own)

    @property
    def share(self) -> float | None:
        """Its rate over that of NumPy, which took turns with it on as many threads."""
        theirs = _mean_rate([record for record in self.records if record.role == "peer"])
        return self.gflops / theirs if self.gflops and theirs else None

    @property
    def _own(self) -> list[Record]:
        return [record for record in self.records if record.role == "function"]


def _mean_rate(records: Sequence[Record]) -> float | None:
    timed = records and all(record.ok for record in records)
    return geometric_mean(record.gflops for record in records) if timed else None


def grade(
    subject: str | os.PathLike[str],
    sizes: Iterable[int | Sequence[int]] = (512,),
    *,
    threads: int = 1,
    dtype: DTypeLike = "float32",
    flags: Sequence[str] = (),
    time_limit: float = TIME_LIMIT,
    memory_limit: float = MEMORY_LIMIT,
    **options: Any,
) -> Grade:
    """Check a hand-in, and if it is right, time it beside NumPy.

    Its code runs only in other processes, so a crash, a hang or a compiler's error is a result
    and never an exception. This is no sandbox: the code can do whatever you can.

    Parameters
    ----------
    subject, flags, time_limit, memory_limit
        As for `tiers.testing.HandIn`. The limits hold for the check, and again for each size.
    sizes : list of (m, n, k) or int
        What to time it on. A size on which one call would take over a tenth of `time_limit`
        is skipped.
    threads : int
        The most threads that it, and NumPy, may use. It is cut down to the number of cores.
    dtype : dtype-like
        The dtype of the check and of the timing.
    **options
        For `tiers.testing.check_gemm`, such as ``multiple_of=8``.

    Returns
    -------
    Grade
    """
    hand_in = HandIn(subject, flags=flags, time_limit=time_limit, memory_limit=memory_limit)
    cases, counts = ladder.cases_of(sizes, dtype), ladder.thread_counts([threads])
    unit = options.get("multiple_of", 1)
    check_multiples(cases, unit)
    if not (verdict := hand_in.check(dtypes=dtype_name(dtype), **options)):
        return Grade(hand_in.name, verdict)
    records = time_beside_blas(hand_in, cases, min(counts[0], cores()), unit)
    return Grade(hand_in.name, verdict, records)


def time_beside_blas(
    hand_in: HandIn, cases: Sequence[Case], threads: int, multiple_of: int, rounds: int = 5
) -> list[Record]:
    """Time a hand-in in turns with the vendor's BLAS: NumPy's, or on a GPU cuBLAS."""
    effort = ladder.effort_within(ladder.MAX_SECONDS)._replace(
        rounds=rounds, skip_seconds=hand_in.limits["time_limit"] / 10, multiple_of=multiple_of
    )
    timer = Timer(hand_in, beside_blas=True)
    return [record for case in cases for record in timer.measure(case, [threads], effort)]


def cores() -> int:
    """Count the threads that can run at once. Any more would take turns, and be timed by luck."""
    allowed: list[int] = getattr(psutil.Process(), "cpu_affinity", list)()  # macOS has none.
    return min(filter(None, [len(allowed), os.cpu_count(), useful_cpus()]), default=1)


def check_multiples(cases: Sequence[Case], unit: int) -> None:
    """Refuse to time a hand-in on a size that it was told it need not take."""
    for case in cases:
        if unit > 1 and any(case.sizes[axis] % unit for axis in "mnk"):
            raise ValueError(f"the size {case.name} is no multiple of {unit}.")
