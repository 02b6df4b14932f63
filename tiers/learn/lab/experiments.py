"""Times kernels and draws the result. Every product is verified before it is timed."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from tiers import bench
from tiers.bench import timing
from tiers.learn.charts import bars, number
from tiers.learn.compiler import vector_registers
from tiers.learn.lab.kernels import Kernel, kernel
from tiers.learn.timing import operands
from tiers.packed.machine import fma_peak

Shape = tuple[int, int, int]
Pair = tuple[int, int]
#: GFLOP/s for each pair of choices.
Rates = dict[Pair, float]
#: Two rounds, so that a slow spell does not look like a bad choice.
SWEEP = timing.Effort(rounds=2, block_seconds=0.01, least_rounds=2)


def race(
    subjects: Mapping[str, str | Callable[..., Any]], shape: int | Shape, *, ax: Axes | None = None
) -> dict[str, float]:
    """Draw the one-thread speed of kernels, tiers and functions on a square or on (m, n, k).

    Return the GFLOP/s of those whose product is right.
    """
    records = bench.run(subjects, [shape], threads=1, max_seconds=2)
    for record in records:
        if not record.ok:
            print(f"{record.subject}: {record.status}. {record.note}")
    rates = {record.subject: record.gflops for record in records if record.ok}
    if rates:
        first = records[0]
        bars(rates, f"GFLOP/s at m, n, k = {first.m}, {first.n}, {first.k}", ax=ax)
        peak, axes = max(fma_peak() for _ in range(3)), ax or plt.gca()
        if peak >= max(rates.values()):  # Otherwise it was measured in a slow spell.
            axes.axvline(peak, color="0.5", linestyle=":")
            top = axes.get_xaxis_transform()
            axes.text(peak, 1, "peak", ha="center", va="bottom", transform=top)
    return rates


def sweep_tiles(
    source: str,
    rows: Sequence[int],
    vectors: Sequence[int],
    *,
    ax: Axes | None = None,
    **options: Any,
) -> Rates:
    """Compile `source` for tiles of each height and width, and draw and return their speeds."""
    lanes = vector_registers()[1]
    calls = {}
    for mr, width in product(rows, vectors):
        nr = width * lanes
        # Whole tiles only, so that no tile is judged by its edges.
        a, b = operands(-(-240 // mr) * mr, -(-384 // nr) * nr, 256)
        calls[mr, width] = partial(kernel(source, mr=mr, nr=nr, **options), a, b)
    return _heat_map(calls, "rows (mr)", f"vectors across (nr / {lanes})", ax)


def sweep_blocks(
    subject: Kernel, kc: Sequence[int], nc: Sequence[int], shape: Shape, *, ax: Axes | None = None
) -> Rates:
    """Run a kernel on (m, n, k) with each pair of block sizes, and draw and return the speeds."""
    a, b = operands(*shape)
    calls = {(x, y): partial(subject, a, b, kc=x, nc=y) for x, y in product(kc, nc)}
    return _heat_map(calls, "kc", "nc", ax)


def _verified_flops(call: partial[Any]) -> int:
    # A random vector finds a wrong element at the cost of three matrix-vector products. einsum
    # does them without waking BLAS's threads, which would spin while we time.
    a, b = call.args
    v = np.random.default_rng(0).choice([-1.0, 1.0], b.shape[1])
    ours = np.einsum("ij,j", call(), v)
    if not np.allclose(ours, np.einsum("ij,j", a, np.einsum("ij,j", b, v)), rtol=0, atol=0.05):
        raise ValueError(f"{call.func} gives a wrong product. Its check() may say why.")
    return 2 * len(a) * int(b.size)


def _heat_map(calls: Mapping[Pair, partial[Any]], y: str, x: str, ax: Axes | None) -> Rates:
    flops = {pair: _verified_flops(call) for pair, call in calls.items()}
    seconds = timing.race(calls.values(), SWEEP)
    found = {pair: flops[pair] / time / 1e9 for pair, time in zip(calls, seconds, strict=True)}
    down, across = (list(dict.fromkeys(side)) for side in zip(*found, strict=True))
    rates = np.reshape(list(found.values()), (len(down), len(across)))
    axes = ax or plt.subplots(figsize=(1.6 + 0.8 * len(across), 1 + 0.42 * len(down)))[1]
    axes.imshow(rates, cmap="viridis", aspect="auto")
    middle = (rates.min() + rates.max()) / 2
    for (i, j), value in np.ndenumerate(rates):
        colour = "black" if value > middle else "white"
        axes.text(j, i, number(value), ha="center", va="center", color=colour)
    axes.set(xlabel=x, ylabel=y, title="GFLOP/s")
    axes.set_xticks(range(len(across)), list(map(str, across)))
    axes.set_yticks(range(len(down)), list(map(str, down)))
    return found
