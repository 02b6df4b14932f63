"""Finds each student's hand-in in a class's folder, or in an archive of one."""

import os
import re
import shutil
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from tiers.grading import archives
from tiers.grading.archives import Unpacker
from tiers.grading.isolation import HandInError
from tiers.grading.languages import LANGUAGES, notebook
from tiers.grading.languages.source import read_text
from tiers.grading.platforms import COPY_NUMBER, METADATA, Export, Student
from tiers.testing.compiler import new_folder

#: How many archives may lie inside one another in a student's work.
MOST_NESTED = 3
#: The names of files that test a product, and may have one of their own to compare with.
TESTS = re.compile(r"(?i)(\b|_)(test|bench|ref(?!actor|ine))")


class Entry(NamedTuple):
    """A file to grade, or why there is none. `file` is its name in the folder or archive."""

    students: tuple[Student, ...]
    file: str
    path: Path
    problem: str = ""
    #: What was left out of the student's work, and why.
    note: str = ""


class Found(NamedTuple):
    """The entries by name, the files that are no student's, and the platform that named them."""

    entries: list[Entry]
    ignored: list[str]
    platform: str


def find(source: Path, function: str | None, pattern: str = "*", skip: Path | None = None) -> Found:
    """Only files whose name matches `pattern` count. `skip` is a subfolder that is no student's."""
    folder = root = source if source.is_dir() else new_folder()
    refused = {} if root == source else Unpacker(archives.CLASS_LIMIT).unpack(source, root)
    paths = [x for x in _listed(folder) if not (skip and x.resolve() == skip.resolve())]
    # Gradescope puts all into one more folder, and so do people who zip a folder.
    alone = len(paths) == 1 and paths[0].is_dir() and not Export(folder, paths).platform
    if alone and (root != source or Export(paths[0], _listed(paths[0])).platform):
        paths = _listed(folder := paths[0])

    ignored: list[str] = []
    refusals: dict[Path, list[str]] = defaultdict(list)
    for name, why in refused.items():
        inside = folder in (root / name).parents and (root / name).relative_to(folder).parts
        notes = refusals[folder / inside[0]] if inside and inside[0] != ".." else ignored
        notes.append(f"{name.as_posix()} is refused: {why}")
    # A student gets a row even if none of their files is there.
    export = Export(folder, {*paths, *refusals})
    paths += [*refusals, *(folder / Path(name).name for name in export.submitters)]

    works: dict[object, _Work] = defaultdict(_Work)
    for path in sorted(set(paths), key=_by_name):
        students, own_name = export.owners(path.name)
        stem, is_archive = archives.ENDING.subn("", path.name)
        if students:
            work = works[students[0]._replace(late=False)]
        elif is_archive or path.is_dir() or path in refusals or _is_wanted(path, pattern):
            work = works[path]
            students = (Student(stem if is_archive or path.is_dir() else path.stem),)
        else:
            ignored += [path.name] * (path.name != METADATA)
            continue
        work.students = tuple(x._replace(name=_composed(x.name)) for x in students)
        work.uploads[path] = own_name
        work.notes += refusals[path]
    entries = [entry for work in works.values() for entry in work.entries(function, pattern)]
    return Found(entries, ignored, export.platform)


