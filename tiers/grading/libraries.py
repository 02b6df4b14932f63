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
from math import gcd
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np

from tiers.grading import languages
from tiers.grading.hand_in import HandIn
from tiers.grading.isolation import HandInError, run_isolated
from tiers.grading.languages import notebook
from tiers.grading.languages.source import Source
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


class LibraryUse(NamedTuple):
    """`extent` is "only" if a library does the whole product, "partly", or "" for not at all."""

    extent: str = ""
    calls: str = ""


def library_use(hand_in: HandIn, shape: tuple[int, int, int], dtype: str) -> LibraryUse:
    """Read compiled code. Watch Python on one product, so that its own tests do not count."""
    source = hand_in.source()
    if hand_in.suffix == ".ipynb":
        source = notebook.home_of(source)
    if languages.is_like_c(source.path.suffix) or source.path.suffix.lower() == ".pyx":
        return _read(source)
    try:
        return LibraryUse(*run_isolated(_watch, hand_in, shape, dtype, **hand_in.limits))
    except HandInError:  # The timing reports a failure on this shape.
        return LibraryUse()


def _read(source: Source) -> LibraryUse:
    if source.path.suffix.lower() == ".pyx":
        code = re.sub(r'(?s:""".*?""")|#.*', "", source.text)
    else:
        code = without_comments(source.text)
    calls = sorted({found[0].strip(" .(") for found in COMPILED_PRODUCTS.finditer(code)})
    if not calls:
        return LibraryUse()
    # A product takes three loops. Fewer than two can only clear or copy.
    loops = len(re.findall(r"\b(for|while)\b", code))
    return LibraryUse("partly" if loops > 1 else "only", ", ".join(calls))


class _SeenEnough(BaseException):
    """Ends the call that is being watched."""


def _watch(hand_in: HandIn, shape: tuple[int, int, int], dtype: str) -> LibraryUse:
    """Call the function, and count how often each line that calls a library runs."""
    function, (m, n, k) = hand_in.load(dtype=dtype, multiple_of=gcd(*shape, 64)), shape
    homes = (hand_in.path.resolve().parent, hand_in.folder)
    call: Any = function.call.func if isinstance(function.call, partial) else function.call
    if name := _library_name(call, getattr(call, "__name__", ""), homes):
        return LibraryUse("only", name)  # as in gemm = np.matmul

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
        replace(function, call=call)(np.ones((m, k), dtype), np.ones((k, n), dtype))
    sys.settrace(None)
    if not calls:
        return LibraryUse()
    only = max(calls.values()) <= FEW_CALLS and sum(map(bool, calls_of_line.values())) <= FEW_CALLS
    return LibraryUse("only" if only else "partly", ", ".join(calls))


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
