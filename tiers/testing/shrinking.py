"""From a case that fails to the smallest and plainest one that still does."""

from bisect import bisect_left
from dataclasses import replace
from typing import Any

from tiers.testing.cases import Case
from tiers.testing.subjects import Subject, Symptom

AXES = ("m", "n", "k")
# One draw of a few small numbers can hide a bug by luck.
DRAWS, FEW_TERMS = 16, 5000


class Trials:
    """Tries cases on a subject, each only once. Sizes are multiples of `unit`."""

    def __init__(self, subject: Subject, failed: Case, symptom: Symptom) -> None:
        self.subject, self.unit = subject, subject.options.multiple_of
        self._seen: dict[Case, Symptom | None] = {failed: symptom}

    def symptom(self, case: Case, **changes: Any) -> Symptom | None:
        """Return what goes wrong in `case` after these changes, if anything does."""
        case = replace(case, **changes)
        if case not in self._seen:
            attempts = (self.subject.attempt(case, draw) for draw in _draws(case))
            self._seen[case] = next(filter(None, attempts), None)
        return self._seen[case]

    def needs_zeros(self, case: Case) -> bool:
        """Tell whether `case` fails, but passes if memory that was never set holds zeros."""
        attempts = (self.subject.attempt(case, draw, litter=0) for draw in _draws(case))
        return self.symptom(case) is not None and not any(attempts)


def _draws(case: Case) -> range:
    terms = case.m * case.n * (1 if case.values == "one term" else case.k)
    return range(DRAWS if terms < FEW_TERMS else 1)


def shrink(trials: Trials, case: Case) -> Case:
    """Drop each feature and lower each size, for as long as the case still fails."""
    while True:
        before = case
        for name in case.features():
            if trials.symptom(case, **{name: getattr(Case, name)}):
                case = replace(case, **{name: getattr(Case, name)})
        for axis in AXES:
            changes: dict[str, Any] = {axis: _smallest(trials, case, axis)}
            case = replace(case, **changes)
        if case == before:
            return case


def _smallest(trials: Trials, case: Case, axis: str) -> int:
    """Climb through sizes just past the powers of two, then bisect the step that fails first.

    Bisecting from the start would not do: a ragged edge passes at every multiple of its tile.
    """
    unit, passing = trials.unit, 0
    current: int = getattr(case, axis)

    def fails(size: int) -> bool:
        return trials.symptom(case, **{axis: size}) is not None

    ladder = [unit, *(unit * (2**power + 1) for power in range(current.bit_length()))]
    for size in [*(size for size in ladder if size < current), current]:
        if fails(size):
            between = range(passing + unit, size, unit)
            return [*between, size][bisect_left(between, True, key=fails)]
        passing = size
    return current
