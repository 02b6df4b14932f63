"""`plot`: which records each kind of plot takes, and how its panels are laid out."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tiers.bench import hardware, panels, style
from tiers.bench.hardware import Machine
from tiers.bench.panels import Inches, Pair
from tiers.bench.records import Record, baseline_for, check_baseline, fastest, grouped

#: What each kind of plot needs.
KINDS = {
    "overview": "a ladder",
    "sizes": "a ladder or the suite's squares",
    "ladder": "a ladder",
    "ratios": "a peer, such as numpy, timed beside another subject",
    "scaling": "a subject timed at two thread counts or more",
    "roofline": "a float dtype timed on the CPU",
}
#: The CPU suite's groups that answer one question each, and have no place among the other cases.
STUDIES = ("ladder", "squares", "scaling", "auto", "alternating")
#: Rows of functions from `panels`, each of which has been given all but its axes.
Grid = list[list[Callable[[Axes], Inches]]]


class NothingToDrawError(ValueError):
    """The records lack what a kind of plot needs."""


def plot(
    records: Iterable[Record],
    kind: str | None = None,
    *,
    ax: Axes | Iterable[Axes] | None = None,
    baseline: str | None = None,
) -> Figure:
    """Draw the records of `run`.

    Parameters
    ----------
    records : list of Record
        From one run, or from several joined with ``+``.
    kind : {"sizes", "ladder", "ratios", "scaling", "roofline"}, optional
        Speed against size; a bar for each subject; speed over the best peer's; speed-up against
        threads; or speed under this machine's measured limits. By default, the first two side
        by side, or just the bars if there is only one shape.
    ax : matplotlib.axes.Axes, or several, optional
        Draw on these, and not on a new figure. A plot needs one for each dtype. Given one and no
        `kind`, it is the first of the two default plots.
    baseline : str, optional
        A subject. The plot is "ratios", of every other subject's speed over this one's.

    Returns
    -------
    matplotlib.figure.Figure
        A notebook shows it, and ``savefig`` saves it. pyplot does not know of a new one.

    Raises
    ------
    ValueError
        If the records lack what that kind of plot needs.

    Examples
    --------
    >>> from tiers import bench
    >>> figure = bench.plot(bench.run(["blocked:ijk", "blas"], [8, 16], threads=1))
    >>> [axes.get_title("left") for axes in figure.axes]
    ['Speed against size, float32', 'The ladder at 16³, float32']
    """
    records, kind = list(records), kind or ("ratios" if baseline else "overview")
    if kind not in KINDS:
        raise ValueError(f"unknown kind of plot {kind!r}. Choose from {', '.join(KINDS)}.")
    if not records:
        raise ValueError("there are no records to plot.")
    machine = hardware.describe(r.threads for r in records if kind == "roofline")
    if ax is None:
        return draw(records, kind, machine, baseline)
    grid = _grid(records, kind, machine, baseline)
    axes, parts = list(np.ravel(np.array(ax, object))), list(chain(*grid))
    if kind == "overview" and len(axes) == len(grid):
        parts = [row[0] for row in grid]
    elif kind == "scaling":  # It has a panel for each of the last few cases.
        parts = parts[-len(axes) :]
    if len(axes) != len(parts):
        dtypes = ", ".join(grouped(records, lambda record: record.dtype))
        raise ValueError(f"the {kind} plot of {dtypes} needs {len(parts)} axes, not {len(axes)}.")
    for one, panel in zip(axes, parts, strict=True):
        panel(one)
        style.add_fonts(one)
    figure: Figure = axes[0].figure.figure
    return figure


def draw(
    records: Sequence[Record], kind: str, machine: Machine, baseline: str | None = None
) -> style.Picture:
    """Return a new figure of records that were measured on `machine`."""
    grid = _grid(records, kind, machine, baseline)
    with rc_context(style.SETTINGS):
        picture = style.Picture(layout="constrained")
        # Each panel has a subfigure, so that one's legend takes no room from its neighbour.
        cells = picture.subfigures(len(grid), len(grid[0]), squeeze=False)
        sizes = [panel(x.subplots()) for panel, x in zip(chain(*grid), cells.flat, strict=True)]
        width, height = np.max(sizes, axis=0)
        picture.set_size_inches(width * len(grid[0]), height * len(grid))
        where = style.label(f"{machine.cpu} and {machine.gpu}" if machine.gpu else machine.cpu, 200)
        picture.supxlabel(where, x=0.995, ha="right", fontsize=8, color=style.GREY)
        style.add_fonts(picture)
    return picture


def _grid(records: Sequence[Record], kind: str, machine: Machine, baseline: str | None) -> Grid:
    """Choose the records for a plot: the suite's that suit it, and otherwise the ladder's."""
    check_baseline(records, baseline)
    if baseline is not None and kind != "ratios":
        raise ValueError(f"a baseline goes with the ratios plot, not with {kind}.")
    groups = grouped(records, lambda record: record.group)
    ladder, squares = groups.get("ladder", []), groups.get("squares", [])
    cases = [r for r in records if r.group not in STUDIES or r.device == "gpu"]

    grid: Grid
    if kind == "ratios":
        pairs = _pairs(cases or records, baseline)
        grid = [[partial(panels.ratios, pairs, baseline)] if pairs else []]
    elif kind == "scaling":
        timed = [record for record in groups.get("scaling", ladder) if record.ok]
        series = grouped(timed, lambda r: (r.subject, r.case, r.dtype)).values()
        scaled = [r for rows in series if len({r.threads for r in rows}) > 1 for r in rows]
        last = list(grouped(scaled, lambda r: (r.case, r.dtype)).values())[-4:]
        grid = [[partial(panels.scaling, part) for part in last]]
    elif kind == "roofline":
        ours = [r for r in cases if (r.subject, r.dtype) == ("auto", "float32")] or ladder + squares
        roofed = [
            r for r in ours if machine.share_of_peak(r) and r.threads in machine.bandwidth_gbs
        ]
        fewest = min((record.threads for record in roofed), default=1)
        grid = _by_dtype([r for r in roofed if r.threads == fewest], machine, panels.roofline)
    elif kind == "sizes":
        grid = _by_dtype(squares or ladder, machine, panels.sizes)
    elif kind == "overview" and len({record.case for record in ladder}) > 1:
        grid = _by_dtype(ladder, machine, panels.sizes, panels.ladder)
    else:
        grid = _by_dtype(ladder, machine, panels.ladder)
    if not any(grid):
        needs = f"{baseline} timed beside another subject" if baseline else KINDS[kind]
        raise NothingToDrawError(f"the {kind} plot needs {needs}, which the records lack.")
    return grid


def _by_dtype(records: Sequence[Record], machine: Machine, *row: Callable[..., Inches]) -> Grid:
    parts = grouped(records, lambda record: record.dtype).values()
    return [[partial(panel, part, machine) for panel in row] for part in parts]


def _pairs(records: Sequence[Record], baseline: str | None) -> list[Pair]:
    """Pair each subject with the baseline, or else our fastest with the fastest peer."""
    pairs: dict[object, Pair] = {}
    # A case may be in two groups, and only records that took turns can be compared.
    for rows in grouped(records, lambda r: (r.group, r.case, r.dtype, r.threads)).values():
        best = fastest(r for r in rows if r.role in ("tier", "function"))
        for ours in (r for r in rows if r.ok and (baseline or r is best)):
            peer = fastest(r for r in rows if r.role == "peer" and r.device == ours.device)
            if theirs := baseline_for(ours, records, baseline) if baseline else peer:
                key = baseline and ours.subject, ours.case, ours.dtype, ours.threads
                pairs.setdefault(key, (ours, theirs))
    return list(pairs.values())
