"""`Source`, which is all that a language needs to load a hand-in."""

import json
import re
from collections.abc import Callable, Sequence
from functools import partial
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
    #: None leaves the choice to the language.
    function: str | None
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
        taken += [f"-I{folder}" for folder in header_folders(self.path)]
        return ["-pthread", "-lm", *taken, *self.flags]

    @property
    def workshop(self) -> Path:
        """The folder in which it is compiled."""
        (folder := self.folder / ("check" if self.checking else "time")).mkdir(exist_ok=True)
        return folder

    def built(
        self,
        target: str,
        name: str,
        text: str,
        make: Callable[..., Path],
        flags: Sequence[str] = (),
    ) -> Path:
        """Save `text` as `name`, and return the file `target`, which `make` makes of it once."""
        # The rename comes last, so a compiler that is killed leaves no half-written file.
        if not (made := self.workshop / f"built-{target}").exists():
            (path := self.workshop / name).write_text(text, encoding="utf-8")
            try:
                make(path, [*flags, *self.compiler_flags()]).rename(made)
            except compiler.CompileError as error:
                raise does_not_compile(str(error)) from None
            except toolchain.NoCompilerError as error:
                raise HandInError(str(error)) from None
        return made

    def library(
        self, name: str, text: str, link: Callable[..., Path], flags: Sequence[str]
    ) -> Path:
        """Return the shared library that is `built` from `text`."""
        return self.built(
            f"library{toolchain.SYSTEM.suffix}", name, text, partial(link, edit=self.edit), flags
        )

    def find(self, namespace: dict[str, Any]) -> list[Function]:
        """Return the function, from the names that Python code has defined."""
        if not callable(function := namespace.get(name := self.function or "gemm")):
            advice = "" if self.function else f": name another, as in {self.path}:matmul"
            raise HandInError(f"{self.path} has no function {name!r}{advice}")
        return [Function.of(function)]


def header_folders(file: Path) -> list[Path]:
    """Return where a file's own headers may be: beside it, or where a Makefile would put them."""
    return [file.resolve().parent / x for x in (".", "include", "../include")]


def read_text(path: Path) -> str:
    """Read UTF-8, UTF-16 or UTF-32. Any other byte, as in a comment in a code page, is replaced."""
    return path.read_text(json.detect_encoding(path.read_bytes()), errors="replace")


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
