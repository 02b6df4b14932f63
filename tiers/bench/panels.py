"""The plots, each on one set of axes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from tiers.bench import style
from tiers.bench.hardware import Machine
from tiers.bench.records import Ratio, Record, grouped
from tiers.bench.style import GREY, label, size_label
from tiers.bench.tables import count, figure, title

BELOW: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.16)}
BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1)}


def sizes(axes: Axes, records: Sequence[Record], machine: Machine) -> None:
    """Speed against size: a line for each subject and thread count."""
    looks = style.looks(record.subject for record in records)
    timed = [record for record in records if record.ok]
    dashes = dict(zip(sorted({r.threads for r in timed}), style.DASHES * len(timed), strict=False))
    for (subject, threads), rows in grouped(timed, lambda r: (r.subject, r.threads)).items():
        x, y = zip(*sorted((_side(r), r.gflops) for r in rows), strict=True)
        axes.plot(x, y, linestyle=dashes[threads], linewidth=1.5, **looks[subject])

    entries = [(Line2D([], [], **looks[x]), label(x)) for x in grouped(timed, lambda r: r.subject)]
    for threads, dash in dashes.items():
        if len(dashes) > 1:
            entries.append((Line2D([], [], color=GREY, linestyle=dash), count(threads, "thread")))
    if any(map(machine.roof_of, timed)) and not any(map(machine.is_above_peak, timed)):
        for threads in dashes:
            roof = machine.roof(records[0].dtype, threads) or 0
            peak = axes.axhline(roof, color="0.8", linewidth=3, zorder=1)
        entries.append((peak, "measured peak"))
    style.legend(axes, entries, ncols=3 if max(map(len, looks)) < 24 else 2, **BELOW)

    axes.set_xscale("log", base=2)
    style.plain_numbers(axes.xaxis)
    sides = sorted({round(_side(r)) for r in records})
    if len(sides) < 2 or min(np.diff(np.log2(sides))) > np.log2(sides[-1] / sides[0]) / 12:
        axes.set_xticks(sides)
    rates = [record.gflops for record in timed]
    if rates and max(rates) > 30 * min(rates):
        axes.set_yscale("log")
        style.plain_numbers(axes.yaxis)
    else:
        axes.set_ylim(bottom=0)
    square = all(r.m == r.n == r.k and r.batch == 1 for r in records)
    axes.set(
        title=f"Speed against size, {records[0].dtype}",
        xlabel="m = n = k" if square else "side of a square product with as many operations",
        ylabel="GFLOP/s",
    )
    axes.grid(True)


def _side(record: Record) -> float:
    return float(np.cbrt(float(record.batch * record.m * record.n * record.k)))


def ladder(axes: Axes, records: Sequence[Record], machine: Machine) -> None:
    """A bar for each subject and thread count, on the largest case that most of them ran."""
    steps = grouped(records, lambda record: (record.subject, record.threads))
    cases = grouped((record for record in records if record.ok), lambda record: record.case)
    most = max(map(len, cases.values()), default=0)
    popular = [rows[0] for rows in cases.values() if len(rows) >= 2 * most / 3]
    main = max(popular or records, key=lambda record: record.flops)

    looks = style.looks(record.subject for record in records)
    several = len({threads for _, threads in steps}) > 1
    names = []
    for place, ((subject, threads), rows) in enumerate(steps.items()):
        width, text = _bar(rows, main.case)
        hatch = "//" if several and threads > 1 else None
        axes.barh(place, width, color=looks[subject]["color"], hatch=hatch, edgecolor="white")
        axes.annotate(text, (width, place), (4, 0), textcoords="offset points", va="center")
        names.append(label(subject) + (f", {threads} threads" if threads > 1 else ""))

    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.set_xlim(0, 1.1 * axes.get_xlim()[1])
    axes.set(title=f"The ladder at {size_label(main)}, {main.dtype}", xlabel="GFLOP/s")
    axes.tick_params(axis="y", length=0)
    axes.grid(True, axis="x")


def _bar(records: Sequence[Record], case: str) -> tuple[float, str]:
    """Return a subject's rate on `case`, or on its largest if that was too slow, and a caption."""
    for record in records:
        if record.status in ("wrong", "failed"):  # Then it gets no bar for any case.
            return 0, f"{record.status} at {size_label(record)}"
    record = max(records, key=lambda r: (r.ok, r.case == case, r.flops))
    if not record.ok:
        return 0, record.status
    where = "" if record.case == case else f" (at {size_label(record)})"
    return record.gflops, figure(record.gflops) + where


def ratios(axes: Axes, records: Sequence[Record], machine: Machine) -> None:
    """A row for each case, with our speed over the peer's. Each of ours is followed by its peer."""
    _ratio_rows(axes, records, title)
    axes.set_title(f"{_who(records[::2], 'The fastest of ours')} against the best peer")


def baseline(axes: Axes, records: Sequence[Record], machine: Machine) -> None:
    """Like `ratios`, but with a row for each subject too, and one baseline for all of them."""
    several = len({record.subject for record in records[::2]}) > 1
    _ratio_rows(axes, records, lambda r: f"{r.subject}, {title(r)}" if several else title(r))
    axes.set_title(f"{_who(records[::2], 'Speed')} against {label(records[1].subject)}")


