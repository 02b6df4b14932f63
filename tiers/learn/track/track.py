"""`Track`: all that a learner does, from a notebook or through ``gemm-tiers track``."""

import os
from pathlib import Path

from matplotlib.axes import Axes

from tiers.dispatch.storage import write_atomically
from tiers.learn.compiler import vector_registers
from tiers.learn.markdown import Markdown
from tiers.learn.track import chart, stages
from tiers.learn.track.attempt import Attempt
from tiers.learn.track.outcome import Outcome, judge
from tiers.learn.track.progress import Progress
from tiers.learn.track.stages import STAGES, Stage
from tiers.packed.machine import cache_sizes

DEFAULT_FILE = "my_gemm.c"


class Track:
    """A learner's C file, and their progress through the eight stages.

    Parameters
    ----------
    file : str or path
        The C file. `begin` creates it. Progress is kept beside it, in ``NAME.track.json``.
    """

    def __init__(self, file: str | os.PathLike[str] = DEFAULT_FILE) -> None:
        self.path = Path(file).expanduser()
        if self.path.suffix.lower() != ".c":
            raise ValueError(f"the file's name must end in .c, and {os.fspath(file)!r} does not.")
        self._progress_path = self.path.with_suffix(".track.json")

    @property
    def progress(self) -> Progress:
        """The present stage and the recorded speeds. A notebook and a terminal see the same."""
        return Progress.load(self._progress_path)

    def begin(self, stage: int | None = None) -> Markdown:
        """Go to a stage, add its starting code to the file, and show its task.

        With no number it stays at the present stage. What the file already holds is never changed.
        """
        progress, chosen = self.progress, self._stage(stage)
        # Latin-1 turns any bytes into text and back again unchanged.
        old = self.path.read_bytes().decode("latin-1") if self.path.exists() else ""
        new = old if old.strip() else STAGES[0].starting_code
        # Stages that were skipped define names that this one's task speaks of.
        for each in STAGES[min(progress.stage, chosen.number - 1) : chosen.number]:
            try:
                new = each.begun(new)
            except ValueError as error:
                raise ValueError(f"cannot add to {self.path}: {error}.") from None
        if new != old:
            write_atomically(self.path.resolve(), new.encode("latin-1"))
            news = f"The starting code is now in `{self.path}`. If you have it open, reload it."
        else:
            news = f"Your code is in `{self.path}`."
        progress.stage = chosen.number
        progress.save(self._progress_path)
        m, n, k = chosen.shape
        return Markdown(
            f"### Stage {chosen.number} of {len(STAGES)}: {chosen.title}\n\n{chosen.task}\n\n"
            f"**Goal:** {chosen.goal:.0%} of BLAS, at m, n, k = {m}, {n}, {k}.\n\n"
            f"{_this_cpu() if chosen.number > 1 else ''}{news}"
        )

    def check(
        self, stage: int | None = None, *, timed: bool = True, time_limit: float = 60
    ) -> Outcome:
        """Compile, check and time the file in other processes, and record its best speed.

        A speed counts only if the file is right and has the stage's idea.

        Parameters
        ----------
        stage : int, optional
            The stage to judge it by. By default, the present one.
        timed : bool
            If False, only check it.
        time_limit : float
            The seconds after which the check, or the timing, is stopped.
        """
        if not self.path.is_file():
            raise ValueError(f"there is no file {self.path}. Begin stage 1 to get one.")
        outcome = judge(Attempt(self.path, self._stage(stage), time_limit), timed)
        progress = self.progress
        best = progress.speeds.get(outcome.stage.number)
        if outcome.has_idea and outcome.speed and (not best or outcome.speed.gflops > best.gflops):
            progress.speeds[outcome.stage.number] = outcome.speed
            progress.save(self._progress_path)
        return outcome

    def hint(self, step: int = 1, stage: int | None = None) -> Markdown:
        """Show a hint. Step 1 says what to look at, and step 3 outlines the code."""
        hints = (chosen := self._stage(stage)).hints
        if step not in range(1, len(hints) + 1):
            raise ValueError(f"the hints are numbered 1 to {len(hints)}, and there is no {step!r}.")
        heading = f"**Stage {chosen.number}, hint {step} of {len(hints)}.**"
        return Markdown(f"{heading}\n\n{hints[int(step) - 1]}")

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the recorded speeds beside the shipped ladder, which is timed on first use."""
        return chart.draw(self.progress.speeds, chart.shipped_speeds(), ax)

    def _stage(self, number: int | None) -> Stage:
        return stages.stage(self.progress.stage if number is None else number)


def _this_cpu() -> str:
    """Return a paragraph with the facts that the sizes of blocks and tiles depend on."""
    registers, lanes = vector_registers()
    return (
        f"**This CPU** has an L2 cache of {cache_sizes()[1] // 1024:,} KiB, and {registers} vector "
        f"registers of {lanes} floats. A float is 4 bytes.\n\n"
    )
