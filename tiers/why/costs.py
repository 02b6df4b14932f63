"""What this machine needs for a multiply-add and for a miss, in cycles, as measured."""

import ctypes
import math
import mmap
import timeit
from collections.abc import Callable
from functools import cache
from itertools import cycle
from typing import Any

import numpy as np

from tiers.packed import tier
from tiers.packed.machine import cache_sizes
from tiers.why.instructions import FUSED_LATENCY
from tiers.why.tracing import LINE, TLB_ENTRIES, build


@cache
def _probes() -> ctypes.CDLL:
    return build("probes.c")


def vector_bytes() -> int:
    """Return the width of this CPU's vectors."""
    return ctypes.c_int.in_dll(_probes(), "vector_bytes").value


@cache
def gigahertz() -> float:
    """Return the clock's rate, from the time of a chain of multiply-adds."""
    return 100_000 * FUSED_LATENCY / _seconds(_probes().chain, 100_000) / 1e9


@cache
def peak(dtype: str) -> float:
    """Return one core's GFLOP/s. Its units are rounded up, since a busy spell hides some."""
    one_unit = 2 * gigahertz() * vector_bytes() / np.dtype(dtype).itemsize
    run = tier.find(None).run_peak
    measured = run(dtype, 20_000) / _seconds(run, dtype, 20_000) / 1e9
    return one_unit * math.ceil(measured / one_unit - 0.05)


def _seconds(function: Callable[..., Any], *arguments: Any) -> float:
    """Return the best of many calls, which must be short, so that some are not interrupted."""
    return min(timeit.repeat(lambda: function(*arguments), number=1, repeat=300))


@cache
def line_cycles(tlbs: int, caches: int) -> float:
    """Return the cycles for each line, in a walk that misses so many TLBs and so many caches.

    One that misses no TLB goes through memory in order, so the CPU fetches ahead of it. The others
    take one line from each page in turn.
    """
    l1, l2, l3 = cache_sizes()
    size = (l1 // 2, l2 // 2, min(8 * l2, max(l3 // 2, 2 * l2)), min(3 * l3, 128 << 20))[caches]
    in_a_page = mmap.PAGESIZE // LINE
    pages = max(size // mmap.PAGESIZE, (1, *(4 * x for x in TLB_ENTRIES))[tlbs])
    page, line = np.ogrid[:pages, : max(size // LINE // pages, 1)]
    # The lines of a column are staggered, or they would all fall in one set.
    lines = (page * in_a_page + (line + page) % in_a_page).T if tlbs else page * in_a_page + line
    offsets = (LINE * lines).astype(np.uint32).ravel()
    # As from malloc. NumPy's own arrays may get larger pages.
    memory = np.frombuffer(mmap.mmap(-1, pages * mmap.PAGESIZE), np.uint8)
    memory[:: mmap.PAGESIZE] = 1
    # Each call takes the next piece of a long walk, or takes a short walk several times.
    count = min(offsets.size, 1 << 15)
    pieces = cycle([x.ctypes for x in offsets[: offsets.size // count * count].reshape(-1, count)])
    repeats, visit = (1 << 15) // count, _probes().visit
    seconds = _seconds(lambda: visit(memory.ctypes, next(pieces), count, repeats))
    return seconds * 1e9 * gigahertz() / (repeats * count)
