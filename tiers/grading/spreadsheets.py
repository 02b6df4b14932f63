"""Writes a CSV file in which students' names and texts stay text."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from tiers.bench.tables import plain
from tiers.dispatch.storage import write_atomically

# What a spreadsheet would run as a formula, or turn into a number, a date or a truth value.
NOT_TEXT = re.compile(
    r"[\s=+\-@'].*|[\d\s.,:/%$()+-]*\d[\d\s.,:/%$()e+-]*|true|false"
    r"|[\d\s./-]*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[\s./-]*\d[\d\s,./-]*",
    re.IGNORECASE | re.DOTALL,
)


def write_csv(path: Path, lines: Iterable[Iterable[object]]) -> None:
    """Replace `path` with a table."""
    csv.writer(text := io.StringIO()).writerows(map(_cell, line) for line in lines)
    # Without the byte order mark, Excel reads the file in a local code page.
    write_atomically(path, text.getvalue().encode("utf-8-sig"))


def _cell(value: object) -> object:
    """Round a figure. Put an apostrophe before text that a spreadsheet would not leave alone."""
    if isinstance(value, float):
        return f"{value:.4g}"
    if not isinstance(value, str):
        return value
    # Control characters and bytes that were not UTF-8 are spelled out.
    text = "".join(plain(x) if unicodedata.category(x) in ("Cc", "Cs") else x for x in value)
    return f"'{text}" if NOT_TEXT.fullmatch(unicodedata.normalize("NFKC", text)) else text
