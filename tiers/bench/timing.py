"""The clock. Noise only ever adds time, so what counts is the best of many calls."""

from __future__ import annotations

import math
import sys
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

# A coarse clock may say that a call took no time, and rates divide by it.
TICK = 1e-8


class Effort(NamedTuple):
    """How long to measure. Subjects take turns, one block of calls each in every round."""

    rounds: int = 3
    block_seconds: float = 0.03
    #: A block goes on for up to this long, to have three calls in it.
    longest_block_seconds: float = 0
    #: Calls are timed in runs of at least this long, so that reading the clock costs nothing.
    run_seconds: float = 2e-4
    #: A subject that has used this much on a case leaves the rounds after `least_rounds`.
    budget_seconds: float = 2.0
    least_rounds: int = 1
    #: A subject whose single call is expected to take longer is skipped.
    skip_seconds: float = math.inf
    #: The smaller products from which that is forecast have sizes that are multiples of this.
    multiple_of: int = 1


class Call:
    """A subject with its arguments bound, ready to be timed."""

    #: The full name of the tier that it runs, if it is one of ours.
    tier: str | None = None
    transfer_seconds: float | None = None
    #: The fewest calls that are timed together.
    least_count = 1

    def __init__(self, function: Callable[[], Any], to_array: Callable[[Any], Any] = lambda x: x):
        self.function, self.to_array = function, to_array

    def first(self) -> tuple[Any, float]:
        """Call it once. Return its result, as NumPy holds it, and the seconds that it took."""
        start = time.perf_counter()
        result = self.function()
        seconds = max(time.perf_counter() - start, TICK)
        return self.to_array(result), seconds

    def time(self, count: int) -> float:
        """Return the seconds that `count` calls in a row take."""
        return self._timer.timeit(count)

    @cached_property
    def _timer(self) -> timeit.Timer:
        # Making one takes so long that our workers would fall asleep between two runs.
        return timeit.Timer(self.function)


def time_block(call: Call, expected: float, effort: Effort) -> float:
    """Return the seconds of the fastest call in one block. A call takes about `expected`."""
    seconds = max(effort.block_seconds, min(2.5 * expected, effort.longest_block_seconds))
    best, deadline = math.inf, time.perf_counter() + seconds
    while True:
        count = max(math.ceil(effort.run_seconds / min(best, expected)), call.least_count)
        best = min(best, max(call.time(count) / count, TICK))
        if time.perf_counter() >= deadline:
            return best


@contextmanager
def at_most(threads: int) -> Iterator[None]:
    """Hold every thread pool that is loaded to `threads`: ours, each BLAS's, and torch's."""
    with ExitStack() as stack:
        torch = sys.modules.get("torch")
        usual = torch and torch.get_num_threads()
        stack.enter_context(threadpool_limits(threads))
        if torch:  # Its MKL is linked in, where threadpoolctl cannot see it.
            stack.callback(torch.set_num_threads, usual)
            torch.set_num_threads(threads)
        yield


def wait_for_idle_workers(patience: float = 0.4) -> None:
    """Sleep until no other thread of this process is running.

    After a call, a library's workers spin in the hope of another: OpenBLAS's for about 0.1 s.
    Until they give up, they hold the cores that the next library needs.
    """
    nap = 0.02  # Other threads' time is counted in scheduler ticks, which last up to 0.01 s.
    for _ in range(round(patience / nap)):
        before = time.process_time()
        time.sleep(nap)
        if time.process_time() - before < nap / 10:
            return
