"""Records as text."""

import unicodedata
from collections.abc import Iterable, Sequence

from tiers.bench import hardware
from tiers.bench.hardware import Machine
from tiers.bench.records import Record, baseline_for, check_baseline, fastest, grouped

ABOVE_PEAK = (
    "above the measured peak, so no share of it. That peak is for 2mnk plain float32 or float64 "
    "operations, and a busy machine lowers it."
)


def table(records: Iterable[Record], baseline: str | None = None) -> str:
    """Return the records of `run` as the table that ``gemm-tiers bench`` prints.

    A row's speed-up is over the row before, or over the subject that `baseline` names.

    Examples
    --------
    >>> from tiers import bench
    >>> print(bench.table(bench.run(["blas"], [8], dtype="int8", threads=1)))  # doctest: +ELLIPSIS
    8x8x8 int8
      subject  threads  time  GFLOP/s  of peak  speed-up
      blas           1  unsupported: blas cannot do this call: BLAS has float32, ...
    """
    check_baseline(records := list(records), baseline)
    return case_tables(records, hardware.describe(), baseline)


def case_tables(records: Sequence[Record], machine: Machine, baseline: str | None = None) -> str:
    """Return a table for each case, with a row for each record."""
    cases = grouped(records, lambda record: (record.case, record.dtype))
    return "\n\n".join(_case_table(rows, machine, baseline) for rows in cases.values())


def _case_table(records: Sequence[Record], machine: Machine, baseline: str | None) -> str:
    on_gpu = any(record.ok and record.device == "gpu" for record in records)
    vendor = fastest(record for record in records if record.subject == "bare-cublas")
    extra = ["of cuBLAS", "copies"] if on_gpu else []
    rows = [["subject", "threads", "time", "GFLOP/s", "of peak", *extra, "speed-up"]]
    for index, record in enumerate(records):
        simulated = record.role == "function" and record.tier == "cudasim"
        name = record.subject + " (simulated)" * simulated
        row = [name, "GPU" if record.device == "gpu" else str(record.threads)]
        if record.ok:
            row += [duration(record.seconds), figure(record.gflops), of_peak(record, machine)]
            if on_gpu:
                share = record.gflops / vendor.gflops if vendor else None
                row += [percent(share), duration(record.transfer_seconds)]
            earlier = [other for other in records[:index] if other.ok]
            if baseline:
                earlier = list(filter(None, [baseline_for(record, records, baseline)]))
            row += [_step(record, earlier)]
        else:
            row += [f"{record.status}: {record.note}"]
        rows.append(row)
    title = f"{plain(records[0].case)} {records[0].dtype}"
    return "\n".join([title, columns(rows), *peak_note(records, machine)])


def of_peak(record: Record, machine: Machine) -> str:
    """Return a record's share of the peak, or the mark that `peak_note` explains."""
    return "*" if machine.is_above_peak(record) else percent(machine.share_of_peak(record) or None)


def peak_note(records: Iterable[Record], machine: Machine) -> list[str]:
    """Return a footnote if a rate is above the peak, and otherwise no line."""
    return [f"  * {ABOVE_PEAK}"] if any(map(machine.is_above_peak, records)) else []


def _step(record: Record, earlier: list[Record]) -> str:
    """Compare with the same subject on fewer threads, or else with the step before."""
    if own := [other for other in earlier if other.subject == record.subject]:
        previous, name = own[-1], count(own[-1].threads, "thread")
    elif earlier:
        previous, name = earlier[-1], earlier[-1].subject
    else:
        return ""
    return f"{figure(record.gflops / previous.gflops):>5}x over {name}"


def header(machine: Machine, *more: list[str]) -> str:
    """Return the few lines that say where a run took place, and `more` fields."""
    rows = [["CPU", f"{machine.cpu}, {count(machine.default_threads, 'thread')} by default"]]
    for blas in machine.blas:
        details = [f"{blas['library']} {blas['version']}", blas["kernel"]]
        details += [count(blas["threads"], "thread"), blas["package"] and f"in {blas['package']}"]
        rows.append(["BLAS", ", ".join(filter(None, details))])
    if machine.environment:
        rows.append(["set", " ".join(f"{k}={v}" for k, v in machine.environment.items())])
    return fields([*rows, *more])


def peaks(machine: Machine) -> list[str]:
    """Return the field that says what a share of the peak is a share of."""
    rates = (f"{rate:.1f} in {dtype}" for dtype, rate in machine.peak_gflops.items())
    return ["peak", f"GFLOP/s a core, measured: {', '.join(rates)}"]


def fields(rows: Iterable[Sequence[str]]) -> str:
    """Line up pairs of a name and a value."""
    return "\n".join(f"{name:<9}{plain(value)}" for name, value in rows)


def columns(rows: Sequence[Sequence[str]]) -> str:
    """Line up names on the left and figures on the right. A row's last cell runs on freely."""
    rows = [[plain(cell) for cell in row] for row in rows]
    widths = [
        max(_width(row[i]) for row in rows if i < len(row) - 1) for i in range(len(rows[0]) - 1)
    ]
    lines = []
    for *padded, last in rows:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(padded, widths, strict=False)]
        cells = [gap + cell for gap, cell in zip(gaps, padded, strict=True)] + [last]
        cells[0] = padded[0] + gaps[0]
        lines.append(f"  {'  '.join(cells)}".rstrip())
    return "\n".join(lines)


def _width(text: str) -> int:
    """Count a terminal's columns: a Chinese character takes two, and a combining accent none."""
    marks = (x for x in text if not unicodedata.combining(x))
    return sum(2 if unicodedata.east_asian_width(x) in "WF" else 1 for x in marks)


def title(record: Record) -> str:
    """Name a record's case, after its dtype if that is not the usual one."""
    return f"{record.dtype} {record.case}".removeprefix("float32 ")


def plain(text: str) -> str:
    """Spell out control characters, so that a name or a message cannot command the terminal."""
    return "".join(x if x.isprintable() else ascii(x)[1:-1] for x in text)


def figure(number: float) -> str:
    """Three digits, and never an exponent."""
    decimals = 2 - int(f"{number:.2e}".partition("e")[2])
    return f"{number:.{max(decimals, 0)}f}"


def percent(share: float | None) -> str:
    """A share, if there is one."""
    if share is None:
        return "-"
    return f"{share:.0%}" if share >= 0.1 else f"{share:.1%}" if share >= 0.001 else "<0.1%"


def duration(seconds: float | None) -> str:
    """Seconds, in the unit that suits them."""
    if seconds is None:
        return "-"
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("us", 1e-6)
    return f"{figure(seconds / size)} {unit}"


def count(number: int, noun: str) -> str:
    """Such as "1 thread" and "2 threads"."""
    return f"{number} {noun}{'s' * (number != 1)}"
