"""A class's results: a `Row` for each hand-in, their order, and the files that hold them."""

import csv
import io
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import tiers
from tiers.bench import hardware, results
from tiers.bench.cases import Case
from tiers.bench.tables import columns, figure, percent, plain
from tiers.dispatch.storage import write_atomically, write_json
from tiers.grading.grade import Grade, time_beside_blas
from tiers.grading.hand_in import HandIn
from tiers.grading.libraries import library_use

FORMAT, VERSION = "gemm-tiers-grades", 1
#: Three Python loops need minutes at the usual sizes. They are timed on a square of this side.
SMALL = 64
# The table cuts its last column here. The files hold all of it.
MOST_CHARACTERS = 90
STATUSES = ("passed", "failed", "timeout", "crash", "error")
# What a spreadsheet would run as a formula, or turn into a number, a date or a truth value.
NOT_TEXT = re.compile(
    r"[\s=+\-@'].*|[\d\s.,:/%$()+-]*\d[\d\s.,:/%$()e+-]*|true|false"
    r"|[\d\s./-]*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[\s./-]*\d[\d\s,./-]*",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True, kw_only=True)
class Row:
    """One hand-in. docs/api.md describes the fields."""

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
    #: What only the JSON file holds.
    evidence: dict[str, Any] = field(default_factory=dict)


def assess(
    name: str, file: str, hand_in: HandIn, cases: Sequence[Case], threads: int, **options: Any
) -> Row:
    """Check a hand-in with the `options` of `check_gemm`. If it is right, time it on `cases`."""
    verdict = hand_in.check(**options)
    evidence = {x: asdict(verdict)[x] for x in ("cases", "failures", "details")}
    evidence["records"] = []
    row = Row(name=name, file=file, status=verdict.status, evidence=evidence)
    if not verdict:
        notes = [f"{x.advice} Smallest case: {x.case}" for x in verdict.failures]
        return replace(row, diagnosis=verdict.message, note="".join(notes[:1]))

    unit, dtype, notes = options["multiple_of"], cases[0].dtype, []
    grade = Grade(name, verdict, time_beside_blas(hand_in, cases, threads, unit))
    records, side = grade.records, -(-SMALL // unit) * unit
    if grade.ok and any(record.status == "skipped" for record in records):
        notes.append(grade.note)
        small = Case.of(side, side, side, dtype=dtype)
        grade = Grade(name, verdict, time_beside_blas(hand_in, [small], threads, unit))
        records = records + grade.records
    row = replace(row, evidence=evidence | {"records": list(map(results.to_row, records))})
    if not grade.ok:
        return replace(row, status="failed", diagnosis=grade.note)

    m, n, k, _ = max(cases, key=lambda case: case.nbytes).sizes.values()
    use = library_use(hand_in, (m, n, k), dtype)
    row = replace(row, library=use.extent)
    notes += [f"calls {use.calls}"] if use.calls else []
    if any(record.tier == "cudasim" for record in records):
        return replace(row, note="checked on the simulator: there is no GPU here to time it on")
    own = [record for record in grade.records if record.role == "function"]
    if any(map(hardware.describe().is_above_peak, own)):
        notes.append("faster than the measured peak: does it use more threads, or skip work?")
    timed_on = " ".join(record.case for record in own) if grade.gflops else ""
    speed: dict[str, Any] = {"gflops": grade.gflops, "share_of_blas": grade.share}
    return replace(row, **speed, timed_on=timed_on, note="; ".join(notes))


def ranked(rows: Sequence[Row], cases: Sequence[Case]) -> list[Row]:
    """Sort the rows, and number those that are right, timed, and not just a call of a library.

    The fastest come first, and those that were timed only on the small size after all others.
    """
    asked = " ".join(case.name for case in cases)

    def competes(row: Row) -> bool:
        return row.gflops is not None and row.library != "only"

    def order(row: Row) -> tuple[Any, ...]:
        speed = (row.timed_on != asked, -(row.gflops or 0))
        return STATUSES.index(row.status), not competes(row), row.library == "only", *speed

    in_order = enumerate(sorted(rows, key=order), 1)
    return [replace(row, rank=place) if competes(row) else row for place, row in in_order]


def save(stem: Path, rows: Sequence[Row], about: dict[str, Any]) -> str:
    """Write the rows as CSV and as JSON, which has `about` too. Return the two files' names."""
    created, machine = datetime.now(UTC).isoformat(timespec="seconds"), hardware.describe()
    about = {
        "release": tiers.__version__,
        "created": created,
        "machine": machine._asdict(),
        **about,
    }
    names = [column.name for column in fields(Row) if column.name != "evidence"]
    found = [{name: getattr(row, name) for name in names} | row.evidence for row in rows]
    write_json(json_path := stem.with_suffix(".json"), FORMAT, VERSION, about | {"results": found})

    writer = csv.writer(text := io.StringIO())
    writer.writerows([names, *([_cell(row[name]) for name in names] for row in found)])
    # Without the byte order mark, Excel reads the file in a local code page.
    write_atomically(csv_path := stem.with_suffix(".csv"), text.getvalue().encode("utf-8-sig"))
    return plain(f"{csv_path} and {json_path}")


def table(rows: Sequence[Row]) -> str:
    """Return the rows as text."""
    lines = [["hand-in", "rank", "status", "GFLOP/s", "of BLAS", "timed on", "remarks"]]
    for row in rows:
        speed = [figure(row.gflops) if row.gflops else "-", percent(row.share_of_blas)]
        remarks = row.diagnosis or "ONLY A LIBRARY: " * (row.library == "only") + row.note
        if len(remarks) > MOST_CHARACTERS:
            remarks = f"{remarks[: MOST_CHARACTERS - 3]}..."
        place = [row.file, str(row.rank or "-"), row.status]
        lines.append([*place, *speed, row.timed_on or "-", remarks])
    return columns(lines)


def _cell(value: object) -> object:
    """Round a figure. Put an apostrophe before text that a spreadsheet would not leave alone."""
    if isinstance(value, float):
        return f"{value:.4g}"
    if not isinstance(value, str):
        return value
    # Control characters and bytes that were not UTF-8 are spelled out.
    text = "".join(plain(x) if unicodedata.category(x) in ("Cc", "Cs") else x for x in value)
    return f"'{text}" if NOT_TEXT.fullmatch(unicodedata.normalize("NFKC", text)) else text
