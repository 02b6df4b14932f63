"""`HandIn`, a file named as ``FILE`` or ``FILE:FUNCTION``, and the `Verdict` of its check."""

import json
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from tiers.grading import forms, languages
from tiers.grading.isolation import MEMORY_LIMIT, TIME_LIMIT, HandInError, run_isolated
from tiers.grading.languages import LANGUAGES
from tiers.grading.languages.source import Source, read_text
from tiers.testing import compiler
from tiers.testing.cases import EMPTY_SHAPES, Case, Types
from tiers.testing.checker import check_gemm, read_options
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
        return check_isolated(self, options, **self.limits)

    def prepare(self) -> None:
        """Get its compiler ready, since what that needs on first use must not count as its time."""
        if self.suffix != ".py":
            compiler.prepare("C" if self.suffix in (".c", ".pyx", ".ipynb") else "C++")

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


def check_isolated(subject: HandIn | str, options: dict[str, Any], **limits: Any) -> Verdict:
    """Check a hand-in or a tier in a new process."""
    options = options | {"dtypes": read_options(**options)[0]}
    if isinstance(subject, HandIn):
        subject.prepare()
    # The process may never return, so it writes down its last call, and all that it knows so far.
    last_call, so_far = compiler.saved("last_call", ""), compiler.saved("so_far", "{}")
    try:
        found = run_isolated(
            _check, subject, options, last_call, so_far, environment=LITTERED_HEAP, **limits
        )
    except HandInError as error:
        call, found = last_call.read_text("utf-8"), json.loads(so_far.read_bytes() or "{}")
        message = f"{error}. Its last call was {call}" if call else str(error)
        if "status" in found:  # Only the empty cases were left.
            found["note"] = f"{NO_EMPTY}: {message}"
        else:
            found |= {"status": error.status, "message": message, "details": error.details}
    return Verdict(**found | {"failures": [Failure(**x) for x in found.get("failures", [])]})


def _check(
    subject: HandIn | str, options: dict[str, Any], last_call: Path, so_far: Path
) -> dict[str, Any]:
    if isinstance(subject, str):
        options["empty"] = options.get("empty") is not False
        return _fields(check_gemm(subject, **options))

    def note(a: Any, b: Any) -> None:
        last_call.write_text(f"m={a.shape[0]}, n={b.shape[1]}, k={a.shape[1]}, {a.dtype}", "utf-8")

    asked, unit, empty = options["dtypes"], options.get("multiple_of", 1), options.get("empty")
    function = subject.load(True, dtype=asked and asked[0], multiple_of=unit, watch=note)
    found = {"form": str(function), "dtype": function.dtype}
    so_far.write_text(json.dumps(found), "utf-8")
    if function.form and asked and function.dtype not in asked:
        last_call.write_bytes(b"")  # No call is to blame.
        raise HandInError(f"wrong arguments: it takes {function.dtype}, and must take {asked[0]}")
    # Of several dtypes, compiled code is checked in the one that it has.
    options |= {"dtypes": None if function.form else asked, "empty": bool(empty)}
    found |= _fields(report := check_gemm(function, **options))
    if report and empty is None and unit == 1:
        so_far.write_text(json.dumps(found), "utf-8")
        tried = Subject(function, read_options(**options)[1], 0)
        for shape in EMPTY_SHAPES:
            case = tried.fitted(Case(*shape, Types(*[function.dtype] * 3)))
            if symptom := tried.attempt(case):
                return found | {"note": f"{NO_EMPTY}: with {case}, {symptom.text}"}
    return found


def _fields(report: Report) -> dict[str, Any]:
    status, message = (
        ("passed", f"{report.cases} cases") if report else ("failed", report.failures[0].cause)
    )
    failures = list(map(asdict, report.failures))
    return {"status": status, "message": message, "cases": report.cases, "failures": failures}
