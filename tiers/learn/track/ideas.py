"""Does a file use its stage's idea? We tell by counts, which a busy machine cannot change.

Each test traces one product. If the idea is missing, it returns what it counted.
"""

from collections.abc import Callable
from copy import copy
from functools import cache, partial

from tiers.grading.hand_in import HandIn
from tiers.learn.track.stages import BLOCKING, FEW_ROWS, RAGGED, STAGES, VECTORS, WHOLE_TILES, Stage
from tiers.packed.machine import cache_sizes
from tiers.why import Trace, trace

Shape = tuple[int, int, int]
Tracer = Callable[..., Trace]
FLOAT, LINE = 4, 64
WHOLE, UNEVEN = (WHOLE_TILES,) * 3, (97, RAGGED[1], 49)
#: The model's L1 is so small that only a walk along rows hits it. Its L2 is as large as any usual
#: one, so that a verdict holds on the marker's machine too.
L1, LEAST_L2 = 4 << 10, 2 << 20
THREADS = 3
NO_AUTOMATIC_SIMD = ("-fno-tree-vectorize", "-fno-tree-slp-vectorize")


def missing(hand_in: HandIn, stage: Stage) -> str | None:
    """Name the first idea up to `stage` that a right file lacks, or raise a `HandInError`."""
    if stage.number >= VECTORS:
        (hand_in := copy(hand_in)).flags += NO_AUTOMATIC_SIMD
    l2 = max(cache_sizes()[1], LEAST_L2)
    traced = cache(partial(trace, hand_in, caches=(L1, l2, l2)))
    tests = (_order, _blocks, _tile, _vectors, _packed_b, _edges, _packed_a, _threads)
    for each, test in zip(STAGES[: stage.number], tests, strict=False):
        # Later stages need not take a product with few rows, and only that can be traced quickly.
        if (each is stage or each.number != BLOCKING) and (found := test(traced)):
            return f"The idea of stage {each.number}, {each.title.lower()}, is missing. {found}"
    return None


def _order(traced: Tracer) -> str | None:
    misses = sum(traced(WHOLE).misses(1).values()) / WHOLE_TILES**3
    if misses < 1 / 3:
        return None
    return (
        f"In a small cache it fetches {misses:.1f} lines for each multiply-add. An inner loop that "
        f"walks along rows uses all {LINE // FLOAT} floats of a line."
    )


def _blocks(traced: Tracer) -> str | None:
    m, n, k = shape = 8, *FEW_ROWS[1:]
    fetches = traced(shape).misses(2)["b"] * LINE / (FLOAT * k * n)
    if fetches < 3:
        return None
    return (
        f"For {m} rows of C, it fetches B into L2 {fetches:.0f} times. Once is enough, if a block "
        "fits there and every row uses it before the next block is read."
    )


def _tile(traced: Tracer, shape: Shape = WHOLE) -> str | None:
    m, n, k = shape
    stores = traced(shape).written["c"] / (FLOAT * m * n)
    if stores < k / 6:
        return None
    return (
        f"With k = {k}, it stores each element of C {stores:.0f} times. A kernel that adds to a "
        "local array stores it once for each block, which should be at least 32 deep."
    )


def _vectors(traced: Tracer, shape: Shape = WHOLE) -> str | None:
    loop = traced(shape).loop
    if not loop or loop.lanes == 1:
        return "If the compiler adds no SIMD of its own, the hot loop takes one float at a time."
    if loop.stores <= loop.multiplies / 4:
        return None
    return (
        f"The hot loop has {loop.stores} stores for {loop.multiplies} multiply-adds, so its sums "
        "are not all in registers. That takes a tile that fits, and UNROLLED before its loops."
    )


def _packed_b(traced: Tracer, shape: Shape = WHOLE) -> str | None:
    m, n, k = shape
    if (reads := traced(shape).read["b"] / (FLOAT * k * n)) < 4:
        return None
    return (
        f"For {m} rows of C, it reads each element of B {reads:.0f} times. Once is enough, if each "
        "block is packed outside the loop over ir, and the kernel reads the copy."
    )


def _edges(traced: Tracer) -> str | None:
    found = _tile(traced, UNEVEN) or _vectors(traced, UNEVEN) or _packed_b(traced, UNEVEN)
    return found and f"Whole tiles must go through the kernel on uneven sizes too. {found}"


def _packed_a(traced: Tracer) -> str | None:
    m, n, k = UNEVEN
    if (reads := traced(UNEVEN).read["a"] / (FLOAT * m * k)) < 1.5:
        return None
    return (
        f"With n = {n}, it reads each element of A {reads:.0f} times. Once is enough, if each "
        "panel is packed outside the loop over jc, and the kernel reads the copy."
    )


def _threads(traced: Tracer) -> str | None:
    accessed = traced((*RAGGED[:2], 32), threads=THREADS).threads
    if (share := max(accessed) / sum(accessed)) < 0.6:
        return None
    return (
        f"Given {THREADS} threads, one of them does {share:.0%} of the work. Each needs its own "
        "share of the rows, in a loop after #pragma omp parallel for."
    )
