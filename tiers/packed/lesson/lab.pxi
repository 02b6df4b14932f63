# The real five loops around anyone's micro-kernel, with any block sizes. For the lessons.

from tiers.core.problem cimport validate
from tiers.packed.lesson.contract cimport KernelFn
from tiers.packed.plan.plan cimport Cuts, Packing, share_work, size_buffers


def multiply(
    a, b, *, kernel=None, variant=None, mr=None, nr=None, mc=None, kc=None, nc=None, pack=True,
    threads=1,
):
    """Return ``a @ b`` for float32 or float64 matrices.

    `kernel` is the address of a ``void kernel(const Tile *)``, as contract.h describes it,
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

    cdef PackedPlan plan = read_call(problem, find(variant))
    cdef Decisions* x = &plan.decisions
    x.family, x.kernel, x.tile_by_tile, x.prefetches = &family, family.tile, True, True
    x.sizes = sizes_for(&family, m, n, min(kc or depth_for_l1(&family), k))
    x.sizes.mc, x.sizes.nc = min(mc or x.sizes.mc, m), min(nc or x.sizes.nc, n)
    x.a, x.b, x.symmetric, x.hermitian = Packing(in_place, 0), Packing(in_place, 0), False, False
    if pack:
        x.a, x.b = Packing(pack_rows, True), Packing(pack_slivers, True)
    share_work(x, Cuts(family.mr, family.nr, 0))
    size_buffers(x)
    result = problem.allocate_result()
    run(problem, plan)
    return result


def describe(dtype="float32", variant=None):
    """Return a variant's block sizes, and the `address` of its code for a whole tile."""
    sizes = zip(("mr", "nr", "mc", "kc", "nc"), block_sizes(dtype, variant))
    return dict(sizes, address=<size_t>usual_family(dtype, variant).whole_tile)
