"""`HandIn`, a file named as ``FILE`` or ``FILE:FUNCTION``, and the `Verdict` of its check."""

import os
import pickle
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from tiers.grading import forms, languages
from tiers.grading.isolation import MEMORY_LIMIT, TIME_LIMIT, HandInError, run_isolated
from tiers.grading.languages import LANGUAGES
from tiers.grading.languages.source import Source, read_text
from tiers.testing import compiler
from tiers.testing.cases import EMPTY_SHAPES, Case, Options, Types
from tiers.testing.checker import check_gemm
from tiers.testing.functions import Function
from tiers.testing.report import Failure, Report
from tiers.testing.subjects import Subject

# With these, glibc's malloc fills all that it returns with the byte 0xFE, which is a huge float.
LITTERED_HEAP = {"MALLOC_PERTURB_": "1", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
NO_EMPTY = "it cannot take a size of 0"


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
    form, dtype : str
        How its function was called, in words, and the first dtype that it was given.
    note : str
        What is wrong with it, but no failure: that it cannot take a size of 0.
    """

    status: str
    message: str
    cases: int = 0
    failures: list[Failure] = field(default_factory=list)
    details: str = ""
    form: str = ""
    dtype: str = ""
    note: str = ""

    @classmethod
    def of(cls, report: Report, **more: Any) -> Self:
        """Sum up what `check_gemm` found."""
        message = f"{report.cases} cases" if report else report.failures[0].cause
        return cls("passed" if report else "failed", message, report.cases, report.failures, **more)

    @property
    def ok(self) -> bool:
        """Whether it passed."""
        return self.status == "passed"

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        labelled = {"form:": self.form, "note:": self.note}.items()
        more = [f"{label:<14} {text}" for label, text in labelled if text]
        more.append(str(self.failures[0]) if self.failures else self.details)
        return "\n".join([f"{self.status}: {self.message}", *more]).rstrip()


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
    """A function in Python, Cython, a notebook, C, C++ or CUDA, run in a process of its own.

    This is no sandbox: the code can do whatever you can.

    Parameters
    ----------
    subject : str or path
        ``"FILE:FUNCTION"``. ``"FILE"`` alone means the function ``gemm``, or else the one
        function in C, C++ or CUDA that has the parameters of a product.
    form : str
        What may not be inferred, such as ``"n, a, b, c, column-major, adds"``.
    flags : list of str
        More flags for the compiler.
    time_limit, memory_limit : float
        The seconds and the bytes that each of its processes may use, compiling included.

    Raises
    ------
    ValueError
        If there is no such file, or `form` is none.
    """

    def __init__(
        self,
        subject: str | os.PathLike[str],
        *,
        form: str = "",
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
        self.function, self.fixed = function, forms.Fixed.of(form)
        if function and not function.isidentifier():
            raise ValueError(f"{function!r} cannot be the name of a function")
        if not self.path.is_file():
            raise ValueError(f"there is no file {file}")
        self.flags, self.folder = tuple(flags), compiler.new_folder()
        self.edit: compiler.Edit | None = None
        self.limits: dict[str, Any] = {"time_limit": time_limit, "memory_limit": memory_limit}

    def check(self, **options: Any) -> Verdict:
        """Run `check_gemm` on it, with these options. No fault of the hand-in's raises.

        By default `dtypes` is the hand-in's own, and a size of 0 that it cannot take gets only a
        note. With ``empty=True`` that is a failure.
        """
        # The process may never return, so before each call it writes down all that it knows.
        checked, diary = Options(**options), compiler.saved("diary", "")
        try:
            verdict: Verdict = self.isolated(_check, checked, diary, environment=LITTERED_HEAP)
        except HandInError as error:
            notes = diary.read_bytes()
            verdict, call = pickle.loads(notes) if notes else (Verdict("error", ""), "")
            message = f"{error}. Its last call was {call}" if call else str(error)
            if verdict:  # Only the empty cases were left.
                return replace(verdict, note=f"{NO_EMPTY}: {message}")
            return replace(verdict, status=error.status, message=message, details=error.details)
        return verdict

    def isolated(self, job: Callable[..., Any], *args: Any, **settings: Any) -> Any:
        """Return ``job(self, *args)`` from `run_isolated`, by default within its own limits."""
        if self.suffix != ".py":  # What its compiler needs on first use must not count as its time.
            compiler.prepare("C" if self.suffix in (".c", ".pyx", ".ipynb") else "C++")
        return run_isolated(job, self, *args, **self.limits | settings)

    def source(self, checking: bool = False) -> Source:
        """Read the file."""
        text = read_text(self.path)
        return Source(self.path, text, self.function, self.folder, self.flags, checking, self.edit)

    def load(
        self,
        checking: bool = False,
        *,
        dtype: str | None = None,
        multiple_of: int = 1,
        watch: Callable[[Any, Any], object] | None = None,
    ) -> Function:
        """Compile and run the file in this process, and return its function.

        To settle its form, it is called on sizes that are multiples of `multiple_of`, and in
        `dtype` unless its declaration names one.
        """
        # It may import its neighbours, but a neighbour named random.py must not hide the library's.
        sys.path.append(str(self.path.resolve().parent))
        readings = [replace(x, watch=watch) for x in languages.load(self.source(checking))]
        return forms.settle(readings, self.fixed, dtype, multiple_of)


def _check(hand_in: HandIn, options: Options, diary: Path) -> Verdict:
    verdict, asked, unit = Verdict("error", ""), options.dtypes, options.multiple_of

    def note(a: Any, b: Any) -> None:
        call = f"m={a.shape[0]}, n={b.shape[1]}, k={a.shape[1]}, {a.dtype}"
        diary.write_bytes(pickle.dumps((verdict, call)))

    function = hand_in.load(True, dtype=asked and asked[0], multiple_of=unit, watch=note)
    verdict = replace(verdict, form=str(function), dtype=function.dtype)
    if function.form and asked and function.dtype not in asked:
        message = f"wrong arguments: it takes {function.dtype}, and must take {asked[0]}"
        return replace(verdict, message=message)
    report = check_gemm(function, **vars(options))
    verdict = Verdict.of(report, form=verdict.form, dtype=verdict.dtype)
    if verdict and options.empty is None and unit == 1:
        tried = Subject(function, options)
        for shape in EMPTY_SHAPES:
            case = tried.fitted(Case(*shape, Types(*[function.dtype] * 3)))
            if symptom := tried.attempt(case):
                return replace(verdict, note=f"{NO_EMPTY}: with {case}, {symptom.text}")
    return verdict
