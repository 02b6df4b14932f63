"""Timing a hand-in in a process of its own, so that a crash or a hang costs one row."""

import math
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

from tiers.bench.cases import Case
from tiers.bench.records import Record
from tiers.bench.subjects import Subject, subject
from tiers.bench.timing import Effort, at_most, wait_for_idle_workers
from tiers.bench.trials import Trial, run_trials
from tiers.grading.hand_in import HandIn
from tiers.grading.isolation import HandInError

# The clock for CPU time is coarse, so a subject may seem to use this many times its cores.
SLACK = 1.25
#: How far that clock may be behind.
CPU_TICK = 1 / 64 if sys.platform == "win32" else 0


class Timing(NamedTuple):
    """A record, and for each of its rounds the least CPU seconds of one call."""

    record: Record
    cpu: Sequence[float] = ()

    def by_cpu_time(self) -> Record:
        """Return the record of one thread, without the time in which others had its core."""
        rounds = zip(self.record.rounds, self.cpu, strict=True)
        return replace(self.record, rounds=tuple(min(x, y + CPU_TICK) or x for x, y in rounds))


@dataclass
class Timer:
    """Times a hand-in on one case after another, each in a new process.

    If `beside_blas`, NumPy takes turns with it there, or on a GPU cuBLAS.
    """

    hand_in: HandIn
    beside_blas: bool = False
    hopeless: Record | None = None

    def measure(self, case: Case, threads: Sequence[int], effort: Effort) -> list[Record]:
        """Return only the records of the `timings`."""
        return [timing.record for timing in self.timings(case, threads, effort)]

    def timings(self, case: Case, threads: Sequence[int], effort: Effort) -> list[Timing]:
        """Time it on `case`, unless it hung, or did not load, on one that was no larger."""
        own, limits = subject("auto", self.hand_in.name), self.hand_in.limits
        trial = Trial(own._replace(role="function"), case, threads[0])
        if self.hopeless and trial.record().flops >= self.hopeless.flops:
            trial.stop("skipped", f"it failed on {self.hopeless.case}")
            return [Timing(trial.record())]
        # Our own repeats and our own arrays must not be what runs into a limit.
        memory = limits["memory_limit"] + case.bytes_needed
        budget = min(effort.budget_seconds, limits["time_limit"] / 4 / len(threads))
        job = case, threads, effort._replace(budget_seconds=budget), self.beside_blas
        wait_for_idle_workers()
        try:
            return list(self.hand_in.isolated(_time, *job, memory_limit=memory))
        except HandInError as error:
            trial.stop("failed", str(error))
            if error.status != "crash":  # A crash may be due to this one shape.
                self.hopeless = trial.record()
            return [Timing(trial.record())]


def _time(
    hand_in: HandIn, case: Case, threads: Sequence[int], effort: Effort, beside_blas: bool
) -> list[Timing]:
    function = hand_in.load(dtype=case.dtype, multiple_of=unit_of(case, effort.multiple_of))
    subjects = [subject(function, hand_in.name)]
    if beside_blas:
        subjects.append(subject("bare-cublas" if function.device == "gpu" else "numpy"))
    trials = [Metered(x, case, n) for x in subjects for n in (threads if x.threaded else [1])]
    run_trials(trials, effort)
    return [trial.timing() for trial in trials]


def form_of(hand_in: HandIn, case: Case, in_its_dtype: bool) -> tuple[str, str]:
    """Return the form in which it will be timed, in words, and its dtype. The case may fix that."""
    try:
        form, dtype = hand_in.isolated(_form, case.dtype if in_its_dtype else None, unit_of(case))
    except HandInError:  # Its timing will say why.
        return "", case.dtype
    return form, dtype


def _form(hand_in: HandIn, dtype: str | None, unit: int) -> tuple[str, str]:
    return str(function := hand_in.load(dtype=dtype, multiple_of=unit)), function.dtype


def unit_of(case: Case, multiple_of: int = 1) -> int:
    """A kernel may rely on sizes that are multiples of its tile, so keep their usual factors."""
    m, n, k, _ = case.sizes.values()
    return math.lcm(math.gcd(m, n, k, 192), multiple_of)


class Metered(Trial):
    """No limit binds the threads that a hand-in starts itself, so it is charged for their time."""

    def __init__(self, subject: Subject, case: Case, threads: int) -> None:
        super().__init__(subject, case, threads)
        self.context, self.busy, self.elapsed = self._metering, 0.0, 0.0
        self.samples: list[list[tuple[float, float]]] = []

    @contextmanager
    def _metering(self) -> Iterator[None]:
        os.environ["OMP_NUM_THREADS"] = str(self.threads)  # for our stand-in for OpenMP
        with at_most(self.threads):
            busy, elapsed = time.process_time(), time.perf_counter()
            yield
            self.busy += time.process_time() - busy
            self.elapsed += time.perf_counter() - elapsed

    def time_round(self, effort: Effort) -> None:
        """Time one block of calls, and keep the time of each."""
        self.call.samples = []
        super().time_round(effort)
        if self.rounds:  # A slow first call stands for a whole round.
            self.samples.append(self.call.samples or [(self.rounds[-1], self.call.cpu_seconds)])

    def timing(self) -> Timing:
        """If it kept more cores busy than it may, give the times that it needs without them."""
        if not (record := self.record()).ok:
            return Timing(record)
        cores, charge = self.busy / self.elapsed, 1.0
        if record.device != "gpu" and cores > SLACK * self.threads:
            # The mean counts our own work between its calls too, which is on one thread.
            seconds, cpu = map(sum, zip(*chain(*self.samples), strict=True))
            charge = max(math.ceil(cores), round(cpu / seconds)) / self.threads
        record = replace(record, rounds=tuple(charge * x for x in record.rounds))
        return Timing(record, [min(cpu for _, cpu in block) for block in self.samples])
