"""Bars, curves and tables, so that a lesson's cells hold the experiment and not its decoration."""

from collections.abc import Iterable, Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullFormatter

from tiers.bench.style import MARKERS, SHARED_SETTINGS
from tiers.bench.style import PALETTE as PALETTE
from tiers.learn.markdown import Markdown
from tiers.packed.machine import cache_sizes

#: Every figure gives a matrix the same colour.
COLOURS = dict(zip("ABC", PALETTE, strict=False))


def use_style() -> None:
    """Give matplotlib the look that all lessons share."""
    plt.rcParams.update(SHARED_SETTINGS)
    plt.rc("figure", figsize=(7.5, 3.6), dpi=110, **{"constrained_layout.use": True})
    plt.rc("axes", prop_cycle=cycler(color=PALETTE), titlesize="medium")


def number(value: float) -> str:
    """Write a measurement to three figures, which is more than its noise deserves.

    Examples
    --------
    >>> from tiers.learn.charts import number
    >>> number(0.012345), number(12345.6)
    ('0.0123', '12,346')
    """
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def share(rate: float, limit: float) -> str:
    """Write a rate as a share of its limit. Above that, the limit was measured too low.

    Examples
    --------
    >>> from tiers.learn import share
    >>> share(45, 60), share(61, 60)
    ('75%', 'above it')
    """
    return f"{rate / limit:.0%}" if rate <= limit else "above it"


def compare(rates: Mapping[str, float], first: str, second: str) -> str:
    """Say in a sentence how two rates compare. A tenth either way is taken for noise.

    Examples
    --------
    >>> from tiers.learn import compare
    >>> compare({"ikj": 10, "tiles": 25}, "ikj", "tiles")
    '"tiles" is 2.5 times as fast as "ikj".'
    """
    ratio = rates[first] / rates[second]
    if ratio < 1:
        first, second, ratio = second, first, 1 / ratio
    if ratio < 1.1:
        return f'"{first}" and "{second}" are about equally fast.'
    return f'"{first}" is {ratio:.1f} times as fast as "{second}".'


def bars(
    values: Mapping[str, float],
    label: str,
    *,
    log: bool = False,
    title: str = "",
    ax: Axes | None = None,
) -> None:
    """Draw one horizontal bar for each value, from the top down, on `ax` or in a new figure."""
    axes = ax or plt.subplots(figsize=(7.5, 0.9 + 0.33 * len(values) + 0.3 * bool(title)))[1]
    drawn = axes.barh(list(values), list(values.values()), log=log)
    axes.bar_label(drawn, [number(value) for value in values.values()], padding=3)
    axes.set(xlabel=label + " (log scale)" * log, title=title, xmargin=0.1)
    axes.invert_yaxis()
    if log:
        axes.set_xlim(left=min(values.values()) / 3)


def curves(
    x: Sequence[float],
    series: Mapping[str, Sequence[float]],
    xlabel: str,
    ylabel: str,
    *,
    log: str = "",
    title: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Draw each series against `x`, on `ax` or in a new figure. `log` is "x", "y" or "xy"."""
    axes = ax or plt.subplots()[1]
    for index, (name, y) in enumerate(series.items()):
        axes.plot(x, y, marker=MARKERS[index % len(MARKERS)], markersize=4, label=name)
    axes.set(xlabel=xlabel, ylabel=ylabel, title=title)
    axes.grid()
    if "x" in log:
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
    if "y" in log:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
        axes.yaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_ylim(0, 1.08 * max(max(y) for y in series.values()))
    if len(series) > 1:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return axes


def mark_caches(axes: Axes) -> None:
    """Mark this CPU's cache sizes on an x axis that is in KiB."""
    top = axes.get_xaxis_transform()
    for level, size in enumerate(cache_sizes(), 1):
        axes.axvline(size / 1024, color="0.5", linestyle=":")
        axes.text(size / 1024, 1, f"L{level}", ha="center", va="bottom", transform=top)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Markdown:
    """Return a table, with its measurements rounded."""
    cells = [header, [":--"] * len(header), *([_cell(value) for value in row] for row in rows)]
    return Markdown("\n".join(f"| {' | '.join(row)} |" for row in cells))


def _cell(value: object) -> str:
    if isinstance(value, float | np.floating):
        return number(float(value))
    return f"{value:,}" if type(value) is int else str(value)
