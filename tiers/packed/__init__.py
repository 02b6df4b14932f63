"""The third tier: five loops and packing around a micro-kernel.

a is m x k, b is k x n, and each element of the result is a sum of k terms. A micro-kernel is a
small function that keeps the sums of a few rows and columns, a tile, in vector registers. Packing
copies pieces of a and b into the order in which it reads them. The loops cut the product into
pieces that fit the caches. That lesson is four files. Read them in this order:

    kernels/microkernel.h   a tile of the result, held in registers
    packing.pyx             the copies
    loops.pyx               the five loops, one for each level of memory
    blocking.pyx            their block sizes, from the sizes of the caches

The rest extends it by giving the loops other kernels and other packing functions.

    planner.pyx             decides all about a call, with the help of the indented files
        tables.pyx          the kernels that this CPU can run, as kernels/table.h describes them
        batches.pyx         rewrites a stack of products as an easier one
        orientation.pyx     whether the transposed product is easier
        paths.pyx           the kernel and the packing that suit a shape
        thin.pyx            the paths for few rows; narrow.pyx, few columns; tiny.pyx, stacks
        streams.pyx         a quicker kernel for one or two rows, which only wait for memory
        narrowing.pyx       a cheaper kernel for wide integers that hold small numbers
        weights.pyx         the paths for weights of 4 or 8 bits
        splits.pyx          cuts the result into tasks, which threads share; long_k.pyx cuts k
        reasons.pyx         puts the plan into words
    runner.pyx              starts the threads
    tasks.pyx               runs the loops on one task, and adds the bias, activation and so on
    direct.pyx              calls the kernel without the loops, where one block covers the product
    far_stacks.pyx          reads each b ahead of its kernel, in a stack that no cache holds

Below `kernels/`, `isa/` has a file for each instruction set, `formats/` one for each way to pack
numbers, `paths/` the kernels for unusual shapes, and `epilogue/` what follows the sums.

Beside these, `prepacked.py` packs an operand once for many calls, and `lab.pyx` runs the loops
around a learner's own micro-kernel.
"""

from tiers.core import protocol
from tiers.packed import tables
from tiers.packed.planner import block_sizes as block_sizes
from tiers.packed.planner import plan as plan
from tiers.packed.runner import run as run

__all__ = ["gemm"]

NEEDS = {
    "portable": "any CPU",
    "avx2": "an x86-64 CPU with AVX2, FMA and F16C",
    "avx512": "an x86-64 CPU with AVX-512 F, BW, DQ and VL",
    "neon": "a 64-bit Arm CPU",
}
VARIANTS = tuple(NEEDS)


def missing(variant: str | None) -> str | None:
    """Say what the variant needs, if this CPU lacks it."""
    return None if variant is None or variant in tables.RUNNABLE else f"it needs {NEEDS[variant]}"


gemm = protocol.own_gemm(__name__)
