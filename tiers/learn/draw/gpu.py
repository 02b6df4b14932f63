"""Drawings of a GPU's threads, and of the memory that they touch together."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from numpy.typing import NDArray

from tiers.learn.charts import COLOURS, PALETTE
from tiers.learn.draw.paper import box, label, matrix, outline, sheets

WARP = 32


def grid_of_blocks() -> None:
    """Draw a result that is covered by blocks, and one block's threads."""
    left, right = sheets(2, 3.3)
    box(left, 0, 0, 80, 108, COLOURS["C"], 0.2)
    box(left, 32, 32, 32, 32, COLOURS["C"])
    for y, x in np.ndindex(3, 4):
        outline(left, 32 * x, 32 * y, 32, 32)
        label(left, 32 * x + 6, 32 * y + 8, f"{x}, {y}", size=8)
    left.set_title("A grid of 4 x 3 blocks covers an 80 x 108 C.\nSome threads fall outside it.")

    matrix(right, 0, 0, WARP, WARP, "C", [(range(5, 6), range(WARP))])
    label(right, WARP + 1, 5.5, "a warp", ha="left")
    label(right, WARP / 2, WARP + 2, "threadIdx.x")
    label(right, -2, WARP / 2, "threadIdx.y", rotation=90)
    right.set_xlim(-4, WARP + 10)
    right.set_title("A block of 32 x 32 threads.\nEach has one element.")


def coalescing() -> None:
    """Draw the elements of A and B that one warp reads in one step, and the sectors it pays for."""
    column, row, k = range(9, 10), range(12, 13), range(2, 3)
    reads = {
        "naive: a warp is a column of C": {"A": (range(WARP), k), "B": (k, column)},
        "coalesced: a warp is a row of C": {"A": (row, k), "B": (k, range(WARP))},
    }
    for axes, (title, blocks) in zip(sheets(2, 3.6), reads.items(), strict=True):
        places = {"A": (0, 18, WARP, 16), "B": (18, 0, 16, WARP)}
        for name, (x, y, rows, columns) in places.items():
            down, across = blocks[name]
            start, stop = across.start // 8 * 8, -(-across.stop // 8) * 8
            box(axes, x + start, y + down.start, len(down), stop - start, "0.3", 0.35)
            matrix(axes, x, y, rows, columns, name, [blocks[name]])
            sectors = len(down) * (stop - start) // 8
            note = f"{name}: {sectors} sector{'s' * (sectors > 1)}"
            label(axes, x + columns / 2, 53 if name == "A" else -2.5, note, color=COLOURS[name])
        matrix(axes, 18, 18, WARP, WARP, "C", [(blocks["A"][0], blocks["B"][1])])
        label(axes, 34, 53, "C", color=COLOURS["C"])
        axes.set_title(title)


def shared_tiles() -> None:
    """Draw the tiles that a block holds in one step along k, and what one thread does with them."""
    tile, row, column = range(4, 8), range(5, 6), range(6, 7)
    steps = {
        "1. Each thread copies one element\nof each tile": ((row, column), (row, column)),
        "2. Each thread reads a row and a column\nof the copies": ((row, tile), (tile, column)),
    }
    for axes, (title, (of_a, of_b)) in zip(sheets(2, 3.4), steps.items(), strict=True):
        places = {"A": (0, 13, of_a), "B": (13, 0, of_b), "C": (13, 13, (row, column))}
        for name, (x, y, (down, across)) in places.items():
            matrix(axes, x, y, 12, 12, name, [(tile, tile)])
            box(axes, x + across.start, y + down.start, len(down), len(across), "black")
            label(axes, x + 1.5, y + 1.5, name, weight="bold", color=COLOURS[name])
        label(axes, 6, 6, "The tiles are\ndrawn 4 x 4.\nBlack is one\nthread's part.", size=8)
        axes.set_title(title)


