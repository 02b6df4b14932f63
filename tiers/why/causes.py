"""Each cause of slowness, and the cycles that the call would take if nothing else held it back."""

import mmap
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tiers.why import costs
from tiers.why.instructions import FUSED_LATENCY, MULTIPLY, chain
from tiers.why.instrument import READ, WRITE
from tiers.why.tracing import LINE, REGIONS, Integers, Trace

# What most CPUs can start in one cycle.
MULTIPLIES, LOADS, STORES, INSTRUCTIONS = 2, 2, 1, 5
STACK = REGIONS.index("stack")
NAMES = ("A", "B", "C", "the stack", "a buffer")
CACHES, SIMD, TILES, PACKING = "03_caches", "05_c_and_simd", "06_microkernel", "07_packing"
TILE = "Keep a tile of C in registers through the loop over k, such as 6 rows by 2 vectors"


class Cause(NamedTuple):
    """Something that holds a kernel back."""

    name: str
    #: The speed that it allows.
    gflops: float
    evidence: str
    change: str
    #: The name of the notebook that teaches the change.
    lesson: str


class Model:
    """Finds the causes in a trace that has a hot loop, on a core whose peak is `peak` GFLOP/s."""

    def __init__(self, trace: Trace, loop: Trace, peak: float) -> None:
        self.trace, self.loop, self.passes = trace, loop, int(loop.runs.max())
        self.most_lanes = costs.vector_bytes() // trace.itemsize
        #: The cycles for one number's multiply-add at the peak.
        self.fastest = 2 * costs.gigahertz() / peak
        self.multiplying = max(loop.multiplied * self.fastest, self._narrow_cycles())
        # A region is walked with a stride if less than half of what L1 fetches from it is used.
        fetched = LINE * np.array(list(loop.misses(1).values()))
        self.strided = loop.counts["bytes"].sum((0, 1)) < 0.45 * fetched

    def causes(self) -> Iterator[Cause]:
        """Yield the causes, in the order in which it is best to cure them."""
        yield from self._strides()
        if self.loop.lanes < self.most_lanes:
            yield self._narrow()
        if self.loop.lanes > 1:  # A scalar loop's loads and stores are part of its being scalar.
            yield from self._spills()
            yield self._loads()
        yield self._chain()
        yield from self._misses()
        yield self._other_work()

    def _speed(self, cycles: float) -> float:
        """Return the GFLOP/s if the hot loop took so long, and all else ran at the peak."""
        cycles += (self.trace.multiplied - self.loop.multiplied) * self.fastest
        return 2 * self.trace.multiplied * costs.gigahertz() / max(cycles, 1)

    def _narrow_cycles(self) -> float:
        narrow = self.loop.lanes < self.most_lanes
        return narrow * self.loop.multiplied / self.loop.lanes / MULTIPLIES

    def _strides(self) -> Iterator[Cause]:
        if self.strided.any():
            lines = self.loop.counts["lines"].sum((0, 1)) * self.strided[:, None, None]
            region = int(lines[..., 1:].sum((1, 2)).argmax())
            used = self.loop.counts["bytes"][:, READ, region].sum() / lines[region, :, 1:].sum()
            yield Cause(
                "strided access",
                self._speed(_cycles(lines.sum(0))),
                f"The hot loop walks {NAMES[region]} in steps of {self._stride(region):,} bytes, "
                f"and reads {used:.0f} bytes of each {LINE}-byte line that it fetches.",
                "Reorder the loops so that the innermost walks along memory, or copy that matrix "
                "into the order in which it is read.",
                CACHES,
            )

    def _narrow(self) -> Cause:
        loop, cycles, scalar = self.loop, self.multiplying, self.loop.lanes == 1
        if scalar:
            traffic = _traffic(loop.counts["runs"][:, READ], loop.counts["runs"][:, WRITE])
            cycles = max(cycles, traffic, loop.runs.sum() / INSTRUCTIONS)
        return Cause(
            "scalar instructions" if scalar else "narrow vectors",
            self._speed(cycles),
            f"The hot loop's sums use {loop.lanes} of the {self.most_lanes} lanes of a vector.",
            f"Work on {self.most_lanes} neighbouring elements of C at once: use a vector type or "
            "intrinsics of that width, or a plain inner loop along C that the compiler can widen.",
            SIMD,
        )

    def _spills(self) -> Iterator[Cause]:
        reads, writes = self.loop.floats(READ), self.loop.floats(WRITE)
        # A local array that is only read as the loop moves along it is a buffer, and no spill.
        reloads = reads[:, STACK] * (self.loop.counts["stride"][:, READ, STACK] == 0)
        if writes[:, STACK].any() or reloads.any():
            waiting = self.passes * chain(self.loop.text, self._places(STACK))
            waiting *= waiting > self.passes * chain(self.loop.text, {})
            yield Cause(
                "spills",
                self._speed(max(_traffic(reads, writes), waiting)),
                f"Each pass stores {self._a_pass(writes[:, STACK])} vectors on the stack and loads "
                f"{self._a_pass(reads[:, STACK])} from it, since they are not kept in registers.",
                "Make the tile small enough that its sums and operands fit in the registers, such "
                "as 6 rows by 2 vectors, and unroll the loops over it, so each index is a constant.",
                TILES,
            )

    def _loads(self) -> Cause:
        loop = self.loop
        reads, writes = loop.floats(READ), loop.floats(WRITE)
        if writes[:, STACK].any():  # Those are charged to spills.
            reads[:, STACK] = writes[:, STACK] = 0
        cycles = _traffic(reads, writes)
        if reads.sum() >= self.passes * loop.multiplies:
            # L2 keeps up with a tile. It falls behind here because each load is used only once.
            cycles = max(cycles, sum(loop.misses(1).values()) * costs.line_cycles(0, 1))
        return Cause(
            "too many loads for each multiply-add",
            self._speed(cycles),
            f"Each pass has {self._a_pass(reads)} loads and {self._a_pass(writes)} stores for "
            f"{loop.multiplies} multiply-adds. A core does at most about {LOADS} loads and "
            f"{STORES} store in the time of {MULTIPLIES} multiply-adds.",
            f"{TILE}, so that each load feeds several multiply-adds.",
            TILES,
        )

    def _chain(self) -> Cause:
        cycles = chain(self.loop.text, self._places(*range(STACK), STACK + 1))
        needed = self.multiplying / self.passes
        return Cause(
            "a chain of dependent sums",
            self._speed(self.passes * cycles),
            f"Each addition to a sum waits for the one before. So a pass takes {cycles:.0f} cycles, "
            f"where its multiply-adds alone would take {needed:.2g}.",
            "Put the loop along a row of C innermost. A compiler may not reorder one sum, so it "
            "cannot use vectors for it either."
            if self.loop.lanes == 1
            else f"Work on at least {FUSED_LATENCY * MULTIPLIES} independent sums. {TILE}.",
            SIMD if self.loop.lanes == 1 else TILES,
        )

    def _misses(self) -> Iterator[Cause]:
        lines = self.loop.counts["lines"].sum((0, 1)) * ~self.strided[:, None, None]
        far = lines * (np.arange(3) > 0)[:, None]
        # A walk along memory misses a TLB once in each page, which is part of its misses' cost.
        if far.sum() * LINE > 4 * LINE * lines.sum() * LINE / mmap.PAGESIZE:
            region = int(far.sum((1, 2)).argmax())
            yield Cause(
                "page misses",
                self._speed(_cycles(far.sum(0))),
                f"The hot loop walks {NAMES[region]} with a stride of {self._stride(region):,} "
                f"bytes, and {self._share(far.sum())} goes to a page that the TLB does not hold. "
                "The CPU must look that page up, and cannot fetch ahead into it.",
                "Pack: copy a block of that matrix into a buffer, in the order in which the loop "
                "reads it, and use the block many times.",
                PACKING,
            )
            lines = lines - far
        for level, source in ((3, "memory"), (2, "L3"), (1, "L2")):
            if (missed := lines[..., level:].sum((1, 2))).any():
                yield Cause(
                    f"misses in L{level}",
                    self._speed(missed.sum() * costs.line_cycles(0, level))
                    if missed.sum() > self.passes / 100
                    else np.inf,
                    f"In the hot loop {self._share(missed.sum())} misses L{level}, most of them in "
                    f"{NAMES[missed.argmax()]}. Each waits for a line from {source}.",
                    f"Block the loops: work on a piece of that matrix that fills about half of "
                    f"L{level}, and finish with it before you go on to the next.",
                    CACHES,
                )

    def _other_work(self) -> Cause:
        loop, trace = self.loop, self.trace
        idle = [not MULTIPLY.match(x) for x in loop.text] & ~loop.counts["bytes"].any((1, 2))
        inside = loop.runs @ idle / (INSTRUCTIONS - MULTIPLIES)
        rest = trace.part(sorted(set(range(len(trace.text))) - set(trace.hot)))
        moved = rest.counts["bytes"].sum((1, 2)) / costs.vector_bytes() / LOADS
        each = np.maximum(rest.runs / INSTRUCTIONS, moved)
        outside = each.sum() + _cycles(rest.counts["lines"].sum((0, 1, 2)) * (np.arange(4) > 0))
        outside -= rest.multiplied * self.fastest
        if inside - self.multiplying > outside:
            return Cause(
                "other work in the hot loop",
                self._speed(inside),
                f"{idle.sum()} of its {len(idle)} instructions neither multiply nor load nor store.",
                "Move tests, calls, index arithmetic and sums across a vector out of that loop.",
                TILES,
            )
        line = int(np.bincount(rest.lines, each).argmax())
        return Cause(
            "work outside the hot loop",
            self._speed(self.multiplying + outside),
            f"For each {self.passes * len(loop.text) / rest.runs.sum():.2g} instructions of the hot "
            f"loop one runs outside it, and those move {moved.sum() * LOADS / self.passes:.2g} "
            f"vectors for each pass{f', most of all near line {line}' * bool(line)}.",
            "Let the hot loop run longer each time, copy each block only once, and leave little to "
            "the code for the edges.",
            PACKING,
        )

    def _places(self, *regions: int) -> dict[int, str]:
        """Name the addresses in these regions that the loop uses in every pass."""
        counts = self.loop.counts[:, READ:, regions]
        fixed = np.argwhere((counts["runs"] > 0) & (counts["stride"] == 0))
        return {int(at[0]): f"at {counts['address'][tuple(at)]}" for at in fixed}

    def _stride(self, region: int) -> int:
        counts = self.loop.counts[..., region].ravel()
        return abs(int(counts["stride"][counts["lines"][..., 1:].sum((1, 2)).argmax()]))

    def _a_pass(self, counts: Integers) -> int:
        return round(int(counts.sum()) / self.passes)

    def _share(self, count: int) -> str:
        every = self.loop.counts["lines"].sum() / count
        return f"one access in {every:.0f}" if every >= 1.5 else "nearly every access"


def _traffic(reads: Integers, writes: Integers) -> float:
    return max(int(reads.sum()) / LOADS, int(writes.sum()) / STORES)


def _cycles(lines: Integers) -> float:
    """Return the cycles for lines that are counted by how many TLBs and caches they missed."""
    # Each cost must be measured, which a few lines do not repay.
    counted = np.argwhere(lines > lines.sum() / 100).tolist()
    return sum(float(lines[t, c] * costs.line_cycles(t, c)) for t, c in counted if t or c)
