"""Which of one student's files is the hand-in? The others are its helpers and its tests."""

import re
from collections.abc import Sequence
from pathlib import Path

from tiers.grading.isolation import HandInError
from tiers.grading.languages import notebook
from tiers.grading.languages.source import Source, read_text

MOST_NAMES = 5


def hand_ins_among(files: Sequence[Path], function: str | None) -> list[Path]:
    """Return the files that define `function`, or raise a `HandInError` that says why none does.

    If it is None, they are those that define `gemm`, or else any product in C, C++ or CUDA.
    """
    if len(files) == 1:
        return list(files)
    for name in (function or "gemm", function):
        if found := [file for file in files if _defines(file, name)]:
            # A test may have a product of its own, to compare with.
            return [
                x for x in found if not re.search(r"(?i)(\b|_)(test|bench|ref)", x.stem)
            ] or found
    names = ", ".join(file.name for file in files[:MOST_NAMES])
    raise HandInError(f"none of its files defines {function or 'gemm or another product'}: {names}")


def _defines(path: Path, function: str | None) -> bool:
    """Tell by its text. A file that cannot be read may be the hand-in, so it counts too."""
    try:
        cells = [notebook.Cell(path.suffix.lower(), read_text(path))]
        if cells[0].suffix == ".ipynb":
            cells = notebook.cells(Source(path, cells[0].text, function, path.parent))
    except (HandInError, OSError):
        return True
    return any(notebook.defines(*cell, function) for cell in cells)
