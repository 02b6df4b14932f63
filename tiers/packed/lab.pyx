"""The real five loops around anyone's micro-kernel, with any block sizes. For the lessons."""

import numpy as np

from tiers.packed.planner import block_sizes
from tiers.packed.runner import run
from tiers.packed.tables import RUNNABLE

from tiers.core.problem cimport Problem
from tiers.core.problem cimport validate
from tiers.packed.batches cimport read_batch
from tiers.packed.blocking cimport blocks_for, depth_for_l1
from tiers.packed.loops cimport Blocks
from tiers.packed.packing cimport in_place, pack_rows, pack_slivers
from tiers.packed.paths cimport PACKED, Path
from tiers.packed.planner cimport PackedPlan
from tiers.packed.tables cimport Family, KernelFn, usual_family


def multiply(
    a, b, *, kernel=None, variant=None, mr=None, nr=None, mc=None, kc=None, nc=None, pack=True,
    threads=1,
):
    """Return ``a @ b`` for float32 or float64 matrices.

    `kernel` is the address of a ``void kernel(const Tile *)``, as kernels/table.h describes it,
    for tiles of up to `mr` x `nr`. Without one, `variant`'s own kernel runs. Block sizes that are
    not given come from the caches. With ``pack=False`` the kernel reads the operands in place.
    """
    a, b = np.ascontiguousarray(a), np.ascontiguousarray(b)
    if a.ndim != 2 or b.ndim != 2:
        raise ValueError(f"the lab multiplies matrices, not shapes {a.shape} and {b.shape}.")
    if a.dtype != b.dtype or a.dtype not in (np.float32, np.float64):
        raise TypeError(f"the lab takes two float32 or two float64, not {a.dtype} and {b.dtype}.")
    if variant is not None and variant not in RUNNABLE:
        raise ValueError(f"variant {variant!r} does not run here. Try {', '.join(RUNNABLE)}.")
    for name, size in dict(mr=mr, nr=nr, mc=mc, kc=kc, nc=nc).items():
        if size is not None and size < 1:
            raise ValueError(f"{name} must be at least 1, not {size}.")
    cdef Problem problem = validate(
        a, b, None, 1, 1, False, False, None, None, None, None, None, False, threads
    )
    cdef Py_ssize_t m = problem.m, n = problem.n, k = problem.k
    if m == 0 or n == 0 or k == 0:
        return np.zeros((m, n), a.dtype)

    cdef Family family = usual_family(a.dtype, variant)[0]
    if kernel is not None:
        family.tile = <KernelFn><size_t>kernel
    elif (mr or 0) > family.mr or (nr or 0) > family.nr:
        raise ValueError(f"this kernel's tile is at most {family.mr} x {family.nr}.")
    family.mr, family.nr = mr or family.mr, nr or family.nr
    cdef Blocks blocks = blocks_for(&family, m, n, min(kc or depth_for_l1(&family), k))
    blocks.mc, blocks.nc = min(mc or blocks.mc, m), min(nc or blocks.nc, n)

    cdef PackedPlan plan = PackedPlan("lab", "packed", "")
    plan.product = problem.product
    read_batch(problem, &plan.batch)
    plan.way = Path(
        PACKED, &family, blocks, family.tile, in_place, in_place, pack, pack, False, True, 0
    )
    if pack:
        plan.way.pack_a, plan.way.pack_b = pack_rows, pack_slivers
    plan.start_split()
    plan.share_work(problem.max_threads)
    plan.size_buffers(True)
    result = problem.allocate_result()
    run(problem, plan)
    return result


def describe(dtype="float32", variant=None):
    """Return a variant's block sizes, and the `address` of its code for a whole tile."""
    sizes = zip(("mr", "nr", "mc", "kc", "nc"), block_sizes(dtype, variant))
    return dict(sizes, address=<size_t>usual_family(dtype, variant).whole_tile)
