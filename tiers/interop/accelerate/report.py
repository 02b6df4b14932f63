"""The tally as text."""

import os
import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

MOST_ROWS = 10


class Row(NamedTuple):
    """The calls that one line made in one process, of one function and dtype, with one verdict."""

    place: str
    function: str
    why_left: str
    operands: str
    calls: int
    seconds: float
    process: int


def report(tally: Iterable[tuple[str, str, str, str, int, float, int]], seconds: float) -> str:
    """Return the report on a program that ran for `seconds`. The slowest lines come first."""
    rows = sorted(map(Row._make, tally), key=lambda row: -row.seconds)
    title = f"gemm-tiers: ran for {_time(seconds)}, with {_totals(rows)[1]} in products"
    processes = len({row.process for row in rows} - {0})
    lines = [f"{title}, summed over {processes} processes." if processes > 1 else f"{title}."]
    lines += _section("Taken", [row for row in rows if not row.why_left])
    lines += _section("Left to NumPy", [row for row in rows if row.why_left])
    return "\n".join(lines)


def _section(title: str, rows: Sequence[Row]) -> list[str]:
    if not rows:
        return [f"{title}: none."]
    alike: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        alike.setdefault(
            (*row[:3], row.operands.partition("[")[0].lstrip("0123456789,")), []
        ).append(row)
    groups = sorted(alike.values(), key=lambda group: -sum(row.seconds for row in group))
    table = [["calls", "time", "where", "what", "why" if rows[0].why_left else ""]]
    for group in groups[:MOST_ROWS]:
        place, function, why, operands = group[0][:4]
        table.append([*_totals(group), _short(place), f"{function} {operands}", why])
    if rest := [row for group in groups[MOST_ROWS:] for row in group]:
        table.append([*_totals(rest), "the rest", "", ""])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    layout = "  {{:>{}}}  {{:>{}}}  {{:{}}}  {{:{}}}  {{}}".format(*widths)
    calls, time = _totals(rows)
    return [f"{title}: {calls} in {time}.", *(layout.format(*line).rstrip() for line in table)]


def _totals(rows: Sequence[Row]) -> tuple[str, str]:
    return f"{sum(row.calls for row in rows):,}", _time(sum(row.seconds for row in rows))


def _time(seconds: float) -> str:
    return f"{seconds:,.2f} s" if seconds >= 1 else f"{seconds * 1e3:.2f} ms"


def _short(place: str) -> str:
    """Name a file from the nearest folder in which Python looks for modules."""
    return min((place.removeprefix(f"{x}{os.sep}") for x in sys.path if x), key=len, default=place)
