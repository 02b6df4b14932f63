"""Weighs the causes against the measured speed, and puts the verdict into words."""

import textwrap
from dataclasses import dataclass

from tiers.bench.cases import Case
from tiers.bench.timing import Effort
from tiers.grading.hand_in import HandIn
from tiers.grading.isolation import HandInError
from tiers.grading.timing import Timer
from tiers.why import costs
from tiers.why.causes import NAMES, Cause, Model
from tiers.why.instrument import READ
from tiers.why.tracing import Shape, Trace, trace

#: A second's worth. A slow kernel gets through a few dozen rows, which are like all the others.
MOST_ACCESSES = 40_000_000
#: A cause that allows this share of the peak is no fault, and a kernel that is so fast has none.
HARMLESS, FAST = 0.95, 0.75
#: A bound may be off by this factor.
PRECISION = 2
MOST_SHOWN = 40


@dataclass(frozen=True)
class Report:
    """What holds a kernel back. ``print`` shows all of it."""

    #: The measured speed on one thread, and the core's peak, in GFLOP/s.
    gflops: float
    peak: float
    loop: Trace
    #: The verdict, and then the others.
    causes: list[Cause]

    @property
    def cause(self) -> Cause | None:
        """The verdict, if there is evidence against anything."""
        return self.causes[0] if self.causes else None

    @property
    def brief(self) -> str:
        """The verdict, its evidence and the next change, or nothing."""
        return f"It is held back by {x.name}. {x.evidence} {x.change}" if (x := self.cause) else ""

    def __str__(self) -> str:
        share, cause = self.gflops / self.peak, self.cause
        parts = [f"It runs at {self.gflops:.3g} GFLOP/s, {share:.1%} of one core's peak."]
        parts.append(
            f"Cause: {cause.name}. By our estimate, that alone allows {cause.gflops:.3g} GFLOP/s. "
            + cause.evidence
            if cause
            else "No cause found: its instructions and its misses allow most of the peak."
        )
        if cause and self.gflops > 1.1 * cause.gflops:
            parts.append("It runs faster than the estimate, so the CPU hides some of the cost.")
        elif self.gflops * PRECISION < (cause.gflops if cause else self.peak):
            parts.append(
                "It runs much slower than the estimate. Costs can add up, the machine may be busy, "
                "and time in a library, such as malloc's, is not traced."
            )
        if cause:
            lesson = f"lesson {int(cause.lesson[:2])}, {cause.lesson}.ipynb"
            parts.append(f"Next: {cause.change} See {lesson}.")
        if others := [f"{x.name} ({x.gflops:.3g} GFLOP/s)" for x in self.causes[1:]]:
            parts.append(f"Other limits: {', '.join(others)}.")
        wrapped = [textwrap.fill(part, 100, break_on_hyphens=False) for part in parts]
        return "\n\n".join([*wrapped, self._listing()])

    def _listing(self) -> str:
        loop, line = self.loop, self.loop.lines[-1]
        rows = [
            f"The hot loop{f', near line {line},' * bool(line)} has {len(loop.text)} instructions. "
            f"On floats, {loop.multiplies} multiply, {loop.loads} load and {loop.stores} store.",
            "A stride is the bytes by which an address moves in each pass.",
        ]
        for text, counts in zip(loop.text[:MOST_SHOWN], loop.counts[:, READ:], strict=False):
            kind, region = divmod(int(counts["runs"].argmax()), len(NAMES))
            count, note = counts[kind, region], ""
            if count["runs"]:
                missed = min(count["lines"][:, 1:].sum() / count["runs"], 1)
                note = f"{('reads', 'writes')[kind]} {NAMES[region]}, stride {count['stride']:,}"
                note += f", {missed:.0%} miss L1" * bool(missed >= 0.01)
            rows.append(f"    {text:<48} {note}".rstrip())
        return "\n".join(rows + ["    ..."] * (len(loop.text) > MOST_SHOWN))


def explain(hand_in: HandIn, shape: Shape, gflops: float | None = None) -> Report:
    """Say what holds a hand-in back on one thread. Without `gflops`, verify and time it too.

    Raises
    ------
    HandInError
        If it does not load, is wrong, or does not multiply floats itself.
    """
    m, n, k = shape  # The sample must begin after any copying of a whole operand.
    found = trace(hand_in, shape, most=max(MOST_ACCESSES, 6 * k * (m + n)))
    if not (loop := found.loop):
        raise HandInError("none of its own instructions multiplies floats")
    dtype = f"float{8 * found.itemsize}"
    if gflops is None:
        gflops = _measure(hand_in, Case.of(*shape, dtype=dtype))
    peak = max(costs.peak(dtype), gflops)
    # A kernel that clearly beats a bound has disproved it: the CPU must have hidden that cost.
    causes = Model(found, loop, peak).causes() if gflops < FAST * peak else []
    causes = [x for x in causes if gflops / PRECISION < x.gflops < HARMLESS * peak]
    causes.sort(key=lambda cause: cause.gflops * cause.weight)
    return Report(gflops, peak, loop, causes)


def _measure(hand_in: HandIn, case: Case) -> float:
    (timing,) = Timer(hand_in).timings(case, [1], Effort(rounds=5, budget_seconds=1))
    if not (record := timing.by_cpu_time()).ok:
        raise HandInError(f"{record.status}: {record.note}")
    return record.gflops
