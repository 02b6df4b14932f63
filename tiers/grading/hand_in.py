"""`HandIn`, a file named as ``FILE`` or ``FILE:FUNCTION``, and the `Verdict` of its check."""

import os
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from tiers.grading import languages
from tiers.grading.isolation import MEMORY_LIMIT, TIME_LIMIT, HandInError, run_isolated
from tiers.grading.languages import LANGUAGES
from tiers.grading.languages.source import Source
from tiers.testing import compiler
from tiers.testing.checker import check_gemm, read_options
from tiers.testing.functions import Function
from tiers.testing.report import Failure

#: These have a fixed signature in float32, and their function is `gemm` unless another is named.
RAW_SUFFIXES = (".c", ".cu")
# With these, glibc's malloc fills all that it returns with the byte 0xFE, which is a huge float.
LITTERED_HEAP = {"MALLOC_PERTURB_": "1", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}


@dataclass(frozen=True)
class Verdict:
    """What the check of a hand-in found. ``print`` shows all of it.

    Attributes
    ----------
    status : {"passed", "failed", "error", "crash", "timeout"}
        "error" is a file that does not compile or load. "crash" includes too much memory.
    message : str
        One line. For "failed" it is the likely cause.
    cases : int
        How many cases were tried, or 0 if the check did not end.
    failures : list of Failure
        One for each dtype that failed.
    details : str
        What the compiler said, if it refused the code.
    """

    status: str
    message: str
    cases: int = 0
    failures: list[Failure] = field(default_factory=list)
    details: str = ""

    @property
    def ok(self) -> bool:
        """Whether it passed."""
        return self.status == "passed"

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        more = self.failures[0] if self.failures else self.details
        return f"{self.status}: {self.message}\n{more}".rstrip()


def is_hand_in(subject: str) -> bool:
    """Tell a file from a tier's name."""
    return split(subject)[0].lower().endswith(tuple(LANGUAGES))


def split(subject: str) -> tuple[str, str | None]:
    """Return the file and the function, if one is named. A file's name may hold a colon too."""
    if subject.lower().endswith(tuple(LANGUAGES)):
        return subject, None
    file, _, function = subject.rpartition(":")
    return file, function or None


class HandIn:
    """A function in a .py, .ipynb, .pyx, .c or .cu file, which runs in a process of its own.

    This is no sandbox: the code can do whatever you can.

    Parameters
    ----------
    subject : str or path
        ``"FILE:FUNCTION"``. For C and CUDA, ``"FILE"`` alone means the function ``gemm``.
    flags : list of str
        More flags for the compiler.
    time_limit, memory_limit : float
        The seconds and the bytes that each of its processes may use, compiling included.

    Raises
    ------
    ValueError
        If there is no such file, or no function is named.
    """

    def __init__(
        self,
        subject: str | os.PathLike[str],
        *,
        flags: Sequence[str] = (),
        time_limit: float = TIME_LIMIT,
        memory_limit: float = MEMORY_LIMIT,
    ) -> None:
        self.name = os.fspath(subject)
        file, function = split(self.name)
        self.path = Path(os.path.expanduser(file))
        self.suffix = self.path.suffix.lower()
        if self.suffix not in LANGUAGES:
            raise ValueError(f"{self.name} is no hand-in: it must end in {', '.join(LANGUAGES)}")
        self.raw = self.suffix in RAW_SUFFIXES
        if function is None and not self.raw:
            raise ValueError(f"name the function too, as in {file}:gemm")
        self.function = function or "gemm"
        if not self.function.isidentifier():
            raise ValueError(f"{self.function!r} cannot be the name of a function")
        if not self.path.is_file():
            raise ValueError(f"there is no file {file}")
        self.flags, self.folder = tuple(flags), compiler.new_folder()
        self.edit: compiler.Edit | None = None
        self.limits: dict[str, Any] = {"time_limit": time_limit, "memory_limit": memory_limit}

    def check(self, **options: Any) -> Verdict:
        """Run `check_gemm` on it, with these options. No fault of the hand-in's raises."""
        return check_isolated(self, options, **self.limits)

    def prepare(self) -> None:
        """Get its compiler ready, since what that needs on first use must not count as its time."""
        if self.suffix != ".py":
            compiler.prepare("C++" if self.suffix == ".cu" else "C")

    def source(self, checking: bool = False) -> Source:
        """Read the file. A byte that is not UTF-8, as in an old comment, is replaced."""
        text = self.path.read_text("utf-8-sig", errors="replace")
        return Source(self.path, text, self.function, self.folder, self.flags, checking, self.edit)

    def load(self, checking: bool = False) -> Function:
        """Compile and run the file in this process, and return its function."""
        # It may import its neighbours, but a neighbour named random.py must not hide the library's.
        sys.path.append(str(self.path.resolve().parent))
        return languages.load(self.source(checking))


def check_isolated(subject: HandIn | str, options: dict[str, Any], **limits: Any) -> Verdict:
    """Check a hand-in or a tier in a new process."""
    read_options(**options)
    if isinstance(subject, HandIn):
        subject.prepare()
    last_call = compiler.saved("last_call", "")
    try:
        found = run_isolated(
            _check, subject, options, last_call, environment=LITTERED_HEAP, **limits
        )
    except HandInError as error:
        call = last_call.read_text("utf-8").strip()
        message = f"{error}. Its last call was {call}" if call else str(error)
        return Verdict(error.status, message, details=error.details)
    cases, failures = found["cases"], [Failure(**failure) for failure in found["failures"]]
    if failures:
        return Verdict("failed", failures[0].cause, cases, failures)
    return Verdict("passed", f"{cases} cases", cases)


def _check(subject: HandIn | str, options: dict[str, Any], last_call: Path) -> dict[str, Any]:
    if isinstance(subject, str):
        return asdict(check_gemm(subject, **options))
    function = subject.load(checking=True)

    def noted(a: Any, b: Any, *c: Any) -> Any:
        """Write the call down first, as it may never return."""
        last_call.write_text(f"m={a.shape[0]}, n={b.shape[1]}, k={a.shape[1]}, {a.dtype}", "utf-8")
        return function.call(a, b, *c)

    return asdict(check_gemm(replace(function, call=noted), **options))
