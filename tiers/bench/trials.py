"""One measurement from start to end: is it affordable, is it right, and how fast is it?"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from tiers.bench.cases import Array, Case, Operands
from tiers.bench.probes import Probes
from tiers.bench.records import Record
from tiers.bench.subjects import Subject
from tiers.bench.timing import Call, Effort, Entrant, at_most, take_turns, wait_for_idle_workers
from tiers.bench.varied import WrongResultError
from tiers.core.errors import UnsupportedError
from tiers.testing.reference import verify


class Trial(Entrant):
    """A subject on a case, at a thread count."""

    #: The case's operands and their probes, which `run_trials` lends it until it has started.
    probes: Probes

    def __init__(self, subject: Subject, case: Case, threads: int) -> None:
        super().__init__(Call(lambda: None), threads, partial(at_most, threads), (subject, threads))
        self.subject, self.case = subject, case
        self.status, self.note = "ok", ""
        self.first_counts = False

    def start(self, effort: Effort) -> None:
        """Make the first call, unless it would take too long. Verify it, then try the probes."""
        probes = vars(self).pop("probes")
        if (operands := self.subject.convert(probes.operands)) is not probes.operands:
            probes = Probes(operands)
        with self._noting_errors():
            self.call = self.subject.bind(operands, self.threads)
            with self.context():
                if (seconds := self._forecast(operands, effort)) > effort.skip_seconds:
                    self.stop("skipped", f"one call would take about {float(f'{seconds:.2g}'):g} s")
                    return
                result, self.seconds = self.call.first()
            self.spent = self.seconds
            with at_most(1):
                if self.subject.check:
                    why = self.subject.check(operands, result)
                else:
                    why = fault(operands, np.asarray(result)) or probes.fault(self._multiply)
                if why:
                    self.stop("wrong", why)
            # A slow first call counts as a round, to save time, unless it may have compiled.
            self.first_counts = self.seconds > 0.5 and (seconds > 0 or operands.terms > 1e10)

    def is_due(self, effort: Effort) -> bool:
        """Only a subject that was right is timed."""
        return self.status == "ok" and super().is_due(effort)

    def time_round(self, effort: Effort) -> None:
        """Time one block of calls."""
        if self.first_counts and not self.rounds:
            self.rounds.append(self.seconds)
            return
        with self._noting_errors():
            super().time_round(effort)

    def stop(self, status: str, note: str) -> None:
        """End the trial without a time."""
        self.status, self.note, self.rounds = status, " ".join(note.split()), []

    def record(self, group: str = "ladder") -> Record:
        """Return what was found."""
        return Record(
            subject=self.subject.name,
            role=self.subject.role,
            tier=self.call.tier,
            device=self.subject.device,
            group=group,
            case=self.case.name,
            dtype=self.case.dtype,
            nbytes=self.case.nbytes,
            threads=self.threads,
            status=self.status,
            note=self.note,
            rounds=tuple(self.rounds),
            transfer_seconds=self.call.transfer_seconds,
            **self.case.sizes,
        )

    def _multiply(self, operands: Operands) -> Array:
        call = self.subject.bind(operands, self.threads)
        with at_most(self.threads):
            result, seconds = call.first()
        self.spent += seconds
        return np.asarray(result)

    def _forecast(self, operands: Operands, effort: Effort) -> float:
        """Estimate a call's time from ever larger corners of the product, until it is clear."""
        forecast, side, limit = 0.0, 64, effort.skip_seconds
        while limit < np.inf:
            if 4 * (corner := operands.corner(side, effort.multiple_of)).terms > operands.terms:
                break
            try:
                call = self.subject.bind(corner, self.threads)
                seconds = call.first()[1]
                if side == 64 or seconds < limit / 8:  # The first may have imported or compiled.
                    seconds = min(seconds, call.time(1))
            except Exception:  # Only the timed shape is required of it, so this is no failure.
                break
            forecast = seconds * operands.terms / corner.terms
            if forecast < limit / 16 or seconds > limit / 32:
                break
            side *= 2
        return forecast

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        try:
            with np.errstate(all="ignore"):  # Real data may hold NaN, or overflow.
                yield
        except UnsupportedError as error:
            self.stop("unsupported", str(error).removesuffix(" Try tier='auto'."))
        except WrongResultError as error:
            self.stop("wrong", str(error))
        except Exception as error:  # Anyone's function may raise anything.
            self.stop("failed", f"{type(error).__name__}: {error}")


def fault(operands: Operands, result: Any) -> str | None:
    """Say what is wrong with `result`, or return None."""
    a, b, out_dtype, bias = operands
    if result.dtype != out_dtype:
        found = "None" if result.shape == () and result.item() is None else result.dtype
        return f"it returned {found}, not an array of {out_dtype}"
    return verify(a, b, result, bias=bias, activation=None if bias is None else "relu")


def run_trials(trials: Sequence[Trial], effort: Effort) -> None:
    """Have the trials take turns. Those of one case share its operands."""
    probes = {case: Probes(case.operands()) for case in {trial.case for trial in trials}}
    for trial in trials:
        trial.probes = probes[trial.case]
    probes.clear()  # They are as large as the operands, so they must go once all have started.
    wait_for_idle_workers()  # The last case may have used more threads than this one starts with.
    take_turns(trials, effort)


def measure(
    case: Case,
    subjects: Sequence[Subject],
    threads: Sequence[int],
    effort: Effort,
    group: str = "ladder",
) -> list[Record]:
    """Time the subjects on one case. One that cannot use threads is timed once, on one."""
    trials = [Trial(x, case, count) for x in subjects for count in (threads if x.threaded else [1])]
    trials.sort(key=lambda trial: trial.threads)
    run_trials(trials, effort)
    return [trial.record(group) for trial in trials]
