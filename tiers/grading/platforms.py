"""Canvas, Moodle and Gradescope: how they name a class's hand-ins, and how they take marks back."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import yaml

from tiers.dispatch.storage import write_atomically
from tiers.grading.ranking import Row
from tiers.grading.spreadsheets import write_csv

METADATA = "submission_metadata.yml"
#: The name of a file or folder in each platform's export. `file` is what the student called it.
NAMES = {
    "moodle": re.compile(r"(?P<name>.+?)_(?P<id>\d+)_assignsubmission_[a-z]+_?(?P<file>.*)"),
    "canvas": re.compile(
        r"(?:(?P<name>\w+?)_)??(?:(?P<late>LATE|late)_)?(?P<id>\d+|anon_[^\W_]+)_"
        r"(?:\d+_|(?=(?:text|link)\.html))(?P<file>.+)"
    ),
    "gradescope": re.compile(r"submission_(?P<id>\d+)"),
}
#: Canvas renames a student's second gemm.c to gemm-1.c.
COPY_NUMBER = re.compile(r"-(\d\d?)(?=\.\w+$)")


class Student(NamedTuple):
    """Whose work a file is. `id` is the platform's."""

    name: str
    id: str = ""
    late: bool = False
    email: str = ""


class Export:
    """A class's folder. Its `platform` is the one that named most of its `paths`, or else ""."""

    def __init__(self, folder: Path, paths: Iterable[Path]) -> None:
        names = [path.name for path in paths if path.name != METADATA]
        self.platform = ""
        for platform, pattern in NAMES.items():
            if platform == "gradescope" and not (folder / METADATA).is_file():
                continue
            if 2 * sum(bool(pattern.fullmatch(name)) for name in names) > len(names):
                self.platform = platform
                break
        self.submitters = _submitters(folder / METADATA) if self.platform == "gradescope" else {}

    def owners(self, name: str) -> tuple[tuple[Student, ...], str]:
        """Return whose a file or folder is, if its name tells, and what they called the file."""
        if name in self.submitters:
            return self.submitters[name], ""
        if not (found := self.platform and NAMES[self.platform].fullmatch(name)):
            return (), ""
        parts = found.groupdict()
        student = Student(parts.get("name") or parts["id"], parts["id"], bool(parts.get("late")))
        return (student,), parts.get("file", "")


def _submitters(path: Path) -> dict[str, tuple[Student, ...]]:
    """Return the students behind each of Gradescope's folders. A group shares one."""
    try:  # This loader builds no objects, and leaves an ID such as 007 as text.
        listed = yaml.load(path.read_bytes(), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        return {
            folder: tuple(
                Student(x[":name"], x.get(":sid", ""), False, x.get(":email", ""))
                for x in about[":submitters"]
            )
            for folder, about in listed.items()
        }
    except (yaml.YAMLError, AttributeError, KeyError, TypeError) as error:
        cause = " ".join(str(error).split())
        raise ValueError(f"cannot read the students from {METADATA}: {cause}") from None


def write_marks(platform: str, rows: Sequence[Row], title: str, folder: Path) -> Path:
    """Write the points of each student's best row as `platform` imports them. Return where."""
    rising = sorted(reversed(rows), key=lambda row: row.points)
    best = [row for _, row in sorted({(x.name, x.id, x.email): x for x in rising}.items())]
    if platform == "gradescope":  # It imports no table, only an autograder's result.
        (path := folder / platform).mkdir(exist_ok=True)
        for row in best:
            result = json.dumps({"score": row.points, "output": _comment(row)})
            write_atomically(path / f"{row.file.partition('/')[0]}.json", result.encode())
        return path
    lines: list[list[object]]
    known = [row for row in best if row.id.isdecimal()]
    if platform == "canvas":
        lines = [["Student", "ID", "SIS User ID", "SIS Login ID", "Section", title]]
        lines += [[x.name, int(x.id), "", "", "", x.points] for x in known]
    else:
        lines = [["Identifier", "Full name", "Grade", "Last modified (grade)", "Feedback comments"]]
        lines += [[f"Participant {x.id}", x.name, x.points, "", _comment(x)] for x in known]
    write_csv(path := folder / f"{platform}.csv", lines)
    return path


def _comment(row: Row) -> str:
    speed = row.share_of_blas and f"{row.share_of_blas:.1%} of the speed of BLAS"
    return ": ".join(filter(None, [row.status, speed or "", row.remarks]))
