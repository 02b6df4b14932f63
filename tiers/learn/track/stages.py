"""What each stage asks for. Its words and its starting code are in the folder `texts`."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tiers.testing.compiler import COMMENT_OR_STRING

TEXTS = Path(__file__).parent / "texts"
#: Until a stage deals with edges, sizes are multiples of this, which every usual tile divides.
WHOLE_TILES = 192
#: The first stages that have blocks, a kernel, vectors, a packed block and partial tiles.
BLOCKING, TILE, VECTORS, PACKING, EDGES = 2, 3, 4, 5, 6

# The products that are timed, as (m, n, k). The first has a B that is larger than most L3 caches,
# and few rows, so that slow code takes only seconds.
FEW_ROWS, SQUARE, RAGGED = (96, 3264, 3264), (1920, 1920, 1920), (1921, 1921, 1921)


@dataclass(frozen=True)
class Stage:
    """One step of the track."""

    number: int
    #: The speed to reach, as a share of NumPy's BLAS on the same product and the same threads.
    goal: float
    shape: tuple[int, int, int]
    #: A name that its starting code defines. A file that has it needs no starting code.
    adds: str
    #: Every size that it is checked on is a multiple of this.
    multiple_of: int = 1
    threaded: bool = False
    #: The function before which its starting code goes.
    goes_before: str = "gemm"

    @property
    def title(self) -> str:
        """Its name, in a few words."""
        return self._sections[0].partition("\n")[0].removeprefix("# ")

    @property
    def task(self) -> str:
        """What to do, and why, in Markdown."""
        return self._sections[0].partition("\n")[2].strip()

    @property
    def starting_code(self) -> str:
        """The C that is added to the learner's file."""
        return self._sections[1].strip().removeprefix("```c\n").removesuffix("```")

    @property
    def hints(self) -> list[str]:
        """Hints in Markdown, each giving away more than the last."""
        return [section.strip() for section in self._sections[2:]]

    def begun(self, source: str) -> str:
        """Return a learner's C with the starting code in it. Nothing that was there is changed."""
        # A comment's line breaks go too, so that no line seems to end inside one.
        code = COMMENT_OR_STRING.sub(lambda found: " " * len(found[0]), source)
        if re.search(rf"\b{self.adds}\b", code):
            return source
        function = rf"(?m)^[^;{{}}#\n]*\b({self.goes_before}|gemm)\s*\([^;{{}}]*\)\s*\{{"
        if not (header := re.search(function, code)):
            raise ValueError("it defines no function gemm, before which the starting code would go")
        # Go back to the end of the last declaration or directive, past the function's own comment.
        ends = re.finditer(r"(?:[;}][ \t\r]*|#(?:.*\\\r?\n)*.*)\n", code[: header.start()])
        place = max((end.end() for end in ends), default=0)
        piece = f"\n{self.starting_code}" if place else f"{self.starting_code}\n"
        if "\r\n" in source:
            piece = piece.replace("\n", "\r\n")
        return source[:place] + piece + source[place:]

    @cached_property
    def _sections(self) -> list[str]:
        (path,) = TEXTS.glob(f"{self.number}_*.md")
        return re.split(r"(?m)^## .*\n", path.read_text(encoding="utf-8"))


# Each goal is somewhat below what the reference solution reached with AVX2 and with AVX-512.
STAGES = (
    Stage(1, 0.04, FEW_ROWS, "gemm"),
    Stage(2, 0.14, FEW_ROWS, "KC"),
    Stage(3, 0.30, SQUARE, "kernel", WHOLE_TILES),
    Stage(4, 0.50, SQUARE, "vec", WHOLE_TILES, goes_before="kernel"),
    Stage(5, 0.60, SQUARE, "pack_b", WHOLE_TILES),
    Stage(6, 0.60, RAGGED, "edge_kernel"),
    Stage(7, 0.80, RAGGED, "two_loops"),
    Stage(8, 0.80, RAGGED, "five_loops", threaded=True),
)


def stage(number: int) -> Stage:
    """Return the stage with this number."""
    if number not in range(1, len(STAGES) + 1):
        raise ValueError(f"the stages are numbered 1 to {len(STAGES)}, and there is no {number!r}.")
    return STAGES[int(number) - 1]
