"""What a check of one stage found."""

import textwrap
from dataclasses import dataclass

from tiers.grading.languages.source import NO_OPENMP
from tiers.learn.charts import number
from tiers.learn.track import advice, mistakes
from tiers.learn.track.attempt import Attempt
from tiers.learn.track.progress import Speed
from tiers.learn.track.sanitizer import NO_SANITIZER, has_sanitizer
from tiers.learn.track.stages import STAGES, Stage

HEADLINES = {"error": "it does not compile", "crash": "it crashed", "timeout": "it did not finish"}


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
    """

    stage: Stage
    ok: bool
    speed: Speed | None
    text: str

    @property
    def reached(self) -> bool:
        """Whether it is right, and as fast as the stage's goal."""
        return self.speed is not None and self.speed.share >= self.stage.goal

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

    lines, speed = [f"right in {verdict.cases} cases."], None
    if misfit := mistakes.misfit(attempt):
        lines.append(f"Warning: {misfit}")
    if grade.gflops and grade.share:
        speed = Speed(grade.gflops, grade.share)
        threads = f"{attempt.threads} threads" if attempt.threads > 1 else "one thread"
        lines.append(
            f"Speed: {number(speed.gflops)} GFLOP/s on {threads}, which is {speed.percent} "
            f"of BLAS. The goal is {stage.goal:.0%}."
        )
    elif timed:
        lines.append("Speed: too slow to be timed.")
    if unused := advice.not_used(attempt):
        lines.append(f"Advice: {unused}")
    elif speed and speed.share >= stage.goal:
        if too_large := advice.too_large_a_tile(attempt):
            lines.append(f"Advice: {too_large}")
        last = stage is STAGES[-1]
        onward = "That completes the track." if last else f"Begin stage {stage.number + 1}."
        lines.append(f"Goal reached. {onward}")
    elif timed:
        lines.append(f"Advice: {advice.advise(attempt, grade)}")
    return Outcome(stage, True, speed, _wrapped("\n".join(lines)))


def _wrapped(text: str) -> str:
    """Fill the prose. Indented lines are the learner's code or output, and stay as they are."""
    return "\n".join(
        line if line.startswith(" ") else textwrap.fill(line, 96, subsequent_indent="  ")
        for line in text.splitlines()
    )
