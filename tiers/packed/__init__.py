"""The third tier: five loops and packing around a micro-kernel.

a is m x k, b is k x n, and each element of the result is a sum of k terms. A micro-kernel is a
small function that keeps the sums of a few rows and columns, a tile, in vector registers. Packing
copies pieces of a and b into the order in which it reads them. The loops cut the product into
pieces that fit the caches. That lesson is four files in `lesson/`. Read them in this order:

    microkernel.h   a tile of the result, held in registers
    packing.pxi     the copies
    loops.pxi       the five loops, one for each level of memory
    blocking.pxi    their block sizes, from the sizes of the caches

The rest extends it. A path is one way to cover a product, mostly by giving the same loops another
kernel and other packing functions. A call goes from `tier.pyx` to `plan/planner.h`, whose table of
paths is tried in order, and on to the file of the path that takes it.

    plan/       the plan, the table of paths, and how threads share a product
    paths/      a file for each path: when it applies, its block sizes and its kernel
    cpus/       a record for each family of CPUs: what it does well
    isa/        a file for each instruction set: what it can do
    formats/    how each dtype is packed
    weights/    prepacked and block-quantized operands
    epilogue/   what follows the sums: scaling, the bias, the activation and rounding
    run/        following a plan: threads, tasks, memory and Ctrl-C
    booleans/   products of bools, which search for a true pair and sum nothing
"""

from tiers.core import protocol
from tiers.packed.settings import planning as planning
from tiers.packed.tier import PATHS as PATHS
from tiers.packed.tier import RUNNABLE
from tiers.packed.tier import block_sizes as block_sizes
from tiers.packed.tier import plan as plan
from tiers.packed.tier import run as run

__all__ = ["gemm"]

NEEDS = {
    "portable": "any CPU",
    "avx2": "an x86-64 CPU with AVX2, FMA and F16C",
    "avx512": "an x86-64 CPU with AVX-512 F, BW, DQ and VL",
    "amx": "an Intel CPU with AMX, and a system that lets us use it",
    "neon": "a 64-bit Arm CPU",
}
VARIANTS = tuple(NEEDS)


def missing(variant: str | None) -> str | None:
    """Say what the variant needs, if this CPU lacks it."""
    return None if variant is None or variant in RUNNABLE else f"it needs {NEEDS[variant]}"


gemm = protocol.own_gemm(__name__)
