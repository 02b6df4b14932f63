"""What this machine needs for a multiply-add and for a miss, in cycles, as measured."""

import ctypes
import mmap
import timeit
from functools import cache

import numpy as np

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
    count, chain = 100_000, _probes().chain
    return (
        count * FUSED_LATENCY / min(timeit.repeat(lambda: chain(count), number=1, repeat=50)) / 1e9
    )


@cache
def line_cycles(tlbs: int, caches: int) -> float:
    """Return the cycles for each line, in a walk that misses so many TLBs and so many caches.

    One that misses no TLB goes through memory in order, so the CPU fetches ahead of it. The others
    take one line from each page in turn.
    """
    l1, l2, l3 = cache_sizes()
    size, in_a_page = (
        (l1 // 2, l2 // 2, 4 * l2, min(3 * l3, 128 << 20))[caches],
        mmap.PAGESIZE // LINE,
    )
    pages = max(size // mmap.PAGESIZE // 4 * 4, (4, *(4 * x for x in TLB_ENTRIES))[tlbs])
    page, line = np.ogrid[:pages, : max(size // LINE // pages, 1)]
    # The lines of a column are staggered, or they would all fall in one set.
    lines = (page * in_a_page + (line + page) % in_a_page).T if tlbs else page * in_a_page + line
    offsets = (LINE * lines).astype(np.uint32).ravel()
    # As from malloc. NumPy's own arrays may get larger pages.
    memory = np.frombuffer(mmap.mmap(-1, pages * mmap.PAGESIZE), np.uint8)
    memory[:: mmap.PAGESIZE] = 1
    repeats = max(200_000 // offsets.size, 1)
    arguments, visit = (memory.ctypes, offsets.ctypes, offsets.size, repeats), _probes().visit
    seconds = min(timeit.repeat(lambda: visit(*arguments), number=1, repeat=12))
    return seconds * 1e9 * gigahertz() / (repeats * offsets.size)
