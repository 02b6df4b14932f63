"""Timing a hand-in in a process of its own, so that a crash or a hang costs one row."""

import math
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from tiers.bench import results
from tiers.bench.cases import Case
from tiers.bench.records import Record
from tiers.bench.subjects import Subject, subject
from tiers.bench.timing import Effort, at_most, wait_for_idle_workers
from tiers.bench.trials import Trial, measure
from tiers.grading.hand_in import HandIn
from tiers.grading.isolation import HandInError, run_isolated

# The clock for CPU time is coarse, so a subject may seem to use this many times its cores.
SLACK = 1.25


class Timer:
    """Times a hand-in on one case after another, each in a new process.

    If `beside_blas`, NumPy takes turns with it there, or on a GPU cuBLAS.
    """

    def __init__(self, hand_in: HandIn, beside_blas: bool = False) -> None:
        self.hand_in, self.beside_blas = hand_in, beside_blas
        self.hopeless: Record | None = None

    def measure(self, case: Case, threads: Sequence[int], effort: Effort) -> list[Record]:
        """Time it on `case`, unless it hung, or did not load, on one that was no larger."""
        trial = Trial(
            subject("auto", self.hand_in.name)._replace(role="function"), case, threads[0]
        )
        if self.hopeless and trial.record().flops >= self.hopeless.flops:
            trial.stop("skipped", f"it failed on {self.hopeless.case}")
            return [trial.record()]
        # Our own repeats and our own arrays must not be what runs into a limit.
        limits = self.hand_in.limits.copy()
        limits["memory_limit"] += case.bytes_needed
        budget = min(effort.budget_seconds, limits["time_limit"] / 4 / len(threads))
        effort = effort._replace(budget_seconds=budget)
        self.hand_in.prepare()
        wait_for_idle_workers()
        try:
            rows = run_isolated(self._job, case, threads, effort, **limits)
        except HandInError as error:
            trial.stop("failed", str(error))
            if error.status != "crash":  # A crash may be due to this one shape.
                self.hopeless = trial.record()
            return [trial.record()]
        return list(map(results.from_row, rows))

    def _job(self, case: Case, threads: Sequence[int], effort: Effort) -> list[dict[str, Any]]:
        subjects = [subject(self.hand_in.load(), self.hand_in.name)]
        if self.beside_blas:
            subjects.append(subject("bare-cublas" if subjects[0].device == "gpu" else "numpy"))
        return list(map(results.to_row, measure(case, subjects, threads, effort, kind=Metered)))


class Metered(Trial):
    """No limit binds the threads that a hand-in starts itself, so it is charged for their time."""

    def __init__(self, subject: Subject, case: Case, threads: int) -> None:
        super().__init__(subject, case, threads)
        self.context, self.busy, self.elapsed = self._metering, 0.0, 0.0

    @contextmanager
    def _metering(self) -> Iterator[None]:
        os.environ["OMP_NUM_THREADS"] = str(self.threads)  # for our stand-in for OpenMP
        with at_most(self.threads):
            busy, elapsed = time.process_time(), time.perf_counter()
            yield
            self.busy += time.process_time() - busy
            self.elapsed += time.perf_counter() - elapsed

    def record(self, group: str = "ladder") -> Record:
        """If it kept more cores busy than it may, give the times that it needs without them."""
        record = super().record(group)
        if record.device == "gpu" or self.busy <= SLACK * self.threads * self.elapsed:
            return record
        # Rounded up, since its best call kept them busier than the mean does.
        cores = math.ceil(self.busy / self.elapsed)
        return replace(record, rounds=tuple(x * cores / self.threads for x in record.rounds))
