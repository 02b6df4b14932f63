"""A class's results: a `Row` for each hand-in, their order, and the files that hold them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import tiers
from tiers.bench import hardware
from tiers.bench.cases import Case
from tiers.bench.tables import columns, figure, percent
from tiers.dispatch.storage import write_json
from tiers.grading.spreadsheets import write_csv

FORMAT, VERSION = "gemm-tiers-grades", 1
# The table cuts its last column here. The files hold all of it.
MOST_CHARACTERS = 90
STATUSES = ("passed", "failed", "timeout", "crash", "error")
#: The diagnoses of code that is right but at its edges.
NEARLY_RIGHT = ("empty matrix", "ragged edge", "k tail")


@dataclass(kw_only=True)
class Row:
    """One hand-in of one student. docs/api.md describes the fields."""

    rank: int | None = None
    name: str
    file: str
    status: str
    diagnosis: str = ""
    gflops: float | None = None
    share_of_blas: float | None = None
    timed_on: str = ""
    library: str = ""
    note: str = ""
    gflops_low: float | None = None
    gflops_high: float | None = None
    points: int = 0
    points_low: int = 0
    dtype: str = ""
    form: str = ""
    id: str = ""
    email: str = ""
    late: bool = False
    #: What only the JSON file holds.
    evidence: dict[str, Any] = field(default_factory=dict)

    def remark(self, note: str) -> None:
        """Add to its `note`, unless that says so already."""
        if note not in self.note:
            self.note = f"{self.note}; {note}".removeprefix("; ")

    @property
    def remarks(self) -> str:
        """What a marker, or the student, should know of it."""
        flags = ["LATE"] * self.late + ["ONLY A LIBRARY"] * (self.library == "only")
        flags += [self.dtype] * (self.dtype != "float32")
        return ": ".join(filter(None, [*flags, self.diagnosis, self.note]))


class Scheme(NamedTuple):
    """The points for a right product, and those for a speed of `goal` times that of BLAS."""

    right: int = 40
    speed: int = 30
    goal: float = 0.5

    def points(self, row: Row, gflops: float | None) -> int:
        """Return what a hand-in earns if this is its true rate."""
        if row.status != "passed" or row.library == "only":
            return self.right // 2 * (row.diagnosis in NEARLY_RIGHT)
        share = gflops / row.gflops * (row.share_of_blas or 0) if gflops and row.gflops else 0
        return self.right + round(self.speed * min(share / self.goal, 1))


def ranked(rows: Sequence[Row], cases: Sequence[Case], scheme: Scheme) -> list[Row]:
    """Give the rows points and sort them. Rank those that are right, timed and no library's.

    A rank is one more than the number of hand-ins of its dtype that are clearly faster, so others
    tie. Those that were timed only on the small size come last, and get no points for speed.
    """
    asked = " ".join(case.name for case in cases)
    rivals = [row for row in rows if row.gflops and row.library != "only"]
    for row in rows:
        ends = (row.gflops_low, row.gflops_high) if row.timed_on == asked else (None, None)
        row.points_low, row.points = (scheme.points(row, gflops) for gflops in ends)
    for row in rivals:
        others = [(x.timed_on == asked, x.gflops_low) for x in rivals if x.dtype == row.dtype]
        row.rank = 1 + sum(worst > (row.timed_on == asked, row.gflops_high) for worst in others)

    def order(row: Row) -> tuple[Any, ...]:
        place = row.rank is None, row.dtype, row.rank, row.library == "only"
        return STATUSES.index(row.status), *place, -(row.gflops or 0)

    return sorted(rows, key=order)


def save(stem: Path, rows: Sequence[Row], about: dict[str, Any]) -> list[Path]:
    """Write the rows as CSV and as JSON, which has `about` too. Return the two files."""
    created, machine = datetime.now(UTC).isoformat(timespec="seconds"), hardware.describe()
    about = dict(release=tiers.__version__, created=created, machine=machine._asdict(), **about)
    names = [column.name for column in fields(Row) if column.name != "evidence"]
    found = [{name: getattr(row, name) for name in names} | row.evidence for row in rows]
    write_json(json_path := stem.with_suffix(".json"), FORMAT, VERSION, about | {"results": found})
    lines = [names, *([row[name] for name in names] for row in found)]
    write_csv(csv_path := stem.with_suffix(".csv"), lines)
    return [csv_path, json_path]


def table(rows: Sequence[Row]) -> str:
    """Return the rows as text."""
    lines = [["student", "rank", "status", "points", "GFLOP/s", "of BLAS", "remarks"]]
    names = [row.name for row in rows]
    for row in rows:
        rates = [figure(x) for x in (row.gflops, row.gflops_low, row.gflops_high) if x]
        speed = "{} ({}-{})".format(*rates) if rates else "-"
        if len(remarks := row.remarks) > MOST_CHARACTERS:
            remarks = f"{remarks[: MOST_CHARACTERS - 3]}..."
        name = f"{row.name} ({Path(row.file).name})" if names.count(row.name) > 1 else row.name
        marks = [str(row.rank or "-"), row.status, str(row.points)]
        lines.append([name, *marks, speed, percent(row.share_of_blas), remarks])
    return columns(lines)
