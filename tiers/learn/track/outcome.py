"""What a check of one stage found."""

import textwrap
from dataclasses import dataclass, replace

from tiers.grading.isolation import HandInError
from tiers.grading.languages.source import NO_OPENMP
from tiers.learn.charts import number
from tiers.learn.track import mistakes, speed
from tiers.learn.track.attempt import Attempt
from tiers.learn.track.speed import Estimate, Speed, percent
from tiers.learn.track.stages import STAGES, Stage

TOO_BUSY = (
    "The machine is too busy to tell whether that reaches the goal. Close other programs, and "
    "check again."
)
NO_CAUSE = "Its hot loop and its accesses show no cause. Try other sizes of block, or go on."


@dataclass(frozen=True, repr=False)
class Outcome:
    """The result of `Track.check`. It prints as a few lines for the learner.

    Attributes
    ----------
    stage : Stage
    ok : bool
        Whether the product is right, and no access leaves an array. Speed never changes this.
    speed : (gflops, share) or None
        Its rate, and that as a share of BLAS. None if it was not timed.
    text : str
        The mistake and its likely cause, or the speed and any advice.
    has_idea : bool
        Whether it is right, and its accesses and instructions show the stage's technique.
    reached : bool
        Whether it has the idea, and is as fast as the stage's goal.
    """

    stage: Stage
    ok: bool
    speed: Speed | None
    text: str
    has_idea: bool = False
    reached: bool = False

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return f"Stage {self.stage.number}, {self.stage.title.lower()}: {self.text}"


def judge(attempt: Attempt, timed: bool) -> Outcome:
    """Check and time a file, and explain a mistake or a missed speed."""
    stage, run = attempt.stage, attempt.faulty_run

    def wrong(text: str) -> Outcome:
        return Outcome(stage, False, None, _wrapped(text))

    if run and run.endless:  # The check would say so only at its time limit.
        return wrong(mistakes.explain_run(attempt, run))
    grade = attempt.grade(timed=False)
    if (verdict := grade.verdict).status == "error":
        why = verdict.message if NO_OPENMP in verdict.message else verdict.details
        return Outcome(stage, False, None, f"it does not compile.\n{why or verdict.message}")
    if not grade.ok:
        return wrong(mistakes.explain(attempt, grade))
    if run:
        return wrong(mistakes.explain_run(attempt, run))

    lines, lacks, estimate = [f"right in {verdict.cases} cases."], None, None
    if misfit := mistakes.misfit(attempt):
        lines.append(f"Warning: {misfit}")
    try:
        lacks = attempt.missing_idea()
    except HandInError as error:
        lines.append(f"Warning: It could not be traced, so only its speed is judged: {error}")
    if timed:
        time = speed.time_briefly if lacks else speed.time_until_clear
        grade = replace(grade, records=time(attempt.hand_in, stage, attempt.threads))
        if grade.share:
            lines.append(f"Speed: {_speed(attempt, estimate := Estimate.of(grade.records))}")
        elif grade.ok or "did not finish" in grade.note:
            lines.append("Speed: too slow to be timed.")
        else:
            return wrong(mistakes.explain(attempt, grade))
    if lacks:
        lines.append(f"Not done yet. {lacks}")
    elif estimate:
        lines.append(_what_next(attempt, estimate))
    text, rate = _wrapped("\n".join(lines)), estimate.speed if estimate else None
    reached = bool(estimate and not lacks and estimate.reaches(stage.goal))
    return Outcome(stage, True, rate, text, has_idea=not lacks, reached=reached)


def _what_next(attempt: Attempt, estimate: Estimate) -> str:
    if (reached := estimate.reaches(attempt.stage.goal)) is None:
        return TOO_BUSY
    if not reached:
        cause = attempt.cause(estimate.speed.gflops if estimate.threads == 1 else None)
        return f"Advice: {cause or NO_CAUSE}"
    if attempt.stage is STAGES[-1]:
        return "Goal reached. That completes the track."
    return f"Goal reached. Begin stage {attempt.stage.number + 1}."


def _speed(attempt: Attempt, estimate: Estimate) -> str:
    (gflops, share), low, high, count = estimate
    threads = f"{count} threads" if count > 1 else "one thread"
    threads += " (the cores are not all free)" * (count < attempt.threads)
    return (
        f"{number(gflops)} GFLOP/s on {threads}, which is {percent(share)} of BLAS "
        f"({percent(low)} to {percent(high)}). The goal is {attempt.stage.goal:.0%}."
    )


def _wrapped(text: str) -> str:
    """Fill the prose. Indented lines are the learner's code or output, and stay as they are."""
    return "\n".join(
        line if line.startswith(" ") else textwrap.fill(line, 96, subsequent_indent="  ")
        for line in text.splitlines()
    )
