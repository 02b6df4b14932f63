"""A learner's file at one stage, and the experiments that can be made on it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from tiers.core.parallel.threads import default_threads
from tiers.grading.forms import PLAIN
from tiers.grading.grade import Grade
from tiers.grading.hand_in import LITTERED_HEAP, HandIn
from tiers.grading.isolation import HandInError
from tiers.grading.languages.source import read_text
from tiers.learn.track import ideas, speed
from tiers.learn.track.sanitizer import Run, Sanitized, has_sanitizer
from tiers.learn.track.stages import Stage
from tiers.learn.track.tracing import trace
from tiers.testing import compiler
from tiers.why import explain

SIZES = ("MR", "NR", "MC", "KC", "NC")


@dataclass
class Attempt:
    """The file at `path`, judged by the rules of `stage`. Its code runs in other processes only."""

    path: Path
    stage: Stage
    time_limit: float

    @cached_property
    def text(self) -> str:
        """The file's code."""
        return read_text(self.path)

    @cached_property
    def hand_in(self) -> HandIn:
        """The file, as `tiers.grading` runs it."""
        return HandIn(f"{self.path}:gemm", form=PLAIN, time_limit=self.time_limit)

    @property
    def threads(self) -> int:
        """How many threads it, and BLAS, may use."""
        return default_threads() if self.stage.threaded else 1

    def grade(self, timed: bool) -> Grade:
        """Check it, and if it is right, time it beside BLAS."""
        unit = self.stage.multiple_of
        verdict = self.hand_in.check(dtypes="float32", empty=True, multiple_of=unit)
        records = speed.time(self.hand_in, self.stage, self.threads) if timed and verdict else []
        return Grade(self.hand_in.name, verdict, records)

    def edited(self, text: str) -> Self:
        """Return an attempt on a temporary file that holds `text`."""
        return replace(self, path=compiler.saved("edited.c", text))

    def missing_idea(self) -> str | None:
        """Say which technique it lacks, of those up to its stage. It must be right."""
        return ideas.missing(self.hand_in, self.stage)

    def cause(self, gflops: float | None) -> str:
        """Say what holds one thread back, if its code shows that. Without a rate, it is timed."""
        try:
            return explain(self.hand_in, self.stage.shape, gflops=gflops).brief
        except HandInError:
            return ""

    def trace(self, m: int, n: int, k: int) -> str | None:
        """Look for a wrong address, in a product of these sizes."""
        try:
            found: str | None = self.hand_in.isolated(trace, m, n, k, environment=LITTERED_HEAP)
        except HandInError:
            return None
        return found

    def run(self, shape: tuple[int, int, int]) -> Run:
        """Run it on one product, with every load and store checked."""
        return self._sanitized.run(shape)

    @cached_property
    def faulty_run(self) -> Run | None:
        """The first of a few products on which it leaves its arrays or never ends."""
        if not has_sanitizer():
            return None
        unit = self.stage.multiple_of
        # These sizes reach into a second block. The limit keeps a huge block from taking minutes.
        m, n, k = (
            (min(self.sizes.get(block, 2), 2048) // unit + 1) * unit for block in ("MC", "NC", "KC")
        )
        shapes = [(1, 1, 1), (13, n, k), (m, 3, k)] if unit == 1 else [(unit,) * 3, (unit, n, k)]
        return next((run for run in map(self.run, shapes) if run.fault), None)

    def warned_line(self, warning: str) -> int | None:
        """Return the first line that gets this warning from the compiler."""
        try:
            self._translate(self.text, ["-S", "-O0", f"-Werror={warning}"])
        except compiler.CompileError as error:
            if found := re.search(rf"edited\.c:(\d+):.*{warning}\]", str(error)):
                return int(found[1])
        return None

    def quote(self, number: int) -> str:
        """Return a line of the file, with its number."""
        line = self.text.split("\n")[number - 1 : number]
        return f"{number:>5} | {''.join(line).strip()}"

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The values that the preprocessor gives to those of `SIZES` that are macros."""
        question = "".join(f'\n"{name} is" {name};' for name in SIZES)
        try:
            answer = self._translate(f"{self.text}\n{question}\n", ["-E", "-P"])
        except (compiler.CompileError, OSError):
            return {}
        sizes = {}
        for name, formula in re.findall(r'"(\w+) is"([\d\s()*+-]+);', answer):
            try:  # It holds only digits, brackets and signs, which C and Python read alike.
                sizes[name] = int(eval(formula.strip()))
            except (SyntaxError, TypeError):
                continue
        return {name: size for name, size in sizes.items() if size > 0}

    @cached_property
    def _flags(self) -> list[str]:
        return self.hand_in.source().compiler_flags()

    @cached_property
    def _sanitized(self) -> Sanitized:
        return Sanitized(self.text, self._flags, min(self.threads, 4), self.time_limit)

    def _translate(self, text: str, flags: Sequence[str]) -> str:
        return compiler.translate(self.edited(text).path, [*self._flags, *flags])
