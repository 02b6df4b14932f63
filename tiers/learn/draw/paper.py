"""Squared paper, on which one unit is one element and row 0 is at the top."""

from collections.abc import Iterable, Mapping
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Rectangle

from tiers.learn.charts import COLOURS

#: Rows and columns of a matrix.
Block = tuple[range, range]


def sheets(count: int, height: float, *, rows: int = 1) -> list[Axes]:
    """Open a figure of `count` sheets, `height` inches high."""
    grid = {"wspace": 0.1, "hspace": 0.08}
    figure, _ = plt.subplots(rows, count // rows, figsize=(7.5, height), gridspec_kw=grid)
    for axes in figure.axes:
        axes.set(aspect="equal", xmargin=0.02, ymargin=0.04)
        axes.invert_yaxis()
        axes.set_axis_off()
        axes.autoscale()  # The limits are then worked out once, when they are first needed.
    return figure.axes


def box(
    axes: Axes, x: float, y: float, rows: float, columns: float, colour: str, strength: float = 0.75
) -> None:
    """Fill a rectangle whose top left corner is (x, y)."""
    _rectangle(axes, x, y, rows, columns, facecolor=to_rgba(colour, strength))


def outline(axes: Axes, x: float, y: float, rows: float, columns: float) -> None:
    """Draw the edge of a rectangle."""
    _rectangle(axes, x, y, rows, columns, fill=False, edgecolor="0.3", zorder=3)


def _rectangle(axes: Axes, x: float, y: float, rows: float, columns: float, **style: Any) -> None:
    # add_patch and the layout would measure each of hundreds of patches, which takes seconds.
    axes.add_artist(Rectangle((x, y), columns, rows, in_layout=False, **style))
    axes.update_datalim([(x, y), (x + columns, y + rows)])


def label(axes: Axes, x: float, y: float, text: str, **style: Any) -> None:
    """Write `text`, centred on (x, y) unless `style` says otherwise. A number needs no room."""
    axes.text(x, y, text, in_layout=not text.isdigit(), **{"ha": "center", "va": "center", **style})
    axes.update_datalim([(x, y)])


def matrix(
    axes: Axes, x: float, y: float, rows: int, columns: int, name: str, blocks: Iterable[Block] = ()
) -> None:
    """Draw a pale grid in the colour of the matrix called `name`, and fill in `blocks`."""
    box(axes, x, y, rows, columns, COLOURS[name], 0.12)
    for down, across in blocks:
        box(axes, x + across.start, y + down.start, len(down), len(across), COLOURS[name])
    axes.hlines([y + i for i in range(1, rows)], x, x + columns, "white", linewidth=0.7)
    axes.vlines([x + j for j in range(1, columns)], y, y + rows, "white", linewidth=0.7)
    outline(axes, x, y, rows, columns)


def three_matrices(axes: Axes, m: int, n: int, k: int, steps: Mapping[str, range]) -> None:
    """Draw a product, and fill in what the loops touch as i, j and k run through `steps`.

    A is to the left of C and B is above it, so that their rows and columns line up.
    """
    i, j, p = (steps.get(index, range(size)) for index, size in zip("ijk", (m, n, k), strict=True))
    gap = max(m, k) / 6
    matrix(axes, 0, k + gap, m, k, "A", [(i, p)])
    matrix(axes, k + gap, 0, k, n, "B", [(p, j)])
    matrix(axes, k + gap, k + gap, m, n, "C", [(i, j)])
    below = k + m + 2.1 * gap
    names = {"A": (k / 2, below), "B": (k + n + 2 * gap, k / 2), "C": (k + gap + n / 2, below)}
    for name, (x, y) in names.items():
        label(axes, x, y, name, weight="bold", color=COLOURS[name], size=11)
