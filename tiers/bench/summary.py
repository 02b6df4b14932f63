"""The suite as text: a table for each group, then the geometric means and the worst cases."""

from collections.abc import Sequence
from statistics import geometric_mean
from typing import NamedTuple

from tiers.bench import tables
from tiers.bench.hardware import Machine
from tiers.bench.records import Ratio, Record, fastest, grouped
from tiers.bench.suite import CORE, Group, Rivals
from tiers.bench.tables import columns, duration, figure


class Row(NamedTuple):
    """The records of one case at one thread count. The first is ours."""

    records: list[Record]

    @property
    def ours(self) -> Record:
        """The record that the others are compared with."""
        return self.records[0]

    @property
    def name(self) -> str:
        """The case and its dtype."""
        return tables.title(self.ours)

    def ratio(self, rivals: Rivals) -> Ratio | None:
        """Our speed over that of the fastest of `rivals`."""
        theirs = fastest(record for record in self.records[1:] if record.subject in rivals)
        return Ratio.of(self.ours, theirs) if theirs and self.ours.ok else None


def rows_of(records: Sequence[Record]) -> list[Row]:
    """Return a row for each case and thread count, the lowest count first."""
    cases = grouped(records, lambda r: (r.group, r.case, r.dtype, r.threads))
    return sorted(map(Row, cases.values()), key=lambda row: row.ours.threads)


def group_table(name: str, group: Group, records: Sequence[Record], machine: Machine) -> str:
    """Return a group's GFLOP/s for each subject, and our ratios with their spread."""
    title = f"{name}: {group.about}"
    if name == "ladder":
        cases = grouped(records, lambda record: (record.case, record.dtype)).values()
        return "\n".join([title, *(tables.case_table(case, machine) for case in cases)])

    rows = rows_of(records)
    subjects = list(dict.fromkeys(record.subject for record in records))
    ratios = {f"vs {_who(x, rows)}": [row.ratio(x) for row in rows] for x in group.rivals}
    if name == "scaling":
        ratios["speed-up"] = [_speed_up(row, rows) for row in rows]
    if name == "alternating":
        ratios["time in turn / apart"] = [_cost_of_turns(row) for row in rows]
        subjects.remove("in turn")
    ratios = {heading: column for heading, column in ratios.items() if any(column)}

    lines = [["case", "threads", "time", *subjects, "of peak", *ratios, "ran on"]]
    shown = []
    for place, row in enumerate(rows):
        rates = {r.subject: figure(r.gflops) if r.ok else _excuse(r) for r in row.records}
        ours = next(record for record in row.records if record.subject in subjects)
        shown.append(ours)
        line = [row.name, str(ours.threads), duration(ours.seconds if ours.ok else None)]
        line += [rates.get(subject, "-") for subject in subjects]
        line += [tables.of_peak(ours, machine)]
        line += [str(column[place] or "-") for column in ratios.values()]
        lines.append([*line, ours.tier or "-"])
    faults = [
        tables.plain(f"  {r.subject} on {tables.title(r)}: {r.note}")
        for r in records
        if r.status in ("wrong", "failed")
    ]
    return "\n".join([title, columns(lines), *tables.peak_note(shown, machine), *faults])


def overall(groups: dict[str, Group], records: Sequence[Record], machine: Machine) -> str:
    """Return each comparison's geometric mean and worst case, with the core groups as one."""
    lines = [["group", "threads", "cases", "ratio", "geometric mean", "worst", "at"]]

    def add(name: str, what: str, values: list[tuple[float, Row]]) -> None:
        if values:
            worst, row = min(values, key=lambda value: value[0])
            mean = geometric_mean(value for value, _ in values)
            counts = [str(row.ours.threads), str(len(values))]
            lines.append([name, *counts, what, f"{mean:.2f}", f"{worst:.2f}", row.name])

    for name, members in grouped(records, _pool).items():
        group, every_row = groups[members[0].group], rows_of(members)
        for threads in sorted({record.threads for record in members}):
            rows = [row for row in every_row if row.ours.threads == threads and row.ours.ok]
            for rivals in CORE["tiny"].rivals if name == "core" else group.rivals:
                found = [(ratio.best, row) for row in rows if (ratio := row.ratio(rivals))]
                add(name, f"{group.subjects[0]} / {_who(rivals, rows)}", found)
            if name == "squares":
                shares = [(machine.share_of_peak(row.ours) or 0, row) for row in rows]
                large = [(x, row) for x, row in shares if x and row.ours.m >= 1024]
                if not any(machine.is_above_peak(row.ours) for row in rows):
                    add(name, "packed / peak, from 1024", large)
                add(name, "packed / its best size, from 512", _flatness(rows))
    return f"overall\n{columns(lines)}" if len(lines) > 1 else ""


def _pool(record: Record) -> str:
    """Name the cases that share a mean: all of the core's, but only those of one dtype."""
    if record.group == "dtypes":
        return tables.title(record).rpartition(" ")[0]
    return "core" if record.group in CORE else record.group


def _who(rivals: Rivals, rows: Sequence[Row]) -> str:
    """Name those of `rivals` that took part."""
    present = {record.subject for row in rows for record in row.records}
    return ", ".join(name for name in rivals if name in present)


def _excuse(record: Record) -> str:
    return {"skipped": "slow", "unsupported": "-"}.get(record.status, record.status)


def _speed_up(row: Row, rows: Sequence[Row]) -> Ratio | None:
    fewest = next(other for other in rows if other.name == row.name)
    timed = row is not fewest and row.ours.ok and fewest.ours.ok
    return Ratio.of(row.ours, fewest.ours) if timed else None


def _cost_of_turns(row: Row) -> Ratio | None:
    """Return how many times as long a pair of calls takes as the two do apart."""
    if len(row.records) < 3 or not all(record.ok for record in row.records[:3]):
        return None
    pair, ours, theirs = row.records[:3]
    rounds = zip(pair.rounds, ours.rounds, theirs.rounds, strict=False)
    costs = [pair.seconds / (ours.seconds + theirs.seconds), *(x / (y + z) for x, y, z in rounds)]
    return Ratio(costs[0], min(costs), max(costs))


def _flatness(rows: Sequence[Row]) -> list[tuple[float, Row]]:
    """Return each size's rate as a share of the best in its dtype."""
    rows = [row for row in rows if row.ours.m >= 512]

    def best(dtype: str) -> float:
        return max(row.ours.gflops for row in rows if row.ours.dtype == dtype)

    return [(row.ours.gflops / best(row.ours.dtype), row) for row in rows]
