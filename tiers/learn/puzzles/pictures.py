"""Pictures of what a kernel did, drawn from the simulator's record of its accesses."""

from collections.abc import Callable
from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import NDArray

from tiers.learn.charts import COLOURS, PALETTE, bars
from tiers.learn.draw.paper import box, label, outline, sheets
from tiers.learn.puzzles import budgets
from tiers.learn.puzzles.puzzle import B_TRANSPOSED
from tiers.learn.puzzles.trial import WARP, Trial, costliest, select

WIDTH = 7.5
WORD_BYTES, BANKS = 4, 32
#: The thread that is followed on its own. Lane 5 is also the one that `draw.fragments` fills in.
THREAD = 5
RED, GREY = "#CC0000", "0.6"
#: How strongly an element is coloured if nobody, the block or the warp's request touches it.
UNTOUCHED, BY_BLOCK, BY_WARP = 0.08, 0.35, 1.0


def draw(trial: Trial) -> None:
    """Draw the puzzle's panels, or the matrices if those would not show where c is wrong."""
    if not len(trial.accesses):
        return
    names = trial.puzzle.panels
    if not trial.fault and trial.wrong.any() and names[0] in ("timeline", "banks", "one thread"):
        names = ("abc",)
    for name in names:
        PANELS[name](trial)


def matrices(names: str, trial: Trial) -> None:
    """Draw what the last block touches, and in it one thread and one request of a warp."""
    images = {name: _image(trial, name) for name in names}
    widths = [image.shape[1] for image in images.values()]
    cell = min(0.97 * WIDTH / sum(widths), 2.4 / max(map(len, images.values())))
    height = 1.1 + cell * max(map(len, images.values()))
    figure, row = plt.subplots(
        1, len(names), figsize=(WIDTH, height), width_ratios=widths, squeeze=False
    )
    for axes, (name, image) in zip(row[0], images.items(), strict=True):
        rows, columns = trial.arrays[name].shape
        axes.pcolormesh(image, edgecolors="white", linewidth=0.3)
        mine = trial.elements(select(trial.block, thread=THREAD), name)
        i, j = np.divmod(mine[mine < image[..., 0].size], columns)
        axes.plot(j + 0.5, i + 0.5, "k.", markersize=min(5, 50 * cell))
        stored = ", stored transposed" * (name == "b" and trial.puzzle.task is B_TRANSPOSED)
        axes.set(aspect="equal", anchor="N", title=f"{name}{stored}\n{rows} x {columns}")
        axes.invert_yaxis()
        axes.set_axis_off()
    _legend(figure)


