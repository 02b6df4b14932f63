"""Runs a hand-in through the model of the caches, and finds its hot loop."""

import ctypes
import mmap
import os
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from tiers import toolchain
from tiers.bench.cases import Case
from tiers.bench.timing import at_most
from tiers.grading.hand_in import HandIn
from tiers.grading.isolation import HandInError
from tiers.grading.timing import unit_of
from tiers.packed.machine import cache_sizes
from tiers.testing import compiler
from tiers.why.instructions import ADD, BRANCH, FLOAT_REGISTER, MULTIPLY, lanes
from tiers.why.instrument import BLOCK, KINDS, READ, WRITE, Program

Shape = tuple[int, int, int]
Integers = NDArray[np.int64]
REGIONS = ("a", "b", "c", "stack", "other")
LINE, WAYS, MOST_THREADS = 64, 8, 32
#: The pages that the two TLBs hold, as on most CPUs.
TLB_ENTRIES = (64, 2048)
FIELDS = ("runs", "bytes", "address", "stride", "votes")
COUNTS = np.dtype([*((name, np.int64) for name in FIELDS), ("lines", np.int64, (3, 4))])
NO_VECTORS = ("-mgeneral-regs-only", "-fno-tree-vectorize", "-fno-tree-slp-vectorize")


@dataclass(frozen=True)
class Trace:
    """What some instructions did in one call."""

    text: list[str]
    #: For each instruction, its line in the file or 0, and how often it ran.
    lines: Integers
    runs: Integers
    #: `COUNTS` by instruction, kind and region.
    counts: NDArray[np.void]
    itemsize: int
    #: The indices of the hot loop's instructions, and of those and all blocks that multiply at the
    #: same width. Compilers often make several copies of a loop.
    hot: list[int]
    alike: list[int]
    #: The bytes that each thread accessed.
    threads: list[int]

    @cached_property
    def loop(self) -> "Trace | None":
        """The hot loop, unless nothing multiplies."""
        return self.part(self.hot) if self.hot else None

    def part(self, indices: Sequence[int]) -> "Trace":
        """Return what some of the instructions did."""
        chosen = {name: getattr(self, name)[indices] for name in ("lines", "runs", "counts")}
        return replace(self, text=[self.text[i] for i in indices], hot=[], alike=[], **chosen)

    @property
    def read(self) -> dict[str, int]:
        """The bytes read from each region."""
        return _by_region(self.counts["bytes"][:, READ].sum(0))

    @property
    def written(self) -> dict[str, int]:
        """The bytes written to each region."""
        return _by_region(self.counts["bytes"][:, WRITE].sum(0))

    def misses(self, level: int) -> dict[str, int]:
        """Count the lines of each region that missed L1, L2 or L3."""
        return _by_region(self.counts["lines"][..., level:].sum((0, 1, 3, 4)))

    @property
    def multiplies(self) -> int:
        """How many of the instructions multiply."""
        return sum(bool(MULTIPLY.match(x)) for x in self.text)

    @property
    def multiplied(self) -> int:
        """How many products they made and added. One that is not added was in an idle lane."""
        kinds = (MULTIPLY, ADD)
        counts = [self.runs @ [lanes(x) if y.match(x) else 0 for x in self.text] for y in kinds]
        return int(min(counts) or counts[0])

    @property
    def lanes(self) -> int:
        """How many numbers most of its additions work on."""
        sums = list(filter(ADD.match, self.text)) or list(filter(MULTIPLY.match, self.text))
        return sorted(map(lanes, sums))[len(sums) // 2]

    @property
    def loads(self) -> int:
        """How many of the instructions load floats."""
        return int(np.count_nonzero(self.floats(READ).sum(1)))

    @property
    def stores(self) -> int:
        """How many of the instructions store floats."""
        return int(np.count_nonzero(self.floats(WRITE).sum(1)))

    def floats(self, kind: int) -> Integers:
        """Count the loads or the stores of floats, by instruction and region."""
        chosen = np.array([bool(FLOAT_REGISTER.search(x)) for x in self.text])
        return np.asarray(self.counts["runs"][:, kind] * chosen[:, None])


def _by_region(counts: Integers) -> dict[str, int]:
    return dict(zip(REGIONS, counts.tolist(), strict=True))


def trace(
    hand_in: HandIn,
    shape: Shape,
    threads: int = 1,
    caches: Sequence[int] | None = None,
    most: int | None = None,
) -> Trace:
    """Follow one whole call, in a process of its own.

    With `most`, take a sample with warm caches instead, in no more than that many accesses.
    Each thread has its own caches, of the bytes in `caches` or else like this CPU's.
    """
    found: Trace = hand_in.isolated(_follow, shape, threads, caches or cache_sizes(), most)
    return found


def _follow(
    hand_in: HandIn, shape: Shape, threads: int, caches: Sequence[int], most: int | None
) -> Trace:
    for_zig = ["-Xclang", "-no-implicit-float"]  # It ignores the first of our flags.
    model = build("model.c", [*NO_VECTORS, *for_zig * toolchain.is_zig("C")])
    program = Program(ctypes.cast(model.note, ctypes.c_void_p).value or 0)
    hand_in.folder, hand_in.edit = compiler.new_folder(), program.rewrite
    function = hand_in.load(multiple_of=unit_of(Case.of(*shape)))
    if function.form and function.form.square and len(set(shape)) > 1:
        raise HandInError("it takes only square matrices")

    (m, n, k), dtype = shape, np.dtype(function.dtype)
    matrices = [np.ones(x, dtype, function.order) for x in ((m, k), (k, n), (m, n))]
    counts = np.zeros((2, MOST_THREADS, len(program.text), len(KINDS), len(REGIONS)), COUNTS)
    ended: Future[None] = Future()

    def stop() -> None:
        ended.set_result(None)
        threading.Event().wait()

    def run() -> None:
        try:
            with at_most(threads):
                function(*matrices)
                if most:
                    model.begin_sample()
                    function(*matrices)
            ended.set_result(None)
        except Exception as error:
            ended.set_exception(error)

    callback = ctypes.CFUNCTYPE(None)(stop)
    settings: dict[str, Any] = {
        "sets": [x // WAYS for x in (*(size // LINE for size in caches), *TLB_ENTRIES)],
        "page_bits": [mmap.PAGESIZE.bit_length() - 1],
        "matrices": [end for x in matrices for end in byte_bounds(x)],
        "sites": [len(program.text) * len(KINDS)],
        "most_threads": [MOST_THREADS],
        "most_accesses": [most or 0],
        "stop": [ctypes.cast(callback, ctypes.c_void_p).value],
    }
    for name, values in settings.items():
        (ctypes.c_int64 * len(values)).in_dll(model, name)[:] = values
    model.start(counts.ctypes)
    os.environ["OMP_NUM_THREADS"] = str(threads)  # for our stand-in for OpenMP
    # It has a thread of its own, so that we can leave it in the middle of the call.
    threading.stack_size(64 << 20)
    threading.Thread(target=run, daemon=True).start()
    ended.result()
    if hand_in.suffix == ".pyx":  # The lines are those of the C that Cython wrote.
        program.lines = [0] * len(program.lines)
    used = ctypes.c_int64.in_dll(model, "used").value
    return _summed(program, counts[1 if most else 0, :used], dtype.itemsize)


def _summed(program: Program, counts: NDArray[np.void], itemsize: int) -> Trace:
    """Add up the threads, and keep the instructions that ran."""
    total = counts.view(np.int64).sum(0).view(COUNTS)
    for name in ("address", "stride"):
        total[name] = np.take_along_axis(counts[name], counts["runs"].argmax(0)[None], 0)[0]
    blocks = [range(*ends) for ends in pairwise([*program.starts, len(program.text)])]
    runs = np.repeat(total["runs"][program.starts, BLOCK, 0], list(map(len, blocks)))
    ran = np.flatnonzero(runs)
    hot, alike = (np.searchsorted(ran, x).tolist() for x in _hot_loop(program, blocks, runs))
    text, lines = [program.text[i] for i in ran], np.take(program.lines, ran)
    accessed = counts["bytes"].sum((1, 2, 3)).tolist()
    return Trace(text, lines, runs[ran], total[ran], itemsize, hot, alike, accessed)


def _hot_loop(program: Program, blocks: list[range], runs: Integers) -> tuple[list[int], list[int]]:
    """Return `Trace.hot`, the loop around the busiest block that multiplies, and `Trace.alike`."""
    text = program.text
    widths = {x: lanes(text[i]) for x in blocks for i in x if runs[i] and MULTIPLY.match(text[i])}
    if not widths:
        return [], []
    hot = max(widths, key=lambda block: runs[block].sum())
    # With no branch back around it, the block is in a function that the loop calls.
    loop = np.flatnonzero((runs > 0.6 * runs[hot[0]]) & (runs < 1.7 * runs[hot[0]])).tolist()
    for end in loop[loop.index(hot[-1]) :]:
        start = program.labels.get(text[end].split()[-1], end + 1)
        if BRANCH.match(text[end]) and start <= hot[0]:
            loop = [index for index in loop if start <= index <= end]
            break
    return loop, sorted(set(loop).union(*(x for x in widths if widths[x] == widths[hot])))


def build(name: str, flags: Sequence[str] = ()) -> ctypes.CDLL:
    """Compile and load one of our C files."""
    source = compiler.saved(name, Path(__file__).with_name(name).read_text("utf-8"))
    return ctypes.CDLL(str(compiler.link(source, flags)))
