"""The tally counts and times calls, by the caller's line, the function, the dtype and the verdict.

Its rows lie in memory that processes can share, since a pool's workers are killed before they could
report. A process adds only to rows of its own, so it needs no lock.
"""

import ctypes
import mmap
import os
import sys
from collections import defaultdict
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from tiers.interop.accelerate.hooks import increment

#: We name the line that called into these.
LIBRARIES = {"numpy", "pandas", "torch", "opt_einsum", "tiers"}
#: The lines in each table of the report.
MOST_LINES = 10


class Row(NamedTuple):
    """The calls that one line made in one process, of one function and dtype, with one verdict."""

    place: str
    function: str
    why_left: str
    dtype: str
    operands: str  # Those of one of its slowest calls.
    calls: int
    seconds: float
    process: int


class _SharedRow(ctypes.Structure):
    _fields_ = (
        *[(name, ctypes.c_int64) for name in ("calls", "nanoseconds", "longest", "process")],
        ("text", ctypes.c_char * 480),  # A Row's texts, one a line.
    )


class Tally:
    """Its first row counts the claims for a row. The next two take the calls that got none."""

    def __init__(self, memory: mmap.mmap | None = None) -> None:
        memory = memory or mmap.mmap(-1, 1 << 22)
        self._rows = (_SharedRow * (len(memory) // ctypes.sizeof(_SharedRow))).from_buffer(memory)
        self._own: dict[Any, _SharedRow] = {}
        for row, why in zip(self._rows[1:3], (b"", b"various"), strict=True):
            row.text, row.longest = b"elsewhere\n\n" + why, 1 << 61

    def add(self, name: str, why: str | None, operands: Any, nanoseconds: int, weight: int) -> None:
        """Count a call that stands for `weight` calls."""
        place = _place_of(sys._getframe())
        dtype = next((x.dtype for x in operands if isinstance(x, np.ndarray)), None)
        key = place, name, why, dtype, os.getpid()
        if (row := self._own.get(key)) is None:
            number = 3 + increment(ctypes.addressof(self._rows))
            row = self._own[key] = self._rows[number if number < len(self._rows) else 1 + bool(why)]
        # Text is slow to make, so it is renewed only for a call that took much longer.
        if nanoseconds >= 2 * row.longest:
            words = " ".join([_in_short(x) for x in operands if x is not None])
            text = "\n".join([place[-250:], name, why or "", str(dtype), words])
            row.text = text.encode(errors="replace")[: _SharedRow.text.size]
            row.longest, row.process = nanoseconds + 1, os.getpid()
        row.calls += weight
        row.nanoseconds += weight * nanoseconds

    def read(self) -> list[Row]:
        """Return the rows of all processes."""
        found = []
        for row in self._rows[1 : 3 + self._rows[0].calls]:
            texts = row.text.decode(errors="replace").split("\n") + [""] * 4
            found.append(Row._make([*texts[:5], row.calls, row.nanoseconds / 1e9, row.process]))
        return [row for row in found if row.calls]


def _place_of(frame: FrameType) -> str:
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in LIBRARIES:
        frame = frame.f_back
    file = frame.f_code.co_filename
    if file == "<dynamic-code>":  # That is what cloudpickle leaves for joblib's and Dask's workers.
        file = frame.f_globals.get("__file__", file)
    return f"{file}:{frame.f_lineno}"


def _in_short(x: object) -> str:
    if isinstance(x, np.ndarray):
        return f"{x.dtype.name}[{','.join(map(str, x.shape))}]"
    return " ".join(x.split()) if isinstance(x, str) else type(x).__name__


def report(rows: list[Row], seconds: float) -> str:
    """Return the report on a program that ran for `seconds`. The slowest lines come first."""
    rows = sorted(rows, key=lambda row: -row.seconds)
    title = f"gemm-tiers: ran for {_time(seconds)}, with {_totals(rows)[1]} in products"
    processes = len({row.process for row in rows} - {0})
    lines = [f"{title}, summed over {processes} processes." if processes > 1 else f"{title}."]
    lines += _section("Taken", [row for row in rows if not row.why_left])
    lines += _section("Left to NumPy", [row for row in rows if row.why_left])
    return "\n".join(lines)


def _section(title: str, rows: list[Row]) -> list[str]:
    if not rows:
        return [f"{title}: none."]
    alike = defaultdict(list)  # the same calls, in different processes
    for row in rows:
        alike[row[:4]].append(row)
    groups = sorted(alike.values(), key=lambda group: -sum(row.seconds for row in group))
    table = [["calls", "time", "where", "what", "why" if rows[0].why_left else ""]]
    for group in groups[:MOST_LINES]:
        place, function, why, _, operands, *_ = group[0]
        table.append([*_totals(group), _from_path(place), f"{function} {operands}", why])
    if rest := [row for group in groups[MOST_LINES:] for row in group]:
        table.append([*_totals(rest), "the rest", "", ""])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    layout = "  {{:>{}}}  {{:>{}}}  {{:{}}}  {{:{}}}  {{}}".format(*widths)
    calls, time = _totals(rows)
    return [f"{title}: {calls} in {time}.", *(layout.format(*line).rstrip() for line in table)]


def _totals(rows: list[Row]) -> tuple[str, str]:
    return f"{sum(row.calls for row in rows):,}", _time(sum(row.seconds for row in rows))


def _time(seconds: float) -> str:
    return f"{seconds:,.2f} s" if seconds >= 1 else f"{seconds * 1e3:.2f} ms"


def _from_path(place: str) -> str:
    """Name a file from the nearest folder in which Python looks for modules."""
    return min((place.removeprefix(f"{x}{os.sep}") for x in sys.path if x), key=len, default=place)
