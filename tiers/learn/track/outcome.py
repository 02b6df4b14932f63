"""What a check of one stage found."""

import textwrap
from dataclasses import dataclass, replace

from tiers.grading.grade import Grade
from tiers.grading.isolation import HandInError
from tiers.grading.languages.source import NO_OPENMP
from tiers.learn.charts import number
from tiers.learn.track import mistakes
from tiers.learn.track.attempt import Attempt
from tiers.learn.track.estimate import Estimate
from tiers.learn.track.progress import Speed, percent
from tiers.learn.track.sanitizer import NO_SANITIZER, has_sanitizer
from tiers.learn.track.stages import STAGES, Stage

HEADLINES = {"error": "it does not compile", "crash": "it crashed", "timeout": "it did not finish"}
MOST_TIMINGS = 4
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

    def wrong(headline: str, why: str) -> Outcome:
        return Outcome(stage, False, None, f"{headline}.\n{why}")

    if run and run.endless:  # The check below would say so only at its time limit.
        return wrong(HEADLINES["timeout"], _wrapped(mistakes.explain_run(attempt, run)))
    grade = attempt.grade(timed and not run)
    lacks, untraced = None, ""
    if grade.ok and not run:
        try:
            lacks = attempt.missing_idea()
        except HandInError as error:
            untraced = f"It could not be traced, so only its speed is judged: {error}"
        grade = grade if lacks else _settled(attempt, grade)
    verdict, too_slow = grade.verdict, "did not finish" in grade.note
    if verdict.status == "error":
        brief = NO_OPENMP in verdict.message or not verdict.details
        return wrong(HEADLINES["error"], verdict.message if brief else verdict.details)
    if not grade.ok and not too_slow:
        headline = HEADLINES.get(verdict.status, "not right yet")
        note = "" if has_sanitizer() else f"\n{NO_SANITIZER}"
        return wrong(headline, _wrapped(mistakes.explain(attempt, grade) + note))
    if run:
        headline = "the products are right, but it misuses memory, and so may crash"
        return wrong(headline, _wrapped(mistakes.explain_run(attempt, run)))

    lines = [f"right in {verdict.cases} cases."]
    lines += [f"Warning: {x}" for x in (mistakes.misfit(attempt), untraced) if x]
    estimate = Estimate.of(grade.records) if grade.share else None
    reached = bool(estimate and not lacks and estimate.reaches(stage.goal))
    if timed:
        lines.append(f"Speed: {_speed(attempt, estimate) if estimate else 'too slow to be timed.'}")
    if lacks:
        lines.append(f"Not done yet. {lacks}")
    elif reached:
        last = stage is STAGES[-1]
        onward = "That completes the track." if last else f"Begin stage {stage.number + 1}."
        lines.append(f"Goal reached. {onward}")
    elif estimate and estimate.reaches(stage.goal) is None:
        lines.append(TOO_BUSY)
    elif estimate:
        cause = attempt.cause(estimate.speed.gflops if estimate.threads == 1 else None)
        lines.append(f"Advice: {cause or NO_CAUSE}")
    speed = estimate.speed if estimate else None
    return Outcome(stage, True, speed, _wrapped("\n".join(lines)), grade.ok and not lacks, reached)


def _settled(attempt: Attempt, grade: Grade) -> Grade:
    """Time it again until it is clear whether it reaches the goal."""
    for _ in range(MOST_TIMINGS - 1):
        if not grade.share or Estimate.of(grade.records).is_clear(attempt.stage.goal):
            break
        records = attempt.time(threads := grade.records[0].threads)
        earlier = grade.records if records[0].threads == threads else []
        grade = replace(grade, records=earlier + records)
    return grade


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
