"""One hand-in of a class, from its check to its `Row`.

A speed changes from one process to the next, and from minute to minute. So each hand-in is timed
in `PASSES` processes, and the whole class has its turn between one and the next.
"""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, replace
from statistics import geometric_mean, median
from typing import Any

from tiers.bench import hardware, ladder, results
from tiers.bench.cases import Case
from tiers.bench.records import Record, grouped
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
    """Checks a hand-in with the `options` of `check_gemm`. `row` has all that is known so far."""

    def __init__(
        self, row: Row, hand_in: HandIn, cases: Sequence[Case], threads: int, **options: Any
    ) -> None:
        self.hand_in, self.threads, self.unit = hand_in, threads, options["multiple_of"]
        self.verdict = verdict = hand_in.check(**options)
        dtype = verdict.dtype or cases[0].dtype
        self.cases = ladder.cases_of([[x.sizes[axis] for axis in "mnk"] for x in cases], dtype)
        self.timings: list[Grade] = []
        evidence = {x: asdict(verdict)[x] for x in ("cases", "failures", "details")}
        self.row = replace(row, status="passed", evidence=evidence | {"records": []})
        self._update(verdict.note, form=verdict.form, dtype=verdict.dtype)
        if not verdict:
            notes = [f"{x.advice} Smallest case: {x.case}" for x in verdict.failures]
            self._fail(verdict.message, "".join(notes[:1]), verdict.status)
            return
        m, n, k, _ = max(cases, key=lambda case: case.nbytes).sizes.values()
        use = library_use(hand_in, (m, n, k), dtype)
        self._update(use.calls and f"calls {use.calls}", library=use.extent)

    def demand(self, judge: Callable[[HandIn], str | None]) -> None:
        """Fail a right hand-in if `judge` says that it lacks what the homework was about."""
        try:
            if self.verdict and (lacks := judge(self.hand_in)):
                self._fail("technique missing", lacks)
        except HandInError as error:
            self._fail("technique unknown", f"It is right, but cannot be traced: {error}")

    def time(self) -> None:
        """Time it once more, unless it has failed or cannot be timed."""
        if self.row.status != "passed" or (self.timings and not self.row.gflops):
            return
        grade = self._timed()
        if grade.ok and not self.timings and any(x.status == "skipped" for x in grade.records):
            side = -(-SMALL // self.unit) * self.unit
            self.cases = [Case.of(side, side, side, dtype=self.cases[0].dtype)]
            self._update(f"timed on {self.cases[0].name}, as it was {grade.note}")
            grade = self._timed()
        self.timings.append(grade)
        own = [record for record in grade.records if record.role == "function"]
        if not grade.ok:
            self._fail(grade.note)
        elif any(record.tier == "cudasim" for record in own):
            self._update("checked on the simulator: there is no GPU here to time it on")
        elif not (rates := [x.gflops for x in self.timings if x.gflops]):
            self._update(grade.note)
        else:
            too_fast = any(map(hardware.describe().is_above_peak, own))
            self._update(
                "faster than the measured peak: does it use more threads, or skip work?" * too_fast,
                gflops=median(rates),
                gflops_low=min(rates) / MARGIN,
                gflops_high=max(rates) * MARGIN,
                timed_on=" ".join(case.name for case in self.cases),
            )

    def _timed(self) -> Grade:
        records = time_beside_blas(self.hand_in, self.cases, self.threads, self.unit, ROUNDS)
        self.row.evidence["records"] += map(results.to_row, records)
        return Grade(self.row.name, self.verdict, records)

    def _fail(self, diagnosis: str, note: str = "", status: str = "failed") -> None:
        """End the assessment, with no speed. The cause goes to the student, without our folders."""
        for folder in (self.hand_in.path.resolve().parent, self.hand_in.path.absolute().parent):
            diagnosis = diagnosis.replace(f"{folder}{os.sep}", "")
        speeds = dict.fromkeys(("gflops", "gflops_low", "gflops_high"))
        self._update(note, status=status, diagnosis=diagnosis, timed_on="", **speeds)

    def _update(self, note: str, **fields: Any) -> None:
        notes = [self.row.note, note * (note not in self.row.note)]
        self.row = replace(self.row, note="; ".join(filter(None, notes)), **fields)


def with_shares(assessments: Collection[Assessment]) -> list[Row]:
    """Return their rows. All share one rate of BLAS, so that equal speeds earn equal points."""

    def of_blas(*some: Assessment) -> dict[tuple[str, str, str], list[Record]]:
        records = (record for each in some for x in each.timings for record in x.records)
        peers = (record for record in records if record.role == "peer" and record.ok)
        return grouped(peers, lambda record: (record.subject, record.case, record.dtype))

    rates = {key: median(x.gflops for x in alike) for key, alike in of_blas(*assessments).items()}
    rows = []
    for each in assessments:
        theirs, ours = [rates[key] for key in of_blas(each)], each.row.gflops
        share = ours / geometric_mean(theirs) if ours and theirs else None
        rows.append(replace(each.row, share_of_blas=share))
    return rows
