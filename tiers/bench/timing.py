"""The clock for all that we time. Noise only ever adds time, so the best of many calls counts."""

import math
import sys
import time
import timeit
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cached_property
from time import process_time
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

# A coarse clock may say that a call took no time, and rates divide by it.
TICK = 1e-8
#: Makes the context manager of a `with` statement.
Context = Callable[[], AbstractContextManager[Any]]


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
        #: The CPU time of the latest `first` or `time`.
        self.cpu_seconds = 0.0
        #: The seconds and the CPU seconds for one call, in each run that `time_block` has timed.
        self.samples: list[tuple[float, float]] = []

    def first(self) -> tuple[Any, float]:
        """Call it once. Return its result, as NumPy holds it, and the seconds that it took."""
        cpu, start = process_time(), time.perf_counter()
        result = self.function()
        seconds = max(time.perf_counter() - start, TICK)
        self.cpu_seconds = process_time() - cpu
        return self.to_array(result), seconds

    def time(self, count: int) -> float:
        """Return the seconds that `count` calls in a row take."""
        timer, cpu = self._timer, process_time()
        seconds = timer.timeit(count)
        self.cpu_seconds = process_time() - cpu
        return seconds

    @cached_property
    def _timer(self) -> timeit.Timer:
        # Making one takes so long that our workers would fall asleep between two runs.
        return timeit.Timer(self.function)


def time_block(call: Call, expected: float, effort: Effort) -> float:
    """Repeat a call that takes about `expected` seconds, and return the time of the fastest."""
    seconds = max(effort.block_seconds, min(2.5 * expected, effort.longest_block_seconds))
    best, deadline = math.inf, time.perf_counter() + seconds
    while True:
        # Reading the clock takes time too, so short calls are timed several at once.
        count = max(math.ceil(effort.run_seconds / min(best, expected)), call.least_count)
        best = min(best, each := max(call.time(count) / count, TICK))
        call.samples.append((each, call.cpu_seconds / count))
        if time.perf_counter() >= deadline:
            return best


class Entrant:
    """A call that takes turns with others, inside ``context()``, and its times so far.

    It uses up to `threads` threads. Entrants of one `side`, such as a library's calls on several
    shapes, use the same ones.
    """

    def __init__(
        self, call: Call, threads: int = 1, context: Context = nullcontext, side: Any = None
    ):
        self.call, self.threads, self.context, self.side = call, threads, context, side or self
        self.rounds: list[float] = []
        self.seconds = 0.0  # The fastest call so far, the first included.
        self.spent = 0.0  # The calls before the rounds, and one call for each round.

    def start(self, effort: Effort) -> Any:
        """Make the first call, which pays for cold caches and fresh pages. Return its result."""
        with self.context():
            result, self.seconds = self.call.first()
        self.spent = self.seconds
        return result

    def is_due(self, effort: Effort) -> bool:
        """Tell whether to time it in one more round."""
        affordable = self.spent + self.seconds <= effort.budget_seconds
        return affordable or len(self.rounds) < effort.least_rounds

    def time_round(self, effort: Effort) -> None:
        """Time one block of calls."""
        with self.context():
            self.rounds.append(time_block(self.call, self.seconds, effort))
        self.seconds = min(self.seconds, self.rounds[-1])
        self.spent += self.rounds[-1]


def take_turns(entrants: Sequence[Entrant], effort: Effort) -> None:
    """Start the new entrants, then time all in rounds, so that a slow spell falls on all alike."""
    last: Entrant | None = None

    def hand_over(entrant: Entrant) -> Entrant:
        nonlocal last
        same_side = last is not None and last.side == entrant.side
        if not same_side and (last or entrant).threads > 1:
            wait_for_idle_workers()
        last = entrant
        return entrant

    for entrant in entrants:
        if not entrant.seconds:
            hand_over(entrant).start(effort)
    for turn in range(effort.rounds):
        # The order is reversed in every other round, so that no entrant always goes first.
        for entrant in entrants if turn % 2 else reversed(entrants):
            if entrant.is_due(effort):
                hand_over(entrant).time_round(effort)


def race(ways: Iterable[Callable[[], Any]], effort: Effort, threads: int = 1) -> list[float]:
    """Return the best seconds of each function. The caller holds them to `threads`."""
    take_turns(entrants := [Entrant(Call(way), threads) for way in ways], effort)
    return [entrant.seconds for entrant in entrants]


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
            break
    # After a sleep a core is up to twice as slow for 2 ms, which is longer than some turns.
    awake = time.perf_counter() + 0.003
    while time.perf_counter() < awake:
        pass
