"""Checks and times a compiled answer. It can crash, so call this in a process of its own."""

import ctypes
import mmap
import sys
import time
from itertools import product

import numpy as np

from tiers.bench.timing import TICK, at_most
from tiers.grading.isolation import HandInError
from tiers.learn.problems.catalogue import Array, Problem
from tiers.packed import tier
from tiers.testing.frames import Frame

# CPU time leaves out other programs, and counts every thread. On Windows it is too coarse.
CLOCK = time.perf_counter if sys.platform == "win32" else time.process_time
#: What c holds at the start. It is no right answer, and spoils any sum or minimum that reads it.
UNWRITTEN = -(2**31)
#: An answer that misses the budget is timed again, up to so many calls or seconds.
LEAST_CALLS, MOST_CALLS, SECONDS = 3, 30, 1.0
#: So many rows of a timed call are checked. They are drawn after it.
ROWS = 16
#: More than the margin of any `Frame` here, which a right answer may read.
MARGIN_PAGES = 256


def measure(problem: Problem, library: str) -> tuple[float, float]:
    """Return the answer's GFLOP/s and the peak, or raise a `HandInError` that says what is wrong.

    Every call has new operands and is checked, so nothing is gained by remembering a result.
    """
    if not (function := getattr(ctypes.CDLL(library), problem.function, None)):
        raise HandInError(f"the code has no function {problem.function}, or it is static.")
    random = np.random.default_rng(0)

    def run(sizes: tuple[int, ...], arrays: list[Array], last_words: str) -> float:
        print(last_words, file=sys.stderr, flush=True)  # The report of a crash quotes this line.
        arguments = [*map(ctypes.c_long, sizes), *(x.ctypes for x in arrays)]
        start = CLOCK()
        function(*arguments)
        return max(CLOCK() - start, TICK)

    def call(sizes: tuple[int, ...], hard: bool = False, whole: bool = True) -> float:
        operands, m = problem.operands(random, hard, *sizes), sizes[0]
        first_row = problem.rows([0], *operands)
        blank = np.full((m, first_row.size), UNWRITTEN, first_row.dtype)
        frames = [Frame(x, "contiguous", raw=True, output=x is blank) for x in (*operands, blank)]
        case = f"for {problem.describe(sizes)}" + f" and {problem.hard}" * hard
        case += ", in a later call with new numbers" * (not whole)
        seconds = run(sizes, [frame.array for frame in frames], case)
        if not all(frame.intact() for frame in frames):
            raise HandInError(f"{case}, it writes outside c.")
        rows = np.arange(m) if whole else random.choice(m, ROWS)
        c, right = frames[-1].array[rows], problem.rows(rows, *operands)
        if (wrong := ~np.isclose(c, right, rtol=0, atol=problem.tolerance)).any():
            i, j = np.argwhere(wrong)[0]
            found = "still holds what it did before" if c[i, j] == UNWRITTEN else f"is {c[i, j]!s}"
            if c[i, j] == (right + UNWRITTEN)[i, j] != UNWRITTEN:
                found = "has its sum added to the rubbish that it held before"
            raise HandInError(
                f"{case}, c[{rows[i]}][{j}] {found}, and should be {right[i, j]!s}. "
                f"Wrong elements: {wrong.sum():,} of the {wrong.size:,} that were checked."
            )
        if (
            hard and sizes in problem.cases
        ):  # A frame cannot show a store of the value that it holds.
            for fenced in _beside_read_only_pages(blank):
                run(
                    sizes,
                    [*operands, fenced],
                    f"{case}, it stores outside c what was there already",
                )
        return seconds

    with at_most(1):  # NumPy's idle threads would be charged to the answer.
        for hard, sizes in product((False, True), problem.cases):
            call(sizes, hard)
        call(problem.timed, hard=True)  # Long sums in whole tiles, which no case has.
        times: list[float] = []
        peak = rate = 0.0
        while len(times) < MOST_CALLS and (len(times) < 2 or sum(times) < SECONDS):
            times.append(call(problem.timed, whole=False))
            rate, peak = problem.operations / min(times) / 1e9, max(peak, _peak())
            if len(times) >= LEAST_CALLS and rate >= problem.budget * peak:
                break
    return rate, peak


def _beside_read_only_pages(x: Array) -> list[Array]:
    """Return two arrays like `x`. A store before the first, or after the second, is a crash."""
    size = (x.nbytes // mmap.PAGESIZE + MARGIN_PAGES) * mmap.PAGESIZE
    before, middle, after = np.frombuffer(mmap.mmap(-1, 3 * size), x.dtype).reshape(3, -1)
    for part in (before, after):
        if sys.platform == "win32":  # 2 is PAGE_READONLY, and the last argument gets the old mode.
            ctypes.windll.kernel32.VirtualProtect(
                part.ctypes, ctypes.c_size_t(size), 2, middle.ctypes
            )
        else:
            ctypes.CDLL(None).mprotect(part.ctypes, ctypes.c_size_t(size), mmap.PROT_READ)
    return [middle[: x.size], middle[-x.size :]]


def _peak() -> float:
    """Measure as `fma_peak` does, but on our clock, so that a busy machine lowers no budget."""
    start = CLOCK()
    return tier.find(None).run_peak("float32", 4_000_000) / max(CLOCK() - start, TICK) / 1e9