def _who(records: Sequence[Record], several: str) -> str:
    return label(records[0].subject) if len({r.subject for r in records}) == 1 else several


def _ratio_rows(axes: Axes, records: Sequence[Record], name: Callable[[Record], str]) -> None:
    pairs = list(zip(records[::2], records[1::2], strict=True))
    cases = list(dict.fromkeys(name(ours) for ours, _ in pairs))
    counts = sorted({ours.threads for ours, _ in pairs})
    looks = dict(zip(counts, style.looks(map(str, counts)).values(), strict=True))
    for ours, peer in pairs:
        best, low, high = Ratio.of(ours, peer)
        row, column = cases.index(name(ours)), counts.index(ours.threads)
        y = row + 0.6 * ((column + 0.5) / len(counts) - 0.5)
        axes.errorbar(best, y, xerr=[[best - low], [high - best]], **looks[ours.threads])
        axes.annotate(
            f"{figure(best) if best < 0.1 else f'{best:.{2 * (best < 10)}f}'}x "
            + label(peer.subject, 16),
            (1, row),
            (8 + 105 * column, 0),
            xycoords=("axes fraction", "data"),
            textcoords="offset points",
            va="center",
            fontsize=9,
            color=looks[ours.threads]["color"],
        )

    names = [label(case) for case in cases]
    axes.set_yticks(range(len(names)), names, parse_math=False, fontsize=9)
    axes.set_ylim(len(names) - 0.5, -0.5)
    bests = [1, *(Ratio.of(*pair).best for pair in pairs)]
    axes.set_xscale("log", base=2 if max(bests) < 32 * min(bests) else 10)
    style.plain_numbers(axes.xaxis)
    axes.set_xlim(min(bests) / 2.2, max(bests) * 2.2)  # A noisy round's line may be cut off.
    axes.axvline(1, color=GREY, linewidth=1, zorder=1)
    axes.set_xlabel("times as fast (best against best; the line spans the rounds)")
    entries = [(Line2D([], [], **look), count(x, "thread")) for x, look in looks.items()]
    style.legend(axes, entries, ncols=4, loc="lower left", bbox_to_anchor=(1, 1), borderaxespad=0)
    axes.tick_params(axis="y", length=0)
    axes.grid(True)


def scaling(axes: Axes, records: Sequence[Record], machine: Machine) -> None:
    """One case's speed-up against threads, a line for each subject."""
    looks, entries = style.looks(record.subject for record in records), []
    counts = sorted({record.threads for record in records})
    for subject, rows in grouped(records, lambda record: record.subject).items():
        rows.sort(key=lambda record: record.threads)
        gains = [rows[0].seconds / record.seconds for record in rows]
        (line,) = axes.plot([record.threads for record in rows], gains, **looks[subject])
        entries.append((line, f"{label(subject)}: {gains[-1]:.2f}x"))
    (ideal,) = axes.plot(counts, np.divide(counts, counts[0]), ":", color=GREY, zorder=1)
    style.legend(axes, [*entries, (ideal, "ideal")], loc="lower right")
    axes.set(
        title=f"{size_label(records[0])}, {records[0].dtype}",
        xlabel="threads",
        xticks=counts,
        ylabel=f"speed-up over {count(counts[0], 'thread')}",
        ylim=(0, max(1.2 * counts[-1] / counts[0], axes.get_ylim()[1])),
    )
    axes.grid(True)


def roofline(axes: Axes, records: Sequence[Record], machine: Machine) -> None:
    """Speed against operations a byte, under the limits of arithmetic and of memory."""
    dtype, threads = records[0].dtype, records[0].threads
    roof, slope = machine.roof(dtype, threads) or 0, machine.bandwidth_gbs[threads]
    intensities = [record.intensity for record in records]
    x = np.array([min(*intensities, roof / slope / 8) / 2, roof / slope, 0])
    x[2] = max(*intensities, 4 * x[1]) * 2
    limits, about = np.minimum(slope * x, roof), f"peak, {figure(roof)} GFLOP/s, and"
    if any(map(machine.is_above_peak, records)):  # Then only the limit of memory is drawn.
        limits = np.array([slope * x[0], roof, np.nan])
        about = "no peak, as rates are above\nthe one that was measured;"
    (line,) = axes.plot(x, limits, color=GREY, linewidth=2, zorder=1)
    entries: list[Any] = [(line, f"{about}\nmemory, {figure(slope)} GB/s")]

    # The suite's points are all one subject's, so there the legend names their groups.
    by_group = len({record.group for record in records}) > 1
    series = grouped(records, lambda record: record.group if by_group else record.subject)
    for (name, rows), look in zip(series.items(), style.looks(series).values(), strict=True):
        (dots,) = axes.plot([r.intensity for r in rows], [r.gflops for r in rows], ls="", **look)
        entries.append((dots, label(name)))
    style.legend(axes, entries, **BESIDE)

    axes.set(xscale="log", yscale="log", xlim=(x[0], x[2]), ylabel="GFLOP/s")
    style.plain_numbers(axes.xaxis)
    style.plain_numbers(axes.yaxis)
    who = f" of {label(records[0].subject)}" if by_group else ""
    axes.set_title(f"Roofline{who}, {dtype}, {count(threads, 'thread')}")
    axes.set_xlabel(
        "operations for each byte of the matrices\n(a point above the slope was fed from a cache)"
    )
    axes.grid(True)
