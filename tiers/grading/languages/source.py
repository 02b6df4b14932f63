"""`Source`, which is all that a language needs to load a hand-in."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tiers import toolchain
from tiers.grading.isolation import HandInError
from tiers.testing import compiler
from tiers.testing.functions import Function

NO_OPENMP = "This compiler lacks OpenMP. Name one that has it in CC."
FIRST_ERROR = re.compile(r".*(\berror\b:|\.pyx:\d+:\d+:|undefined reference|referenced from).*")


class Source(NamedTuple):
    """Code in one language, and the name of the function that is wanted from it."""

    #: The file, as its name was typed. For a notebook, `text` may be one cell of it.
    path: Path
    text: str
    function: str
    #: Where to compile it. A library that an earlier process left there is used again.
    folder: Path
    flags: tuple[str, ...] = ()
    #: Whether it will be checked and not timed, so that it can be built to show its mistakes.
    checking: bool = False
    edit: compiler.Edit | None = None

    def compiler_flags(self) -> list[str]:
        """Return the flags for C, or for the C that Cython writes."""
        # Code that uses no OpenMP loses nothing by the flag, and a header may hide such a use.
        wanted = [compiler.OPENMP, *[compiler.FILL_LOCALS] * self.checking]
        taken = [flag for flag in wanted if not compiler.refusal([flag])]
        taken += ["-DGEMM_TIERS_CHECKING"] * self.checking  # See toolchain/libc/stdlib.h.
        return ["-pthread", "-lm", f"-I{self.path.resolve().parent}", *taken, *self.flags]

    def built(self, name: str, text: str, link: Callable[..., Path], flags: Sequence[str]) -> Path:
        """Save `text` as `name`, and return the library that `link` makes of it."""
        (folder := self.folder / ("check" if self.checking else "time")).mkdir(exist_ok=True)
        # The rename comes last, so a compiler that is killed leaves no half-written library.
        if not (library := folder / f"built{toolchain.SYSTEM.suffix}").exists():
            (folder / name).write_text(text, encoding="utf-8")
            try:
                flags = [*flags, *self.compiler_flags()]
                link(folder / name, flags, edit=self.edit).rename(library)
            except compiler.CompileError as error:
                raise does_not_compile(str(error)) from None
            except toolchain.NoCompilerError as error:
                raise HandInError(str(error)) from None
        return library

    def find(self, namespace: dict[str, Any]) -> Function:
        """Return the function, from the names that the code has defined."""
        if not callable(function := namespace.get(self.function)):
            raise HandInError(f"{self.path} has no function {self.function!r}")
        return Function.of(function)


def does_not_compile(said: str) -> HandInError:
    """Sum up what a compiler said by its first error."""
    details = said.partition("does not compile:\n")[2].strip() or said
    first = FIRST_ERROR.search(details)
    line = first[0] if first else details.splitlines()[0]
    return HandInError(f"it does not compile: {line}{openmp_note(line)}", details)


def openmp_note(complaint: str) -> str:
    """Say so if what a compiler or a loader misses is OpenMP, which is no fault of the code."""
    if re.search(r"\b_*(omp\.h|omp_\w+|kmpc_\w+)", complaint) and not compiler.has_own_openmp():
        stand_in = "" if compiler.refusal([compiler.OPENMP]) else " Our stand-in has only a part."
        return f". {NO_OPENMP}{stand_in}"
    return ""
