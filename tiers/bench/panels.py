"""The plots, each on one set of axes. Each function returns the room that its plot needs."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from tiers.bench import style
from tiers.bench.hardware import Machine
from tiers.bench.records import Ratio, Record, grouped
from tiers.bench.style import GREY, label, size_label
from tiers.bench.tables import count, figure, title

#: A width and a height.
Inches = tuple[float, float]
#: A record, and the one with which it is compared.
Pair = tuple[Record, Record]


def sizes(records: Sequence[Record], machine: Machine, axes: Axes) -> Inches:
    """Speed against size: a line for each subject and thread count."""
    looks = style.looks(record.subject for record in records)
    timed = [record for record in records if record.ok]
    dashes = dict(zip(sorted({r.threads for r in timed}), style.DASHES * len(timed), strict=False))
    for (subject, threads), rows in grouped(timed, lambda r: (r.subject, r.threads)).items():
        x, y = zip(*sorted((_side(r), r.gflops) for r in rows), strict=True)
        axes.plot(x, y, linestyle=dashes[threads], linewidth=1.5, **looks[subject])

    entries = [(Line2D([], [], **looks[x]), label(x)) for x in grouped(timed, lambda r: r.subject)]
    if len(dashes) > 1:
        entries += [(Line2D([], [], color=GREY, ls=dashes[x]), count(x, "thread")) for x in dashes]
    if 0 < max(map(machine.share_of_peak, records)) <= 1:
        for threads in dashes:
            peak = axes.axhline(machine.roof(records[0].dtype, threads), c="0.8", lw=3, zorder=1)
        entries.append((peak, "measured peak"))
    columns = 3 if max(map(len, looks)) < 24 else 2
    style.legend(axes, entries, ncols=columns, loc="upper center", bbox_to_anchor=(0.5, -0.16))

    style.log_scale(axes, "x", base=2)
    sides = sorted({round(_side(r)) for r in records})
    if len(sides) < 2 or min(np.diff(np.log2(sides))) > np.log2(sides[-1] / sides[0]) / 12:
        axes.set_xticks(sides)  # They are far enough apart to have a label each.
    rates = [record.gflops for record in timed]
    if rates and max(rates) > 30 * min(rates):
        style.log_scale(axes, "y")
    else:
        axes.set_ylim(bottom=0)
    square = all(r.m == r.n == r.k and r.batch == 1 for r in records)
    across = "m = n = k" if square else "side of a square product with as many operations"
    axes.set(title=f"Speed against size, {records[0].dtype}", xlabel=across, ylabel="GFLOP/s")
    axes.grid(True)
    return 6.5, 4.8


def _side(record: Record) -> float:
    return float(np.cbrt(float(record.batch * record.m * record.n * record.k)))


def ladder(records: Sequence[Record], machine: Machine, axes: Axes) -> Inches:
    """A bar for each subject and thread count, on the largest case that most of them ran."""
    steps = grouped(records, lambda record: (record.subject, record.threads))
    cases = grouped((record for record in records if record.ok), lambda record: record.case)
    most = max(map(len, cases.values()), default=0)
    popular = [rows[0] for rows in cases.values() if len(rows) >= 2 * most / 3]
    main = max(popular or records, key=lambda record: record.flops)

    looks = style.looks(record.subject for record in records)
    for place, ((subject, threads), rows) in enumerate(steps.items()):
        width, text = _bar(rows, main.case)
        hatch = "//" if threads > min(record.threads for record in records) else None
        bar = axes.barh(place, width, color=looks[subject]["color"], hatch=hatch, edgecolor="white")
        axes.bar_label(bar, [text], padding=4)
    names = [name if threads == 1 else f"{name}, {threads} threads" for name, threads in steps]
    style.name_rows(axes, names)
    axes.set_xlim(0, 1.1 * axes.get_xlim()[1])
    axes.set(title=f"The ladder at {size_label(main)}, {main.dtype}", xlabel="GFLOP/s")
    axes.grid(True, axis="x")
    return 6.5, 1.5 + 0.29 * len(steps)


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


def ratios(pairs: Sequence[Pair], baseline: str | None, axes: Axes) -> Inches:
    """A row for each case, with our speed over the peer's. With a baseline, for each subject."""
    subjects = list(dict.fromkeys(ours.subject for ours, _ in pairs))
    several = len(subjects) > 1
    names = [f"{x.subject}, {title(x)}" if baseline and several else title(x) for x, _ in pairs]
    rows, counts = list(dict.fromkeys(names)), sorted({ours.threads for ours, _ in pairs})
    looks = style.looks(count(threads, "thread") for threads in counts)
    for name, (ours, theirs) in zip(names, pairs, strict=True):
        (best, low, high), look = Ratio.of(ours, theirs), looks[count(ours.threads, "thread")]
        row, column = rows.index(name), counts.index(ours.threads)
        y = row + 0.6 * ((column + 0.5) / len(counts) - 0.5)
        axes.errorbar(best, y, xerr=[[best - low], [high - best]], **look)
        times = f"{best:.2f}" if 0.1 <= best < 10 else figure(best)
        axes.annotate(
            f"{times}x {label(theirs.subject, 16)}",
            (1, row),
            (8 + 105 * column, 0),
            xycoords=("axes fraction", "data"),
            textcoords="offset points",
            va="center",
            fontsize=9,
            color=look["color"],
        )

    style.name_rows(axes, rows)
    bests = [1, *(Ratio.of(*pair).best for pair in pairs)]
    style.log_scale(axes, "x", base=2 if max(bests) < 32 * min(bests) else 10)
    axes.set_xlim(min(bests) / 2.2, max(bests) * 2.2)  # A noisy round's line may be cut off.
    axes.axvline(1, color=GREY, linewidth=1, zorder=1)
    who = label(subjects[0]) if not several else "Speed" if baseline else "The fastest of ours"
    axes.set_title(f"{who} against {label(baseline or 'the best peer')}")
    axes.set_xlabel("times as fast (best against best; the line spans the rounds)")
    entries = [(Line2D([], [], **look), name) for name, look in looks.items()]
    style.legend(axes, entries, ncols=4, loc="lower left", bbox_to_anchor=(1, 1), borderaxespad=0)
    axes.grid(True)
    return 8 + 1.5 * len(counts), 1.8 + 0.24 * len(rows)


