"""Does a hand-in multiply matrices itself, or call a library that does?

This is evidence for a marker to follow up. It finds the usual calls, and no disguised one.
"""

import dis
import inspect
import re
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from tiers.bench.cases import Case
from tiers.grading import languages
from tiers.grading.hand_in import HandIn
from tiers.grading.isolation import HandInError
from tiers.grading.languages import notebook
from tiers.grading.timing import unit_of
from tiers.testing.compiler import without_comments

#: The names of libraries' products, in Python.
PRODUCTS = re.compile(
    r"dot|vdot|multi_dot|tensordot|vecdot|inner|einsum|contract|matmul|__r?matmul__|matvec|vecmat"
    r"|(as)?matrix|mm|bmm|addmm|mv|(cblas_)?[sdcz]?gem[mv]"
)
#: The same in compiled code, where a bare name such as sgemm may be the hand-in's own.
COMPILED_PRODUCTS = re.compile(
    r"\b(cblas_\w+|cublas\w+|cutlass|bli_\w+|mkl_\w+|libxsmm\w+|cython_blas|[sdcz]gem[mv]_\b|dlopen)"
    rf"|\.({PRODUCTS.pattern})\(|(?<=[\w)\]]) *@"
)
# A call that is spread over several lines comes back to its first line.
FEW_CALLS = 3
# After this many lines of Python it is clear that the hand-in has loops of its own.
MOST_LINES = 50_000


def library_use(hand_in: HandIn, case: Case) -> tuple[str, str]:
    """Return "only" if a library does the whole product, or "partly", or ""; and what is called.

    Compiled code is read. Python is watched on one product, so that its own tests do not count.
    """
    source = notebook.home_of(hand_in.source()) if hand_in.suffix == ".ipynb" else hand_in.source()
    if languages.is_like_c(source.path.suffix):
        calls, only = _read(without_comments(source.text))
    elif source.path.suffix.lower() == ".pyx":
        calls, only = _read(re.sub(r'(?s:""".*?""")|#.*', "", source.text))
    else:
        try:
            calls, only = hand_in.isolated(_watch, case)
        except HandInError:  # The timing reports a failure on this shape.
            return "", ""
    return ("only" if only else "partly", ", ".join(calls)) if calls else ("", "")


def _read(code: str) -> tuple[list[str], bool]:
    calls = sorted({found[0].strip(" .(") for found in COMPILED_PRODUCTS.finditer(code)})
    # A product takes three loops. Fewer than two can only clear or copy.
    return calls, len(re.findall(r"\b(for|while)\b", code)) < 2


class _SeenEnough(BaseException):
    """Ends the call that is being watched."""


def _watch(hand_in: HandIn, case: Case) -> tuple[list[str], bool]:
    """Call the function, and count how often each line that calls a library runs."""
    function = hand_in.load(dtype=case.dtype, multiple_of=unit_of(case))
    homes = (hand_in.path.resolve().parent, hand_in.folder)
    call: Any = function.call.func if isinstance(function.call, partial) else function.call
    if name := _library_name(call, getattr(call, "__name__", ""), homes):
        return [name], True  # as in gemm = np.matmul

    calls_of_line: dict[tuple[CodeType, int], list[str]] = {}
    calls, lines = Counter[str](), 0

    def trace(frame: FrameType, event: str, _: Any) -> Any:
        nonlocal lines
        if event == "line":
            if (line := (frame.f_code, frame.f_lineno)) not in calls_of_line:
                calls_of_line[line] = _calls_in(frame, homes)
            calls.update(calls_of_line[line])
            if (lines := lines + 1) > MOST_LINES:
                raise _SeenEnough
        return trace if _is_own(frame.f_code.co_filename, homes) else None

    call = getattr(function.call, "py_func", function.call)  # Numba's source, before compiling
    sys.settrace(trace)
    with suppress(_SeenEnough):
        replace(function, call=call)(*case.operands()[:2])
    sys.settrace(None)
    places = sum(map(bool, calls_of_line.values()))
    return list(calls), max([places, *calls.values()]) <= FEW_CALLS


def _calls_in(frame: FrameType, homes: tuple[Path, ...]) -> list[str]:
    """Return the libraries' products that the frame's present line names."""
    names, found = {**frame.f_globals, **frame.f_locals}, []
    value = None  # What the last instruction loaded, as far as that is known without running it.
    for step in dis.get_instructions(frame.f_code):
        if step.positions is None or step.positions.lineno != frame.f_lineno:
            continue
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            value = inspect.getattr_static(value, step.argval, None)
            found.append(_library_name(value, step.argval, homes))
        elif step.opname.startswith(("LOAD_GLOBAL", "LOAD_FAST", "LOAD_DEREF")):
            value = names.get(step.argval)
            found.append(_library_name(value, getattr(value, "__name__", ""), homes))
        else:
            value = None
            found.append("@" if step.opname == "BINARY_OP" and "@" in step.argrepr else None)
    return list(filter(None, found))


def _library_name(value: Any, name: str, homes: tuple[Path, ...]) -> str | None:
    """Return `name` if it is that of a product, and `value` is not the hand-in's own code."""
    name = str(name).removeprefix("function ")  # SciPy's BLAS wrappers are named like that.
    # A function with argtypes comes from ctypes, which is how a hand-in calls its own C.
    if not PRODUCTS.fullmatch(name) or hasattr(value, "argtypes"):
        return None
    value = getattr(value, "py_func", value)
    module = sys.modules.get(getattr(value, "__module__", None) or "")
    file = value.__code__.co_filename if inspect.isfunction(value) else None
    file = file or getattr(module, "__file__", None) or ""
    return None if _is_own(file, homes) else name


def _is_own(file: str, homes: tuple[Path, ...]) -> bool:
    """Tell whether a file is the hand-in, one of its neighbours, or a cell of its notebook."""
    inside = any(map(Path(file).is_relative_to, homes)) and "site-packages" not in file
    return inside or file.startswith("<code cell")
