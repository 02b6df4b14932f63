"""A suite as text: a table for each group, then the geometric means and the worst cases."""

from collections.abc import Sequence
from itertools import product
from statistics import geometric_mean

from tiers.bench import tables
from tiers.bench.hardware import Machine
from tiers.bench.records import Ratio, Record, fastest, grouped
from tiers.bench.suite import CORE, Group
from tiers.bench.tables import columns, duration, figure, title

#: The records of one case at one thread count.
Row = list[Record]


def group_table(name: str, group: Group, records: Sequence[Record], machine: Machine) -> str:
    """Return a group's GFLOP/s for each subject, and our ratios with their spread."""
    if name == "ladder":
        return f"ladder: {group.about}\n{tables.case_tables(records, machine)}"
    rows = sorted(_rows(records), key=lambda row: row[0].threads)
    ratios = [_ratios(group, row) for row in rows]
    for row, found in zip(rows, ratios, strict=True):
        if name == "scaling":
            fewest = next(other for other in rows if title(other[0]) == title(row[0]))
            if row is not fewest and row[0].ok and fewest[0].ok:
                found["speed-up"] = Ratio.of(row[0], fewest[0])
        if row[0].subject == "in turn":
            if all(record.ok for record in row[:3]):
                found["time in turn / apart"] = _cost_of_turns(*row[:3])
            del row[0]  # The rate of the two calls together says nothing.

    subjects = dict.fromkeys(record.subject for row in rows for record in row)
    headings = dict.fromkeys(heading for found in ratios for heading in found)
    lines = [["case", "threads", "time", *subjects, "of peak", *headings, "ran on"]]
    for row, found in zip(rows, ratios, strict=True):
        ours, rates = row[0], {r.subject: figure(r.gflops) if r.ok else r.status for r in row}
        line = [title(ours), str(ours.threads), duration(ours.seconds if ours.ok else None)]
        line += [*(rates.get(subject, "-") for subject in subjects), tables.of_peak(ours, machine)]
        lines.append([*line, *(str(found.get(x, "-")) for x in headings), ours.tier or "-"])
    notes = tables.peak_note((row[0] for row in rows), machine)
    notes += dict.fromkeys(tables.plain(f"  {r.subject}: {r.note}") for r in records if not r.ok)
    return "\n".join([f"{name}: {group.about}", columns(lines), *notes])


def overall(groups: dict[str, Group], records: Sequence[Record]) -> str:
    """Return each comparison's geometric mean and worst case."""
    pools: dict[tuple[str, int, str], list[tuple[float, str]]] = {}
    for row in _rows(records):
        ours = row[0]
        for heading, ratio in _ratios(groups[ours.group], row).items():
            pool = pools.setdefault((_pool(ours), ours.threads, heading), [])
            pool.append((ratio.best, title(ours)))
    lines = [["group", "threads", "cases", "ratio", "geometric mean", "worst", "at"]]
    for (name, threads, heading), pool in pools.items():
        mean, (worst, case) = geometric_mean(value for value, _ in pool), min(pool)
        counts = [str(threads), str(len(pool))]
        lines.append([name, *counts, heading, f"{mean:.2f}", f"{worst:.2f}", case])
    return f"overall\n{columns(lines)}" if pools else ""


def _rows(records: Sequence[Record]) -> list[Row]:
    return list(grouped(records, lambda r: (r.group, r.case, r.dtype, r.threads)).values())


def _ratios(group: Group, row: Row) -> dict[str, Ratio]:
    """Return those of the group's comparisons of which both sides were timed, by their headings."""
    found = {}
    for ours, rivals in product(row, group.rivals):
        theirs = fastest(record for record in row if record.subject in rivals)
        if ours.subject in group.ours and ours.ok and theirs:
            found[f"{ours.subject} / {', '.join(rivals)}"] = Ratio.of(ours, theirs)
    return found


def _pool(record: Record) -> str:
    """Name the cases that share a mean: all on a GPU, all of the core, or those of one dtype."""
    if record.device == "gpu":
        return "gpu"
    if record.group == "dtypes":
        return title(record).rpartition(" ")[0]
    return "core" if record.group in CORE else record.group


def _cost_of_turns(pair: Record, ours: Record, theirs: Record) -> Ratio:
    """Return how many times as long a pair of calls takes as the two do apart."""
    rounds = zip(pair.rounds, ours.rounds, theirs.rounds, strict=False)
    costs = [pair.seconds / (ours.seconds + theirs.seconds), *(x / (y + z) for x, y, z in rounds)]
    return Ratio(costs[0], min(costs), max(costs))
