"""One hand-in of a class, from its check to its `Row`.

A speed changes from one process to the next, and from minute to minute. So each hand-in is timed
in `PASSES` processes, and the whole class has its turn between one and the next.
"""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, replace
from statistics import geometric_mean, median
from typing import Any

from tiers.bench import hardware, results
from tiers.bench.cases import Case
from tiers.bench.records import Record
from tiers.grading.grade import Grade, time_beside_blas
from tiers.grading.hand_in import HandIn
from tiers.grading.isolation import HandInError
from tiers.grading.libraries import library_use
from tiers.grading.ranking import Row

#: The range of five timings holds the true median 15 times in 16, however the noise is spread.
PASSES, ROUNDS = 5, 2
#: The range is widened by this factor each way, as where code lies in memory can move it that far.
MARGIN = 1.03
#: Three Python loops need minutes at the usual sizes. They are timed on a square of this side.
SMALL = 64


class Assessment:
    """Checks a hand-in with the `options` of `check_gemm`, and fills in its `row` as it goes."""

    def __init__(
        self, row: Row, hand_in: HandIn, cases: Sequence[Case], threads: int, **options: Any
    ) -> None:
        self.row, self.hand_in, self.threads = row, hand_in, threads
        self.verdict = verdict = hand_in.check(**options)
        self.cases = [replace(case, dtype=verdict.dtype or case.dtype) for case in cases]
        self.unit = options["multiple_of"]
        self.timings: list[Grade] = []
        row.status, row.form, row.dtype = verdict.status, verdict.form, verdict.dtype
        row.evidence = {x: asdict(verdict)[x] for x in ("cases", "failures", "details")}
        row.evidence["records"] = []
        row.remark(verdict.note)
        if verdict:
            row.library, calls = library_use(hand_in, max(self.cases, key=lambda x: x.nbytes))
            row.remark(calls and f"calls {calls}")
        else:
            notes = (f"{x.advice} Smallest case: {x.case}" for x in verdict.failures)
            self._fail(verdict.message, next(notes, ""), verdict.status)

    def demand(self, judge: Callable[[HandIn], str | None]) -> None:
        """Fail a right hand-in if `judge` says that it lacks what the homework was about."""
        try:
            if self.verdict and (lacks := judge(self.hand_in)):
                self._fail("technique missing", lacks)
        except HandInError as error:
            self._fail("technique unknown", f"It is right, but cannot be traced: {error}")

    def time(self) -> None:
        """Time it once more, unless it has failed or cannot be timed."""
        row = self.row
        if row.status != "passed" or (self.timings and not row.gflops):
            return
        grade = self._timed()
        if grade.ok and not self.timings and any(x.status == "skipped" for x in grade.records):
            side = SMALL + -SMALL % self.unit
            self.cases = [Case.of(side, side, side, dtype=self.cases[0].dtype)]
            row.remark(f"timed on {self.cases[0].name}, as it was {grade.note}")
            grade = self._timed()
        self.timings.append(grade)
        if not grade.ok:
            self._fail(grade.note)
        elif any(record.tier == "cudasim" for record in grade.records):
            row.remark("checked on the simulator: there is no GPU here to time it on")
        elif not (rates := [x.gflops for x in self.timings if x.gflops]):
            row.remark(grade.note)
        else:
            row.gflops, row.timed_on = median(rates), " ".join(x.name for x in self.cases)
            row.gflops_low, row.gflops_high = min(rates) / MARGIN, max(rates) * MARGIN
            machine = hardware.describe()
            if any(machine.is_above_peak(x) for x in grade.records if x.role == "function"):
                row.remark("faster than the measured peak: does it use more threads, or skip work?")

    def blas(self) -> list[Record]:
        """Return the timings of the BLAS that took turns with it."""
        return [x for grade in self.timings for x in grade.records if x.role == "peer" and x.ok]

    def _timed(self) -> Grade:
        records = time_beside_blas(self.hand_in, self.cases, self.threads, self.unit, ROUNDS)
        self.row.evidence["records"] += map(results.to_row, records)
        return Grade(self.row.name, self.verdict, records)

    def _fail(self, diagnosis: str, note: str = "", status: str = "failed") -> None:
        """End the assessment, with no speed. The cause goes to the student, without our folders."""
        row, path = self.row, self.hand_in.path
        for folder in (path.resolve().parent, path.absolute().parent):
            diagnosis = diagnosis.replace(f"{folder}{os.sep}", "")
        row.status, row.diagnosis, row.timed_on = status, diagnosis, ""
        row.gflops = row.gflops_low = row.gflops_high = None
        row.remark(note)


def compare_with_blas(assessments: Collection[Assessment]) -> None:
    """Set each share of BLAS. All have one rate of BLAS, so that equal speeds earn equal points."""
    rates: dict[tuple[str, str, str], list[float]] = {}
    for x in (record for each in assessments for record in each.blas()):
        rates.setdefault((x.subject, x.case, x.dtype), []).append(x.gflops)
    for each in assessments:
        theirs = [median(rates[key]) for key in {(x.subject, x.case, x.dtype) for x in each.blas()}]
        if each.row.gflops and theirs:
            each.row.share_of_blas = each.row.gflops / geometric_mean(theirs)