def _image(trial: Trial, name: str) -> NDArray[Any]:
    """Colour each element of an array, and of the rows past its end that the kernel touches."""
    x, colour = trial.arrays[name], COLOURS[name.upper()]
    touched = trial.elements(trial.accesses, name)
    stray = touched[(touched >= x.size) & (touched < 2 * x.size + 8 * x.shape[1])]
    pixels = np.ones(((stray.max(initial=x.size - 1) // x.shape[1] + 1) * x.shape[1], 3))

    def paint(elements: NDArray[Any], shade: Any) -> None:
        pixels[elements[elements < x.size]] = shade

    pixels[: x.size] = _tint(colour, UNTOUCHED)
    paint(trial.elements(trial.block, name), _tint(colour, BY_BLOCK))
    wanted = trial.elements(costliest(select(trial.warp, array=name)), name)
    each = budgets.SECTOR_BYTES // x.itemsize
    paint(np.add.outer(wanted // each * each, range(each)).ravel(), to_rgb(GREY))
    paint(wanted, _tint(colour, BY_WARP))
    if name == "c" and not trial.fault:
        paint(np.flatnonzero(trial.wrong), _tint(RED, 0.45))
    pixels[stray] = _tint(RED, 0.45)
    return pixels.reshape(-1, x.shape[1], 3)


def _tint(colour: str, strength: float) -> NDArray[Any]:
    return np.array([1 - strength * (1 - channel) for channel in to_rgb(colour)])


def _legend(figure: Figure) -> None:
    handles = [
        Patch(color=tuple(_tint(PALETTE[0], BY_BLOCK)), label="touched by the last block"),
        Line2D([], [], color="k", marker=".", linestyle="", label=f"by its thread {THREAD}"),
        Patch(color=PALETTE[0], label="one request of its first warp"),
        Patch(color=GREY, label="the rest of that request's sectors"),
        Patch(color=tuple(_tint(RED, 0.45)), label="wrong, or past the end"),
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=3, fontsize=8)


def one_row(trial: Trial) -> None:
    """Draw the row of a that a warp shares, folded into lines, and which lane loads what."""
    loads, k = select(trial.warp, array="a"), trial.case.k
    request = costliest(loads)
    wanted, each = trial.elements(request, "a") % k, budgets.SECTOR_BYTES // WORD_BYTES
    (axes,) = sheets(1, 1.7)
    for element in range(k):
        y, x = divmod(element, WARP)
        if element in wanted:
            box(axes, x, y, 1, 1, COLOURS["A"], 0.6)
        elif element // each in wanted // each:
            box(axes, x, y, 1, 1, GREY, 0.6)
        if element % each == 0:
            outline(axes, x, y, 1, each)
    lanes = dict(zip(loads.offset // WORD_BYTES % k, loads.thread, strict=True))
    for element, lane in lanes.items():
        label(axes, element % WARP + 0.5, element // WARP + 0.55, str(lane), size=7)
    axes.set_title(
        "One row of a, folded, with the lane that loads each element. A frame is a sector.\n"
        "Blue is one request of the warp, and grey is the rest of its sectors."
    )


def timeline(trial: Trial) -> None:
    """Draw one thread's accesses in order, with the barriers between them."""
    # A fault can stop the kernel before the usual thread has had its turn.
    thread = THREAD if THREAD in trial.block.thread else trial.block.thread.min()
    mine = select(trial.block, thread=thread)
    _, axes = plt.subplots(figsize=(WIDTH, 1.9))
    place = np.arange(len(mine)) + 2 * mine.barriers
    actions = {
        "load from global": budgets.GLOBAL_LOAD,
        "store to shared": budgets.SHARED_STORE,
        "load from shared": budgets.SHARED_LOAD,
        "store to global": budgets.GLOBAL_STORE,
    }
    for y, (shared, store) in enumerate(actions.values()):
        x = place[(mine.shared == shared) & (mine.store == store)]
        axes.vlines(x, y - 0.35, y + 0.35, PALETTE[y], linewidth=1.5)
    barriers = np.arange(mine.barriers.max(initial=0))
    after = np.searchsorted(mine.barriers, barriers, "right") + 2 * barriers + 0.5
    axes.vlines(after, -0.5, 3.5, "black", linewidth=0.8, linestyles="dashed")
    axes.set_yticks(range(len(actions)), list(actions))
    axes.set(xticks=[], ylim=(3.6, -0.6), xlabel="in order \N{RIGHTWARDS ARROW}")
    axes.set_title(f"The accesses of thread {thread}. A dashed line is a barrier.")


def traffic(trial: Trial) -> None:
    """Draw the bytes that go to and from each array, in global memory or in shared."""
    moved = {}
    for name in np.unique(trial.accesses.array):
        mine = select(trial.accesses, array=name)
        moved[name + " (shared)" * bool(mine.shared[0])] = float(mine["size"].sum())
    bars(moved, "bytes loaded and stored")


def banks(trial: Trial) -> None:
    """Draw the slowest store to shared memory and the slowest load, as a pile on each bank."""
    _, row = plt.subplots(1, 2, figsize=(WIDTH, 3), sharey=True)
    for axes, (kind, store) in zip(row, {"store": True, "load": False}.items(), strict=True):
        # Of requests that are equally slow we draw the last, which is usually of b's tile.
        request = costliest(select(trial.warp, shared=True, store=store)[::-1].view(np.recarray))
        if not len(request):
            continue
        words = np.bincount(np.unique(request.offset // WORD_BYTES) % BANKS, minlength=BANKS)
        axes.bar(range(BANKS), words, color=RED)
        axes.bar(range(BANKS), words > 0, color=PALETTE[0])
        passes = f"{1 + request.cost[0]} passes" if request.cost[0] else "1 pass"
        axes.set(xlabel="bank", title=f"The slowest {kind}: {request.array[0]}, {passes}")
    row[0].set(ylabel="different words wanted", ylim=(0, BANKS + 1))


def one_thread(trial: Trial) -> None:
    """Draw the words of shared memory that one thread loads for one tile, in order."""
    loads = select(trial.block, thread=THREAD, shared=True, store=False)
    loads = select(loads, barriers=loads.barriers.max(initial=0))
    _, axes = plt.subplots(figsize=(WIDTH, 2.8))
    for name in np.unique(loads.array):
        nth = np.flatnonzero(loads.array == name)
        words = loads.offset[nth] // WORD_BYTES
        counts = f"{name}: {len(words)} loads of {len(set(words))} words"
        axes.plot(nth, words, ".", markersize=3, label=counts)
    axes.set(xlabel="loads, in order", ylabel="word of the tile")
    axes.set_title(f"What thread {THREAD} loads from shared memory in one step along k")
    if len(loads):
        axes.figure.legend(loc="outside lower center", ncols=2, markerscale=3)


PANELS: dict[str, Callable[[Trial], None]] = {
    **{names: partial(matrices, names) for names in ("c", "abc")},
    "traffic": traffic,
    "one row": one_row,
    "timeline": timeline,
    "banks": banks,
    "one thread": one_thread,
}
