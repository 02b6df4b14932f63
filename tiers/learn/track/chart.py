"""The plot of a learner's stages beside the shipped ladder."""

from collections.abc import Mapping
from functools import cache

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

from tiers import bench
from tiers.learn.charts import PALETTE, number
from tiers.learn.track.progress import Speed, percent
from tiers.learn.track.stages import STAGES, stage

INCHES = (7.5, 4.8)
#: Each shipped tier, and the stage whose product and threads it is timed with.
LADDER = {
    "blocked:ijk": ("blocked:ijk", 1),
    "blocked:ikj": ("blocked:ikj", 1),
    "blocked:tiles": ("blocked:tiles", 2),
    "packed": ("packed", 7),
    "packed, all threads": ("packed", 8),
}


@cache
def shipped_speeds() -> dict[str, Speed]:
    """Time the ladder on this machine, each tier in turns with BLAS."""
    speeds = {}
    for label, (tier, like) in LADDER.items():
        threads = None if stage(like).threaded else 1
        ours, blas = bench.run([tier, "numpy"], [stage(like).shape], threads=threads, max_seconds=4)
        if ours.ok and blas.ok:
            speeds[label] = Speed(ours.gflops, ours.gflops / blas.gflops)
    return speeds


def draw(yours: Mapping[int, Speed], shipped: Mapping[str, Speed], axes: Axes | None) -> Axes:
    """Draw a bar for each stage that has been right, with its goal, and one for each tier."""
    if axes is None:
        axes = plt.subplots(figsize=INCHES, layout="constrained")[1]
    shipped_rows = range(len(STAGES) + 1, len(STAGES) + 1 + len(shipped))
    groups = [
        ("your file", {key - 1: speed for key, speed in yours.items()}, PALETTE[2]),
        ("the shipped ladder", dict(zip(shipped_rows, shipped.values(), strict=True)), "0.7"),
    ]
    for name, speeds, colour in groups:
        if speeds:
            shares = [100 * speed.share for speed in speeds.values()]
            axes.barh(list(speeds), shares, color=colour, label=name)
        for row, speed in speeds.items():
            text = f"{percent(speed.share)}, {number(speed.gflops)} GFLOP/s"
            axes.text(1.01, row, text, va="center", transform=axes.get_yaxis_transform())
    goals = [100 * each.goal for each in STAGES]
    axes.plot(goals, range(len(STAGES)), "|", color="black", markersize=14, label="goal")
    axes.axvline(100, color="0.5", linestyle=":")
    names = [f"{each.number}. {each.title}" for each in STAGES]
    axes.set_yticks([*range(len(STAGES)), *shipped_rows], [*names, *shipped])
    axes.set_xlabel("% of BLAS, on the same product and threads")
    axes.set_xlim(left=0)
    axes.invert_yaxis()
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    return axes
