"""`plot`: which records each plot takes, and how its panels are laid out."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tiers.bench import hardware, panels, style
from tiers.bench.hardware import Machine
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
#: The suite's groups that answer one question each, and have no place among the other cases.
STUDIES = ("ladder", "squares", "scaling", "auto", "alternating")
#: The name of a function in `panels`, and the records that it draws.
Panel = tuple[str, list[Record]]
Grid = list[list[Panel]]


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
    if not (grid := _grid(records, kind, machine, baseline)):
        raise ValueError(f"the {kind} plot needs {needs(kind, baseline)}, which the records lack.")
    if ax is None:
        return _picture(grid, machine)
    axes, parts = list(np.ravel(np.array(ax, object))), list(chain(*grid))
    if kind == "overview" and len(axes) == len(grid):
        parts = [row[0] for row in grid]
    elif kind == "scaling":  # It has a panel for each of the last few cases.
        parts = parts[-len(axes) :]
    if len(axes) != len(parts):
        dtypes = ", ".join(dict.fromkeys(part[0].dtype for _, part in parts))
        raise ValueError(f"the {kind} plot of {dtypes} needs {len(parts)} axes, not {len(axes)}.")
    _fill(axes, parts, machine)
    figure: Figure = axes[0].figure.figure
    return figure


def needs(kind: str, baseline: str | None) -> str:
    """Say what a plot cannot be drawn without."""
    return f"{baseline} timed beside another subject" if baseline else KINDS[kind]


def draw(
    records: Sequence[Record], kind: str, machine: Machine, baseline: str | None = None
) -> style.Picture | None:
    """Return a plot of records from `machine`, or None if they have nothing to show in it."""
    grid = _grid(records, kind, machine, baseline)
    return _picture(grid, machine) if grid else None


def _picture(grid: Grid, machine: Machine) -> style.Picture:
    with rc_context(style.SETTINGS):
        picture = style.Picture(_inches(grid), layout="constrained")
        # Each panel has a subfigure, so that one's legend takes no room from its neighbour.
        cells = picture.subfigures(len(grid), len(grid[0]), squeeze=False).flat
        _fill([cell.subplots() for cell in cells], list(chain(*grid)), machine)
        where = style.label(f"{machine.cpu} and {machine.gpu}" if machine.gpu else machine.cpu, 200)
        style.add_fonts(picture.supxlabel(where, x=0.995, ha="right", fontsize=8, color=style.GREY))
    return picture


def _fill(axes: Sequence[Axes], parts: Sequence[Panel], machine: Machine) -> None:
    for one, (name, records) in zip(axes, parts, strict=True):
        getattr(panels, name)(one, records, machine)
        style.add_fonts(one)


def _grid(records: Sequence[Record], kind: str, machine: Machine, baseline: str | None) -> Grid:
    check_baseline(records, baseline)
    if kind == "ratios":
        chosen = _pairs(
            _first_of(records, lambda r: r.group not in STUDIES, lambda r: True), baseline
        )
        return [[("baseline" if baseline else kind, chosen)]] if chosen else []
    if baseline is not None:
        raise ValueError(f"a baseline goes with the ratios plot, not with {kind}.")
    if kind == "scaling":
        chosen = _first_of(records, lambda r: r.group == "scaling", lambda r: r.group == "ladder")
        series = grouped((r for r in chosen if r.ok), lambda r: (r.subject, r.case, r.dtype))
        chosen = [r for rows in series.values() if len({r.threads for r in rows}) > 1 for r in rows]
        last = list(grouped(chosen, lambda r: (r.case, r.dtype)).values())[-4:]
        return [[(kind, part) for part in last]] if last else []

    if kind == "roofline":
        chosen = _first_of(
            [r for r in records if machine.roof_of(r) and r.threads in machine.bandwidth_gbs],
            lambda r: r.group not in STUDIES and (r.subject, r.dtype) == ("auto", "float32"),
            lambda r: r.group in ("ladder", "squares"),
        )
        fewest = min((record.threads for record in chosen), default=1)
        chosen = [record for record in chosen if record.threads == fewest]
    elif kind == "sizes":
        chosen = _first_of(records, lambda r: r.group == "squares", lambda r: r.group == "ladder")
    else:
        chosen = [record for record in records if record.group == "ladder"]
    names = [kind]
    if kind == "overview":
        names = ["sizes", "ladder"] if len({r.case for r in chosen}) > 1 else ["ladder"]
    return [[(x, part) for x in names] for part in grouped(chosen, lambda r: r.dtype).values()]


def _pairs(records: Sequence[Record], baseline: str | None) -> list[Record]:
    """Return each subject and then the baseline, or the fastest of ours and then of the peers."""
    pairs: dict[object, list[Record]] = {}
    # A case may be in two groups, and only records that took turns can be compared.
    for rows in grouped(records, lambda r: (r.group, r.case, r.dtype, r.threads)).values():
        best = fastest(r for r in rows if r.role in ("tier", "function"))
        for ours in (r for r in rows if r.ok and (baseline or r is best)):
            peer = fastest(r for r in rows if r.role == "peer" and r.device == ours.device)
            if theirs := baseline_for(ours, records, baseline) if baseline else peer:
                key = baseline and ours.subject, ours.case, ours.dtype, ours.threads
                pairs.setdefault(key, [ours, theirs])
    return list(chain(*pairs.values()))


def _inches(grid: Grid) -> tuple[float, float]:
    """Make room for the panels, and in each for its bars or rows."""
    (name, records), columns = grid[0][0], len(grid[0])
    if name in ("ratios", "baseline"):
        counts = {record.threads for record in records[::2]}
        rows = {(r.case, r.dtype, name == "baseline" and r.subject) for r in records[::2]}
        return 8 + 1.5 * len(counts), 1.8 + 0.24 * len(rows)
    if name == "scaling":
        return max(3.4 * columns, 5), 4
    steps = len({(record.subject, record.threads) for record in records})
    height = max(1.5 + 0.29 * steps, 0 if name == "ladder" else 4.8)
    return 8 if columns == 1 else 12, height * len(grid)


def _first_of(records: Sequence[Record], *wishes: Callable[[Record], bool]) -> list[Record]:
    """Return the records that meet the first wish that any of them meets."""
    return next(filter(None, (list(filter(wish, records)) for wish in wishes)), [])
