"""Each cause of slowness, and the speed that the call would have if nothing else held it back.

A *pass* is one round of the hot loop. A TLB is the cache that tells where a page of memory lies.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tiers.why import costs
from tiers.why.instructions import ADD_LATENCY, FUSED_LATENCY, MULTIPLY, chain
from tiers.why.instrument import READ, WRITE
from tiers.why.tracing import LINE, REGIONS, Integers, Trace

# What most CPUs can start in one cycle. Loads and stores are both accesses.
MULTIPLIES, ACCESSES, STORES, INSTRUCTIONS = 2, 2, 1, 5
# The cycles to look up a page and then get a line from L1, L2, L3 or memory, and the instructions
# that a CPU runs ahead while it waits.
LATENCIES, AHEAD = (7, 20, 55, 300), 160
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
    #: Bounds are compared after they are multiplied by this. It is below 1 for a cause that brings
    #: others with it, and above 1 for one that usually goes when another is cured.
    weight: float = 1


class Model:
    """Finds the causes in a trace that has a hot loop, on a core whose peak is `peak` GFLOP/s."""

    def __init__(self, trace: Trace, loop: Trace, peak: float) -> None:
        self.trace, self.loop, self.passes = trace, loop, int(loop.runs.max())
        self.most_lanes = costs.vector_bytes() // trace.itemsize
        #: The cycles for one number's multiply-add at the peak.
        self.fastest = 2 * costs.gigahertz() / peak
        self.rest = trace.part(sorted(set(range(len(trace.text))) - set(trace.alike)))
        #: How many times the hot loop's work is done by it and by the code that is like it.
        self.copies = trace.part(trace.alike).multiplied / loop.multiplied
        self.narrow = loop.lanes < self.most_lanes
        each = 1 / loop.lanes / MULTIPLIES if self.narrow else 0
        #: The cycles for the hot loop's multiply-adds alone, at the width that they have.
        self.multiplying = loop.multiplied * max(self.fastest, each)
        #: The cycles of a pass that come of waiting for sums, which may be in C or in a buffer.
        self.waiting = chain(loop.text, self._places(*range(STACK), STACK + 1))
        #: For each region, the accesses that missed L1 or the first TLB.
        self.missed = _missed(loop.counts["lines"].sum((0, 1)))
        # A region is strided if the loop uses clearly less than half a line for each of those.
        self.strided = loop.counts["bytes"].sum((0, 1)) < 0.45 * LINE * self.missed

    def causes(self) -> Iterator[Cause]:
        """Yield each cause that the trace has any evidence for."""
        yield from self._strides()
        if self.narrow:
            yield self._narrow()
        # What else is slow in a scalar loop is charged to that, unless it has only one sum, which
        # is then the reason why it is scalar.
        if self.loop.lanes > 1:
            yield from self._spills()
            yield self._loads()
        if self.loop.lanes > 1 or self.waiting * self.passes >= ADD_LATENCY * self.loop.multiplied:
            yield self._chain()
        yield from self._misses()
        # Every kernel has some other work, and the CPU overlaps much of it with the hot loop.
        if (other := self._other_work()).gflops < 0.7 * self._speed(self.multiplying):
            yield other._replace(weight=2)

    def _speed(self, cycles: float) -> float:
        """Return the GFLOP/s if the hot loop took so long, and the rest ran at the peak."""
        cycles = cycles * self.copies + self.rest.multiplied * self.fastest
        return 2 * self.trace.multiplied * costs.gigahertz() / max(cycles, 1)

    def _strides(self) -> Iterator[Cause]:
        if self.strided.any():
            lines = self.loop.counts["lines"].sum((0, 1)) * self.strided[:, None, None]
            region = int((self.missed * self.strided).argmax())
            used = self.loop.counts["bytes"][:, READ, region].sum() / self.missed[region]
            yield Cause(
                "strided access",
                self._speed(self._unforeseen(lines.sum(0))),
                f"{self._walk(region)}, and reads {used:.0f} bytes of each {LINE}-byte cache line "
                "that it goes to.",
                "Reorder the loops so that the innermost walks along memory, or copy that matrix "
                "into the order in which it is read.",
                CACHES,
                weight=0.5,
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
            "intrinsics of that width, or a plain inner loop along C that the compiler can widen. "
            "A call, a test, an unsigned index or pointers that may overlap can stop it.",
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
                "as 6 rows by 2 vectors, and unroll the loops over it.",
                TILES,
                weight=0.7,
            )

    def _loads(self) -> Cause:
        loop, count = self.loop, self.passes * self.loop.multiplies
        reads, writes = loop.floats(READ), loop.floats(WRITE)
        if writes[:, STACK].any():  # Those are charged to spills.
            reads[:, STACK] = writes[:, STACK] = 0
        cycles, missed, more = _traffic(reads, writes), sum(loop.misses(1).values()), ""
        # L2 keeps up with a tile, and falls behind only if each load is used no more than once.
        from_l2 = missed * costs.line_cycles(0, 1) * (reads.sum() >= count)
        if from_l2 > cycles:
            cycles, more = from_l2, f" Here it is slower still, as {self._share(missed)} misses L1."
        return Cause(
            "too many loads for each multiply-add",
            self._speed(cycles),
            f"For each multiply-add it loads or stores {(reads + writes).sum() / count:.2g} times, "
            f"and a core keeps up with no more than about one.{more}",
            f"{TILE}, so that each load feeds several multiply-adds.",
            TILES,
            weight=0.95,
        )

    def _chain(self) -> Cause:
        return Cause(
            "a chain of dependent sums",
            self._speed(self.passes * self.waiting),
            f"Each addition to a sum waits for the one before, so a pass of the hot loop takes "
            f"{self.waiting:.0f} cycles. Its multiply-adds alone would take "
            f"{self.multiplying / self.passes:.2g}.",
            "Make the innermost loop walk along C, so that each step adds to another sum. A "
            "compiler may not reorder a single sum, so it cannot use vectors for it either."
            if self.loop.lanes == 1
            else f"Work on at least {FUSED_LATENCY * MULTIPLIES} independent sums. {TILE}.",
            SIMD if self.loop.lanes == 1 else TILES,
        )

    def _misses(self) -> Iterator[Cause]:
        each = self.loop.counts["lines"] * ~self.strided[:, None, None]
        lines = each.sum((0, 1))
        # An access that stays in its line from pass to pass leaves its page only between loops.
        far = (each * (abs(self.loop.counts["stride"]) >= LINE)[..., None, None]).sum((0, 1))
        # A walk along memory also misses the TLB, but only for one of the many lines of a page.
        far *= (far[:, 1:].sum((1, 2)) > lines[..., 1:].sum((1, 2)) / 4)[:, None, None]
        if far[:, 1:].any():
            region = int(far[:, 1:].sum((1, 2)).argmax())
            yield Cause(
                "page misses",
                self._speed(self._unforeseen(far.sum(0))),
                f"{self._walk(region)}, and {self._share(far[:, 1:].sum())} is to a page that is "
                "not in the TLB, the cache of where pages lie. The CPU must look that page up, and "
                "cannot fetch ahead into it.",
                "Pack: copy a block of that matrix into a buffer, in the order in which the loop "
                "reads it, and use the block many times.",
                PACKING,
                weight=0.85,
            )
            lines = lines - far
        for level, source in ((3, "memory"), (2, "L3"), (1, "L2")):
            if (missed := lines[..., level:].sum((1, 2))).sum() > self.passes / 100:
                yield Cause(
                    f"misses in L{level}",
                    self._speed(missed.sum() * costs.line_cycles(0, level)),
                    f"In the hot loop {self._share(missed.sum())} misses L{level}, most of them in "
                    f"{NAMES[missed.argmax()]}. Each waits for a line from {source}.",
                    f"Block the loops: work on a piece of that matrix that fills about half of "
                    f"L{level}, and finish with it before you go on to the next.",
                    CACHES,
                )

    def _other_work(self) -> Cause:
        loop, rest, trace = self.loop, self.rest, self.trace
        idle = np.array([not MULTIPLY.match(x) for x in loop.text])
        idle &= ~loop.counts["bytes"].any((1, 2))
        inside = int(loop.runs @ idle) / (INSTRUCTIONS - MULTIPLIES) * (loop.lanes > 1)
        moved = rest.counts["bytes"].sum((1, 2)) / costs.vector_bytes() / STORES
        each = np.maximum(rest.runs / INSTRUCTIONS, moved)
        outside = each.sum() + _cycles(rest.counts["lines"].sum((0, 1, 2)) * (np.arange(4) > 0))
        outside = (outside - rest.multiplied * self.fastest) / self.copies
        if inside - self.multiplying > outside:
            return Cause(
                "other work in the hot loop",
                self._speed(inside),
                f"Of its {len(idle)} instructions, {idle.sum()} do not multiply, load or store.",
                "Move tests, calls, index arithmetic and sums across a vector out of that loop.",
                TILES,
            )
        line = int(np.bincount(rest.lines, each).argmax())
        return Cause(
            "work outside the hot loop",
            self._speed(self.multiplying + outside),
            f"The rest{f', most of all near line {line},' * bool(line)} runs "
            f"{rest.runs.sum() / trace.runs.sum():.0%} of the instructions and moves "
            f"{rest.counts['bytes'].sum() / trace.counts['bytes'].sum():.0%} of the bytes.",
            "Let the hot loop run longer each time, copy each block only once, and leave little to "
            "the code for the edges.",
            PACKING,
        )

    def _unforeseen(self, lines: Integers) -> float:
        """Like `_cycles`, for the hot loop. Only misses that are close together can overlap."""
        far = lines[1:].sum(0)
        overlapping = max(far.sum() * AHEAD / self.loop.runs.sum(), 1)
        return max(_cycles(lines), float(far @ LATENCIES / overlapping))

    def _places(self, *regions: int) -> dict[int, str]:
        """Name the addresses in these regions that the loop uses in every pass."""
        counts = self.loop.counts[:, READ:, regions]
        fixed = np.argwhere((counts["runs"] > 0) & (counts["stride"] == 0))
        return {int(at[0]): f"at {counts['address'][tuple(at)]}" for at in fixed}

    def _walk(self, region: int) -> str:
        counts = self.loop.counts[..., region].ravel()
        stride = abs(int(counts["stride"][_missed(counts["lines"]).argmax()]))
        return f"Each pass of the hot loop moves {stride:,} bytes on in {NAMES[region]}"

    def _a_pass(self, counts: Integers) -> int:
        return round(int(counts.sum()) / self.passes)

    def _share(self, count: int) -> str:
        every = self.loop.counts["runs"][:, READ:].sum() / count
        return f"one access in {every:.0f}" if every >= 1.5 else "nearly every access"


def _missed(lines: Integers) -> Integers:
    return np.asarray(lines.sum((-2, -1)) - lines[..., 0, 0])


def _traffic(reads: Integers, writes: Integers) -> float:
    return max(int(reads.sum() + writes.sum()) / ACCESSES, int(writes.sum()) / STORES)


def _cycles(lines: Integers) -> float:
    """Return the cycles for lines that are counted by how many TLBs and caches they missed."""
    # Each cost must be measured, which a few lines do not repay.
    counted = np.argwhere(lines > lines.sum() / 100).tolist()
    return sum(float(lines[t, c] * costs.line_cycles(t, c)) for t, c in counted if t or c)
