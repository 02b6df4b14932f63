"""Finds each student's hand-in in a folder, which has a file or a subfolder for each of them."""

import os
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from tiers.grading.hand_in import HandIn
from tiers.grading.isolation import HandInError
from tiers.grading.languages import LANGUAGES, notebook

#: What tools leave behind, beside the names that begin with a dot.
CLUTTER = ("__MACOSX", "__pycache__", "__init__.py", "site-packages", "Thumbs.db", "desktop.ini")


class Entry(NamedTuple):
    """A student's file, or their subfolder and why nothing in it can be graded."""

    name: str
    path: Path
    problem: str = ""


def find(
    folder: Path, function: str, pattern: str = "*", skip: Path | None = None
) -> tuple[list[Entry], list[Path]]:
    """Return the entries, by name, and the other files that lie directly in `folder`.

    Only files whose name matches `pattern` count. `skip` is a subfolder that is no student's.
    """
    entries, others = [], []
    for path in sorted(folder.iterdir(), key=lambda path: (path.name.casefold(), path.name)):
        if _is_clutter(path.name) or (skip and path.resolve() == skip.resolve()):
            continue
        if path.is_dir():
            entries += _in_subfolder(path, function, pattern)
        elif _is_wanted(path, pattern):
            entries.append(Entry(path.stem, path, _unreadable(path)))
        else:
            others.append(path)
    return entries, others


def _in_subfolder(folder: Path, function: str, pattern: str) -> list[Entry]:
    """Of several files, take those that define the function. The rest are helpers or tests."""
    files = list(_walk(folder))
    wanted = [file for file in files if _is_wanted(file, pattern)]
    chosen = wanted if len(wanted) == 1 else [file for file in wanted if _defines(file, function)]
    if chosen:
        return [Entry(folder.name, file, _unreadable(file)) for file in chosen]
    names = ", ".join(file.name for file in (wanted or files)[:5])
    if wanted:
        problem = f"none of its files defines {function}: {names}"
    else:
        kinds = ", ".join(LANGUAGES) if pattern == "*" else pattern
        problem = f"it has no file to grade ({kinds})" + (f", only {names}" if names else "")
    return [Entry(folder.name, folder, problem)]


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not _is_clutter(name))
        yield from (Path(parent, name) for name in sorted(files) if not _is_clutter(name))


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name in CLUTTER


def _is_wanted(path: Path, pattern: str) -> bool:
    return path.suffix.lower() in LANGUAGES and fnmatch(path.name.lower(), pattern.lower())


def _unreadable(path: Path) -> str:
    return "" if path.is_file() and os.access(path, os.R_OK) else "the file cannot be read"


def _defines(path: Path, function: str) -> bool:
    """Tell by its text. A file that cannot be read may be the hand-in, so it gets a row too."""
    if _unreadable(path):
        return True
    source = HandIn(f"{path}:{function}").source()
    try:
        is_notebook = path.suffix.lower() == ".ipynb"
        cells = notebook.cells(source) if is_notebook else [(path.suffix.lower(), source.text)]
        return any(notebook.defines(suffix, text, function) for suffix, text in cells)
    except HandInError:
        return True