def scaling(records: Sequence[Record], axes: Axes) -> Inches:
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
    axes.set(title=f"{size_label(records[0])}, {records[0].dtype}", xlabel="threads", xticks=counts)
    axes.set(ylabel=f"speed-up over {count(counts[0], 'thread')}", ylim=(0, None))
    axes.grid(True)
    return 3.8, 4


def roofline(records: Sequence[Record], machine: Machine, axes: Axes) -> Inches:
    """Speed against operations a byte, under the limits of arithmetic and of memory."""
    dtype, threads = records[0].dtype, records[0].threads
    roof, slope = machine.roof(dtype, threads), machine.bandwidth_gbs[threads]
    intensities, bend = [record.intensity for record in records], roof / slope
    left, right = min(*intensities, bend / 8) / 2, max(*intensities, 4 * bend) * 2
    flat, about = roof, f"peak, {figure(roof)} GFLOP/s, and"
    if any(map(machine.is_above_peak, records)):  # Then only the limit of memory is drawn.
        flat, about = np.nan, "no peak, as rates are above\nthe one that was measured;"
    (line,) = axes.plot([left, bend, right], [slope * left, roof, flat], c=GREY, lw=2, zorder=1)
    entries = [(line, f"{about}\nmemory, {figure(slope)} GB/s")]

    # The suite's points are all one subject's, so there the legend names their groups.
    by_group = len({record.group for record in records}) > 1
    series = grouped(records, lambda record: record.group if by_group else record.subject)
    for (name, rows), look in zip(series.items(), style.looks(series).values(), strict=True):
        (dots,) = axes.plot([r.intensity for r in rows], [r.gflops for r in rows], ls="", **look)
        entries.append((dots, label(name)))
    style.legend(axes, entries, loc="upper left", bbox_to_anchor=(1.01, 1))

    style.log_scale(axes, "x")
    style.log_scale(axes, "y")
    who = f" of {label(records[0].subject)}" if by_group else ""
    axes.set_title(f"Roofline{who}, {dtype}, {count(threads, 'thread')}")
    across = (
        "operations for each byte of the matrices\n(a point above the slope was fed from a cache)"
    )
    axes.set(xlim=(left, right), xlabel=across, ylabel="GFLOP/s")
    axes.grid(True)
    return 8, 4.8
