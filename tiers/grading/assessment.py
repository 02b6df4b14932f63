"""One hand-in of a class, from its check to its `Row`.

A speed changes from one process to the next, and from minute to minute. So each hand-in is timed
in `PASSES` processes, and the whole class has its turn between one and the next.
"""

from collections.abc import Sequence
from dataclasses import asdict, replace
from statistics import median
from typing import Any

from tiers.bench import hardware, results
from tiers.bench.cases import Case
from tiers.grading.grade import Grade, time_beside_blas
from tiers.grading.hand_in import HandIn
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
        self.hand_in, self.cases, self.threads = hand_in, cases, threads
        self.verdict, self.unit = hand_in.check(**options), options["multiple_of"]
        self.timings: list[Grade] = []
        evidence = {x: asdict(self.verdict)[x] for x in ("cases", "failures", "details")}
        self.row = replace(row, status="passed", evidence=evidence | {"records": []})
        if not self.verdict:
            notes = [f"{x.advice} Smallest case: {x.case}" for x in self.verdict.failures]
            self.fail(self.verdict.message, "".join(notes[:1]), self.verdict.status)
            return
        m, n, k, _ = max(cases, key=lambda case: case.nbytes).sizes.values()
        use = library_use(hand_in, (m, n, k), cases[0].dtype)
        self._update(use.calls and f"calls {use.calls}", library=use.extent)

    def fail(self, diagnosis: str, note: str = "", status: str = "failed") -> None:
        """End the assessment, with no speed."""
        speeds = dict.fromkeys(("gflops", "gflops_low", "gflops_high", "share_of_blas"))
        self._update(note, status=status, diagnosis=diagnosis, timed_on="", **speeds)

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
            self.fail(grade.note)
        elif any(record.tier == "cudasim" for record in own):
            self._update("checked on the simulator: there is no GPU here to time it on")
        elif rates := [x.gflops for x in self.timings if x.gflops]:
            shares = [x.share for x in self.timings if x.share]
            too_fast = any(map(hardware.describe().is_above_peak, own))
            self._update(
                "faster than the measured peak: does it use more threads, or skip work?" * too_fast,
                gflops=median(rates),
                gflops_low=min(rates) / MARGIN,
                gflops_high=max(rates) * MARGIN,
                share_of_blas=median(shares) if shares else None,
                timed_on=" ".join(case.name for case in self.cases),
            )

    def _timed(self) -> Grade:
        records = time_beside_blas(self.hand_in, self.cases, self.threads, self.unit, ROUNDS)
        self.row.evidence["records"] += map(results.to_row, records)
        return Grade(self.row.name, self.verdict, records)

    def _update(self, note: str, **fields: Any) -> None:
        notes = [self.row.note, note * (note not in self.row.note)]
        self.row = replace(self.row, note="; ".join(filter(None, notes)), **fields)