def warp_tiles() -> None:
    """Draw the sums that one warp, and its first thread, hold in a block's 128 x 128 tile."""
    patches = [(32 * j, 16 * i, 4) for i, j in np.ndindex(4, 2)]
    shares = {
        "registers: a thread has 8 x 8,\na warp 16 x 128": ((16, 128), [(0, 0, 8)]),
        "warps: a thread has 8 pieces of 4 x 4,\na warp 64 x 64": ((64, 64), patches),
    }
    for axes, (title, (warp, pieces)) in zip(sheets(2, 3.3), shares.items(), strict=True):
        box(axes, 0, 0, 128, 128, COLOURS["C"], 0.08)
        box(axes, 0, 0, *warp, COLOURS["C"], 0.3)
        for y, x in np.ndindex(128 // warp[0], 128 // warp[1]):
            outline(axes, x * warp[1], y * warp[0], *warp)
        for x, y, size in pieces:
            box(axes, x, y, size, size, "black")
        axes.set_title(title)


def double_buffering(steps: int = 4) -> None:
    """Draw when a block loads and multiplies its tiles, with one buffer and with two."""
    (axes,) = sheets(1, 2.1)
    load, multiply = 3, 4
    for y, title, overlap in [(0, "one buffer", False), (3, "two buffers", True)]:
        label(axes, -0.4, y + 1, title, ha="right")
        period = multiply if overlap else load + multiply
        for step in range(steps):
            ready = load + step * period
            start = ready - multiply if overlap and step else ready - load
            phases = [("load", start, y, load, "B"), ("multiply", ready, y + 1, multiply, "C")]
            for name, x, row, length, colour in phases:
                box(axes, x, row, 1, length, COLOURS[colour], 0.5)
                outline(axes, x, row, 1, length)
                label(axes, x + length / 2, row + 0.5, f"{name} {step}", size=8)
    label(axes, 3.5 * steps, 6, "time \N{RIGHTWARDS ARROW}")


def fragments(lane: int = 5) -> None:
    """Draw which lane holds each element of the operands of mma.m16n8k16, and pick out one."""
    (axes,) = sheets(1, 3.7)
    for name, x, columns in [("A", 0, 16), ("B", 18, 8), ("C", 28, 8)]:
        rows, cols = np.indices((16, columns)) % 8
        holder = 4 * cols + rows // 2 if name == "B" else 4 * rows + cols // 2
        mine = [(range(i, i + 1), range(j, j + 1)) for i, j in np.argwhere(holder == lane)]
        matrix(axes, x, 0, 16, columns, name, mine)
        for (i, j), number in np.ndenumerate(holder):
            label(axes, x + j + 0.5, i + 0.5, str(number), size=6)
        for i, j in np.ndindex(2, columns // 8):
            outline(axes, x + 8 * j, 8 * i, 8, 8)
        label(axes, x + columns / 2, 17, f"{name}: 16 x {columns}", color=COLOURS[name])
    axes.set_title(f"The lane that holds each element. Those of lane {lane} are filled in.")


def banks(layouts: Mapping[str, Callable[[int, int], int]]) -> None:
    """Draw eight lines of a tile in shared memory, and the first vector of each.

    A layout gives the place of a line's v-th vector, in units of 16 bytes.
    """
    for axes, (title, place) in zip(sheets(len(layouts), 2.2), layouts.items(), strict=True):
        for line, vector in np.ndindex(8, 4):
            y, x = divmod(place(line, vector), 8)
            box(axes, x, y, 1, 1, PALETTE[0], 0.1 if vector else 0.6)
            outline(axes, x, y, 1, 1)
            label(axes, x + 0.5, y + 0.5, str(line), size=8)
        label(axes, 4, 5.7, "32 banks: 128 bytes", size=9)
        axes.set_title(title)


def pieces(boxes: dict[str, NDArray[Any]]) -> None:
    """Draw Hopper's boxes in 16-byte pieces. Each shows its first element, and 0 is dark."""
    for axes, (name, elements) in zip(sheets(len(boxes), 4), boxes.items(), strict=True):
        firsts = elements[:, ::8]
        for (line, piece), value in np.ndenumerate(firsts):
            box(axes, 1.5 * piece, line, 0.94, 1.44, COLOURS["A"], 0.15 if value else 0.7)
            label(axes, 1.5 * piece + 0.72, line + 0.5, str(value), size=8)
        outline(axes, 0, 0, len(firsts), 1.5 * firsts.shape[1])
        axes.set_title(name)


def schedule(stage_counts: Sequence[int], wait: float, steps: int = 12) -> None:
    """Draw when each stage of a ring is being filled, and when it is being multiplied.

    This is a model. A product takes one unit of time, and a load `wait` units.
    """
    figure, _ = plt.subplots(
        len(stage_counts),
        sharex=True,
        figsize=(7.5, 0.8 + 0.4 * len(stage_counts) + 0.22 * sum(stage_counts)),
        height_ratios=list(stage_counts),
    )
    for axes, stages in zip(figure.axes, stage_counts, strict=True):
        ends: list[float] = []
        for step in range(steps):
            asked = ends[step - stages] if step >= stages else 0
            begins = max([asked + wait, *ends])
            ends.append(begins + 1)
            style: dict[str, Any] = {"y": step % stages, "edgecolor": "white"}
            loading = axes.barh(left=asked, width=wait, color=PALETTE[5], **style)
            multiplying = axes.barh(left=begins, width=1, color=COLOURS["C"], **style)
        busy = min(1, stages / (wait + 1))
        axes.set_title(f"a ring of {stages}: in the long run {busy:.0%} busy", loc="left")
        axes.set(yticks=range(stages), ylim=(stages - 0.5, -0.5), ylabel="stage")
    figure.axes[-1].set_xlabel("time, in products")
    figure.axes[-1].legend([loading, multiplying], ["loading", "multiplying"], loc="center right")
