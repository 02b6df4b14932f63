"""The likely cause of a missed speed, from the source, the machine code and further timings."""

import re

from tiers.grading.grade import Grade
from tiers.grading.languages.source import NO_OPENMP
from tiers.learn import assembly
from tiers.learn.lab import vector_registers
from tiers.learn.track.attempt import Attempt
from tiers.learn.track.source import mentions
from tiers.learn.track.stages import PACKING, TILE, VECTORS, WHOLE_TILES
from tiers.packed.machine import cache_sizes
from tiers.testing.compiler import OPENMP, refusal, without_comments

# Two units that each take four cycles need this many sums to stay busy.
ENOUGH_SUMS = 8
IN_CACHE = (WHOLE_TILES,) * 3
# Smaller ratios of two timings are often noise.
CLEARLY = 1.35


def advise(attempt: Attempt, grade: Grade) -> str:
    """Return the first cause for which there is evidence, or else the stage's usual one."""
    suspects = (_inner_loop, _block_sizes, _busy_machine, _threads, _memory)
    causes = (suspect(attempt, grade) for suspect in suspects)
    return next(filter(None, causes), attempt.stage.usual_cause)


def not_used(attempt: Attempt) -> str | None:
    """Find starting code that the learner's own code has yet to use."""
    # vec is also named by the helpers that come with it, so it is `load` that shows its use.
    names = ("load",) if attempt.stage.number == VECTORS else attempt.stage.adds
    for name in names:
        if name != "gemm" and mentions(attempt.text, name) == 1:
            return f"Your code does not use {name} yet. If you have no need of it, delete it."
    return None


def too_large_a_tile(attempt: Attempt) -> str | None:
    """Find a tile that cannot be in registers. It may reach a goal, but holds back later stages."""
    sizes, (registers, lanes) = attempt.sizes, vector_registers()
    if attempt.stage.number < VECTORS or not {"MR", "NR"} <= sizes.keys():
        return None
    if (sums := sizes["MR"] * sizes["NR"] // lanes) < registers:
        return None
    return (
        f"The tile has {sums} vectors of sums, and this CPU has {registers} registers for those "
        "and the operands. A smaller tile should be faster."
    )


def _inner_loop(attempt: Attempt, grade: Grade) -> str | None:
    if not (loop := attempt.inner_loop):
        return None
    number, (registers, lanes) = attempt.stage.number, vector_registers()
    width, count = assembly.lanes(loop), assembly.multiplies(loop)
    if number < TILE:
        if width > 1 and not any(re.match(r"v?addss|fadd\s+s", line) for line in loop):
            return None
        return (
            "The inner loop adds one float at a time. The compiler uses SIMD when that loop walks "
            "along rows of B and C: put j innermost."
        )
    if assembly.stores(loop) and not assembly.spills(loop):
        return (
            "The inner loop stores to memory in every step. Add to a local array of sums, and add "
            "that to C once, after the loop over p."
        )
    if assembly.stores(loop):
        cure = "Choose a smaller tile" + (
            ", and put UNROLLED before each loop over it." if number >= VECTORS else "."
        )
        return f"The sums are on the stack, and not in the {registers} registers. {cure}"
    if width == 1 or (width < lanes and number >= VECTORS):
        cure = "Make the sums of type vec." if number >= VECTORS else attempt.stage.usual_cause
        return f"The inner loop uses {width} of this CPU's {lanes} lanes. {cure}"
    if count < ENOUGH_SUMS:
        return (
            f"The inner loop has {count} sums in vectors, and each must wait for its last step. "
            f"Choose a tile with at least {ENOUGH_SUMS}."
        )
    return None


def _block_sizes(attempt: Attempt, grade: Grade) -> str | None:
    sizes, number, l2 = attempt.sizes, attempt.stage.number, cache_sizes()[1]
    if not {"KC", "NC"} <= sizes.keys():
        return None
    if (block := 4 * sizes["KC"] * sizes["NC"]) > 0.75 * l2:
        return (
            f"A block of B takes {block // 1024:,} KiB, and this CPU's L2 has {l2 // 1024:,}. "
            "Lower KC or NC until it fills at most half."
        )
    if number >= TILE and sizes["KC"] < (least := 128 if number >= PACKING else 32):
        return (
            f"KC is {sizes['KC']}, so a tile of C is loaded and stored after every {sizes['KC']} "
            f"steps. Raise KC to {2 * least}, and lower NC to match."
        )
    if number < TILE and sizes["NC"] < 256:
        return (
            f"NC is {sizes['NC']}, so the inner loop ends soon after it starts. Try a block that "
            "is wide and flat."
        )
    return None


def _busy_machine(attempt: Attempt, grade: Grade) -> str | None:
    """BLAS does the same work in every round, so its times should agree."""
    for record in grade.records:
        if record.role == "peer" and record.rounds:
            spread = sorted(record.rounds)[len(record.rounds) // 2] / record.seconds
            if spread > CLEARLY:
                return (
                    f"The machine is busy: the usual time of BLAS was {spread:.1f} times its best. "
                    "Close other programs, and check again."
                )
    return None


def _threads(attempt: Attempt, grade: Grade) -> str | None:
    if attempt.threads == 1 or not grade.gflops:
        return None
    if refusal([OPENMP]):
        return f"No threads are started. {NO_OPENMP}"
    if not re.search(r"#\s*pragma\s+omp\s+parallel", without_comments(attempt.text)):
        return "No threads are started. Put #pragma omp parallel for before the loop over shares."
    gain = grade.gflops / attempt.gflops(attempt.stage.shape)
    if gain * CLEARLY < attempt.threads:
        found = f"On {attempt.threads} threads it is {gain:.1f} times as fast as on one."
        return f"{found} {attempt.stage.usual_cause}"
    return "The threads share the work well, so each is too slow. Check with stage 7 for advice."


def _memory(attempt: Attempt, grade: Grade) -> str | None:
    gain = attempt.gflops(IN_CACHE) / grade.gflops if grade.gflops else 0
    if not gain > CLEARLY:
        return None
    found = (
        f"It is {gain:.1f} times as fast on matrices that fit in the cache, so it waits for data."
    )
    cures = {
        1: "If j is innermost, go on: the next stage deals with that.",
        TILE: "Try a flat block, such as KC = 64 and NC = 1024. Stage 5 deals with the rest.",
        VECTORS: "Try a flat block, such as KC = 64 and NC = 1024, or go on to stage 5.",
    }
    return f"{found} {cures.get(attempt.stage.number, attempt.stage.usual_cause)}"
