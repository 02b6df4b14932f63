"""The plot of a learner's stages beside the shipped ladder."""

from collections.abc import Mapping
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from tiers.bench.timing import at_most, wait_for_idle_workers
from tiers.core.parallel.threads import default_threads
from tiers.dispatch import gemm
from tiers.learn.charts import PALETTE, number
from tiers.learn.timing import gflops, operands
from tiers.learn.track.speed import Speed, percent
from tiers.learn.track.stages import STAGES, stage

INCHES = (7.5, 4.8)
#: Each bar's tier, the stage whose product and threads it is timed with, and the rows of A that it
#: gets. The two slowest read all of B again for each row, so a few rows give the same rate.
LADDER = {
    "blocked:ijk": ("blocked:ijk", 1, 2),
    "blocked:ikj": ("blocked:ikj", 1, 16),
    "blocked:tiles": ("blocked:tiles", 2, None),
    "packed": ("packed", 7, None),
    "packed, all threads": ("packed", 8, None),
}


@cache
def shipped_speeds() -> dict[str, Speed]:
    """Time the ladder on this machine, each tier beside BLAS."""
    speeds = {}
    for label, (tier, like, rows) in LADDER.items():
        a, b = operands(*stage(like).shape)
        with at_most(default_threads() if stage(like).threaded else 1):
            wait_for_idle_workers()
            rate = gflops(gemm, a[:rows], b, tier=tier)
            speeds[label] = Speed(rate, rate / gflops(np.matmul, a, b))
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