class _Work:
    """All that one student, or one group, has handed in."""

    def __init__(self) -> None:
        self.students: tuple[Student, ...] = ()
        self.unpacker = Unpacker(archives.STUDENT_LIMIT)
        #: What lies in the class's folder, and the student's own name for it if that is another.
        self.uploads: dict[Path, str] = {}
        #: Each file at any depth, and its name in the report.
        self.files: dict[Path, str] = {}
        self.notes: list[str] = []

    def entries(self, function: str | None, pattern: str) -> list[Entry]:
        """Return one for each hand-in, or else one that says why there is none."""
        for path, upload in self._under_own_names().items():
            self._add(path, upload.name, 0)
        files, note = self.files, "; ".join(self.notes[:3])
        wanted = [file for file in files if _is_wanted(file, pattern)]
        if chosen := hand_ins_among(wanted, function):
            return [Entry(self.students, files[x], x, _unreadable(x), note) for x in chosen]
        names = ", ".join(file.name for file in list(wanted or files)[:5])
        if wanted:
            problem = f"none of its files defines {function or 'gemm or another product'}: {names}"
        else:
            kinds = ", ".join(LANGUAGES) if pattern == "*" else pattern
            problem = f"it has no file to grade ({kinds})" + (f", only {names}" if names else "")
        first = next(iter(self.uploads))
        return [Entry(self.students, first.name, first, f"{note}; {problem}".removeprefix("; "))]

    def _under_own_names(self) -> dict[Path, Path]:
        """Copy the files that a platform has renamed, so that each finds its headers again."""
        renamed = [x for x, own_name in self.uploads.items() if own_name and not _unreadable(x)]
        places = {path: path for path in self.uploads if path not in renamed}
        folder = new_folder()
        for upload in sorted(renamed, key=lambda x: int((COPY_NUMBER.findall(x.name) or "0")[0])):
            own_name = self.uploads[upload].lstrip(".")
            if (path := folder / COPY_NUMBER.sub("", own_name)) in places:
                self.notes.append(f"{places[path].name} is replaced by a later upload")
            places[path] = upload
            for copy in {path, folder / own_name}:  # The number may be the student's own.
                shutil.copy(upload, copy)
        return places

    def _add(self, path: Path, label: str, depth: int) -> None:
        if path.is_dir():
            for child in _listed(path):
                if not (child.is_symlink() and child.is_dir()):
                    self._add(child, f"{label}/{child.name}", depth)
        elif not archives.ENDING.search(path.name):
            if os.path.lexists(path):
                self.files[path] = _composed(label)
        elif depth == MOST_NESTED:
            self.notes.append(f"{label} is refused: it lies inside {depth} other archives")
        elif path.is_file():
            try:
                refused = self.unpacker.unpack(path, folder := new_folder()).items()
                self.notes += (f"{label}/{x.as_posix()} is refused: {why}" for x, why in refused)
            except ValueError as error:
                self.notes.append(f"{label}: {error}")
            self._add(folder, label, depth + 1)


def hand_ins_among(files: Sequence[Path], function: str | None) -> list[Path]:
    """Of several files, return those that define `function`. The others are helpers or tests.

    If it is None, they are those that define `gemm`, or else any product in C, C++ or CUDA.
    """
    for name in (function or "gemm", function):
        if found := [file for file in files if len(files) == 1 or _defines(file, name)]:
            return [file for file in found if not TESTS.search(file.stem)] or found
    return []


def _defines(path: Path, function: str | None) -> bool:
    """Tell by its text. A file that cannot be read may be the hand-in, so it counts too."""
    try:
        whole = notebook.Cell(path.suffix.lower(), read_text(path))
        cells = notebook.cells(path) if whole.suffix == ".ipynb" else [whole]
    except (HandInError, OSError):
        return True
    return any(cell.defines(function) for cell in cells)


def _listed(folder: Path) -> list[Path]:
    """Return what is in a folder, but for clutter. One that cannot be read seems empty."""
    _, folders, files = next(os.walk(folder), (folder, [], []))
    names = (x for x in folders + files if not archives.is_clutter(x) and x != "__init__.py")
    return sorted((folder / name for name in names), key=_by_name)


def _by_name(path: Path) -> tuple[str, str]:
    return path.name.casefold(), path.name


def _composed(name: str) -> str:
    """macOS stores an accent as a character of its own. Join it to its letter, as others do."""
    return unicodedata.normalize("NFC", name)


def _is_wanted(path: Path, pattern: str) -> bool:
    return path.suffix.lower() in LANGUAGES and fnmatch(path.name.lower(), pattern.lower())


def _unreadable(path: Path) -> str:
    return "" if path.is_file() and os.access(path, os.R_OK) else "the file cannot be read"
