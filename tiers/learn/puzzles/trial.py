"""One run of a learner's kernel on the simulator."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiers.cudasim import KernelError, RawKernel, count_traffic
from tiers.cudasim.rehearsal import ends
from tiers.cudasim.trace import Request, trace_requests
from tiers.grading.isolation import HandInError, run_isolated
from tiers.learn.gpu import aligned
from tiers.learn.puzzles.puzzle import Case, Puzzle

WARP = 32
#: Elements of padding on either side of each array, so that a stray access hits no other array.
MARGIN = 1 << 14
#: The CPU time after which a kernel counts as endless.
SECONDS = 10.0

#: A table with a row for each load or store of each thread. Its columns are `thread`, `request`
#: (a number), `offset`, and the fields of that `Request`.
Accesses = np.recarray[Any, Any]


class Trial:
    """The result and the counts of `code` on one case, or the fault that stopped it."""

    def __init__(self, puzzle: Puzzle, case: Case, code: str) -> None:
        self.puzzle, self.case, self.code = puzzle, case, code
        self.arrays = _arrays(puzzle, case)
        #: The simulator's names for the kernel's arrays, and ours.
        self.names = {f"args[{nth}]": name for nth, name in enumerate(self.arrays)}
        self.operands = list(self.arrays)[:-1]
        self.expected = puzzle.expected(self.arrays)
        self.fault: str | None = None
        with count_traffic() as self.traffic:
            try:
                _launch(puzzle, case, code, self.arrays)
            except KernelError as fault:
                if not str(fault).startswith("thread"):  # It does not compile.
                    raise AssertionError(str(fault)[:1].upper() + str(fault)[1:]) from None
                self.fault = str(fault)
            except TypeError as error:
                raise AssertionError(f"Keep the arguments as they were given: {error}") from None
        self.wrong = puzzle.wrong(self.arrays["c"], self.expected)

    @cached_property
    def accesses(self) -> Accesses:
        """Run again with a trace, and let the kernel pass its arrays' ends, to see how far."""
        arrays = _arrays(self.puzzle, self.case, overrun=MARGIN)
        with trace_requests() as trace, suppress(KernelError):
            _launch(self.puzzle, self.case, self.code, arrays)
        return _by_thread([x._replace(array=self.names.get(x.array, x.array)) for x in trace])

    @cached_property
    def block(self) -> Accesses:
        """The accesses of the last block, which is the one that meets the edges."""
        return select(self.accesses, block=self.accesses.block.max(initial=0))

    @cached_property
    def warp(self) -> Accesses:
        """The accesses of that block's first warp."""
        return select(self.block, warp=0)

    def elements(self, accesses: Accesses, name: str) -> NDArray[Any]:
        """Return the flat indices that `accesses` touch in an array, with repeats."""
        mine, itemsize = select(accesses, array=name, shared=False), self.arrays[name].itemsize
        counts = -(-mine["size"] // itemsize)
        within = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        return np.repeat(mine.offset // itemsize, counts) + within  # type: ignore[no-any-return]

    def touches(self, accesses: Accesses, name: str) -> NDArray[Any]:
        """Return how often `accesses` touch each element of an array."""
        x = self.arrays[name]
        counts = np.bincount(self.elements(accesses, name), minlength=x.size)
        return counts[: x.size].reshape(x.shape)


def select(accesses: Accesses, **wanted: object) -> Accesses:
    """Return the accesses whose fields have the given values."""
    keep = np.ones(len(accesses), bool)
    for field, value in wanted.items():
        keep &= accesses[field] == value
    return accesses[keep].view(np.recarray)


def costliest(accesses: Accesses) -> Accesses:
    """Return the accesses of the request with the most sectors or passes. Of equals, the first."""
    if not len(accesses):
        return accesses
    return select(accesses, request=accesses.request[accesses.cost.argmax()])


def rehearse(puzzle: Puzzle, code: str) -> None:
    """Refuse a kernel that crashes or never ends.

    The simulator runs kernels in its caller's process, so this tries them in a child first.
    """
    launches = [_arguments(puzzle, x, _arrays(puzzle, x, overrun=MARGIN)) for x in puzzle.cases]
    try:  # It limits its own time, and leaves out that of the compiler.
        ended = run_isolated(ends, code, "run", launches, SECONDS, time_limit=3600)
    except HandInError as error:
        cause = str(error).removeprefix("its process died: ")
        raise AssertionError(
            f"The kernel crashed: {cause}. "
            "Does it divide by 0, or index past the end of an array of its own?"
        ) from None
    if not ended:
        raise AssertionError("The kernel never ends. Does each loop advance its counter?")


def _by_thread(trace: list[Request]) -> Accesses:
    offsets = np.array([x.offsets for x in trace], int).reshape(-1, WARP)
    request, lane = np.nonzero(offsets >= 0)
    types = {"array": str, "shared": bool, "store": bool}
    columns: dict[str, NDArray[Any]] = {
        field: np.array([getattr(x, field) for x in trace], types.get(field, int))[request]
        for field in ("array", "shared", "store", "size", "block", "warp", "barriers", "cost")
    }
    thread = WARP * columns["warp"] + lane
    columns |= {"thread": thread, "request": request, "offset": offsets[request, lane]}
    return np.rec.fromarrays(list(columns.values()), [(x, columns[x].dtype) for x in columns])


def _arrays(puzzle: Puzzle, case: Case, overrun: int = 0) -> dict[str, NDArray[Any]]:
    """Return the arrays. With `overrun` they are flat, and longer by that many elements."""
    arrays = {}
    for name, x in puzzle.arrays(case).items():
        padded = aligned(np.pad(x.ravel(), MARGIN))[MARGIN : MARGIN + x.size + overrun]
        arrays[name] = padded if overrun else padded.reshape(x.shape)
    return arrays


def _launch(puzzle: Puzzle, case: Case, code: str, arrays: dict[str, NDArray[Any]]) -> None:
    RawKernel(code, "run")(*_arguments(puzzle, case, arrays))


def _arguments(puzzle: Puzzle, case: Case, arrays: dict[str, NDArray[Any]]) -> tuple[Any, ...]:
    sizes = map(np.int32, case.sizes.values())
    return puzzle.grid(case), puzzle.block, (*arrays.values(), *sizes)
