"""A hand-in in C or C++. It is compiled with an adapter, which calls its function."""

import ctypes
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tiers.grading.isolation import HandInError, die_of
from tiers.grading.languages import declarations
from tiers.grading.languages.declarations import CALLER, WANTED, Declaration
from tiers.grading.languages.source import Source, header_folders, openmp_note, read_text
from tiers.testing import compiler
from tiers.testing.frames import GUARD
from tiers.testing.functions import Function

# Hidden functions can be inlined, and one named like the C library's is not replaced by it.
# Unused ones are dropped, so a `main` may call what another file defines.
FLAGS = (
    *("-fvisibility=hidden", "-ffunction-sections"),
    "-Wl,-dead_strip" if sys.platform == "darwin" else "-Wl,--gc-sections",
)
CTYPES = {"matrix": ctypes.c_void_p, "size": ctypes.c_longlong, "scalar": ctypes.c_double}


def load(source: Source) -> list[Function]:
    """Compile the file, and return the readings of its function."""
    cpp = source.path.suffix.lower() != ".c"
    name = re.sub(r"^-|[^\w.-]", "_", source.path.stem) + (".cpp" if cpp else ".c")
    near = (x for folder in header_folders(source.path) for x in folder.glob("*.h*"))
    headers = [x for x in near if x.suffix in (".h", ".hpp") and x.is_file()]
    if any(b"\0" in x.read_bytes() for x in headers):  # The compiler cannot read UTF-16.
        for header in reversed(headers):  # Copy all, since one may include another.
            (source.workshop / header.name).write_text(read_text(header), "utf-8")
    expanded = source.built("expanded.txt", name, source.text, _expand)
    code = _own_part(expanded.read_text("utf-8", "replace"))
    try:
        declared = declarations.find(code, source.function, str(source.path))
    except HandInError:  # A missing brace hides a function, and the compiler says that better.
        source.built("unused", name, source.text, compiler.link, FLAGS)
        raise
    try:
        text = f"{source.text}\n{declared.adapter(code, cpp)}"
        entry = ctypes.CDLL(str(source.library(name, text, compiler.link, FLAGS))).hand_in
    except HandInError as error:
        if CALLER not in str(error):
            raise
        raise HandInError(f"wrong arguments in {declared.name}: {WANTED}", error.details) from None
    except OSError as error:
        cause = str(error).rpartition(".so: ")[2]
        note = openmp_note(cause) or ". It is linked with no other file" * ("symbol" in cause)
        raise HandInError(f"it compiles, but does not load: {cause}{note}") from None
    return readings(declared, caller(declared, entry))


def caller(declared: Declaration, entry: Any) -> Callable[..., None]:
    """Return a function that gives sizes, scalars and arrays to the adapter `entry`."""
    taken = [x for x in declared.parameters if x.kind in CTYPES]
    entry.argtypes, entry.restype = [CTYPES[x.kind] for x in taken], None
    tables = [place for place, x in enumerate(taken) if x.stars == 2]

    def call(values: list[Any], m: int, n: int) -> None:
        for place in tables:  # Each has rows to spare, for code that strays or mixes up the sizes.
            x, rows = values[place], GUARD + max(size for size in values if isinstance(size, int))
            values[place] = x.ctypes.data + max(x.strides) * np.arange(rows)
        try:
            entry(*(x.ctypes.data if hasattr(x, "ctypes") else x for x in values))
        except OSError as fault:
            die_of(fault)

    return call


def readings(declared: Declaration, call: Callable[..., None], **more: Any) -> list[Function]:
    """Return a function for each form that the declaration allows."""
    return [Function(call, declared.name, True, x, declared.dtype, **more) for x in declared.forms]


def _expand(path: Path, flags: list[str]) -> Path:
    alone = (x for x in flags if not x.endswith((".c", ".cpp")))  # A user may link other files.
    compiler.translate(path, [*alone, "-E", "-w"])
    return path.with_suffix(".txt")


def _own_part(expanded: str) -> str:
    """Drop the system's headers from the preprocessor's output. Its marks flag those with a 3."""
    pieces = re.findall(r'(?ms)^# \d+ (".*?")([ \d]*)$(.*?)(?=^# \d|\Z)', expanded)
    own = {file for file, flags, _ in pieces if "3" not in flags}
    return "".join(text for file, _, text in pieces if file in own)
