# Block sizes, from the sizes of the caches that the blocks must stay in.
#
# A `Family` describes a micro-kernel. All that matters here is its tile, mr x nr, and the bytes in
# a packed element of a and of b. A strip is a row of tiles: one run of the innermost loop.
#
# The fractions were chosen with benchmarks/tiles.py. A block never gets a whole cache, since the
# other operand and the result pass through it too. They need not be exact: on a Zen 5, half or
# twice this kc changes the speed by 6% at most.

from tiers.packed.lesson.contract cimport (
    BUFFER_LIMIT, LONGEST_SLIVER, BlockSizes, even_step, round_down,
)
from tiers.packed.plan.plan cimport Family


cdef public Py_ssize_t depth_for_l1(const Family* family) noexcept:
    """kc: every tile of a strip reads the same mr x kc sliver of a, so that must stay in L1.

    Deeper is better until then, since the result is read and written once for each kc steps.
    """
    cdef Py_ssize_t for_a = cpu.l1 * 9 // 16 // (family.mr * family.a_bytes)
    # Wide tiles meet another limit first: L2 must hold several slivers of b.
    cdef Py_ssize_t for_b = min(cpu.l2 // 8, LONGEST_SLIVER) // (family.nr * family.b_bytes)
    return round_down(min(for_a, for_b), 16)


cdef Py_ssize_t width_for_l2(const Family* family, Py_ssize_t kc) noexcept:
    """nc: every strip reads the same kc x nc block of b, so that must stay in L2."""
    cdef Py_ssize_t room = min(cpu.l2 * 3 // 8, 1 << 20)
    return round_down(room // (max(kc, 16) * family.b_bytes), family.nr)


cdef Py_ssize_t height_for_l3(const Family* family, Py_ssize_t kc) noexcept:
    """mc: every block of b meets the same mc x kc panel of a, so that should stay in L3.

    Taller is better until then, since b is packed again for each panel.
    """
    cdef Py_ssize_t room = min(max(cpu.l3 // 4, 2 << 20), BUFFER_LIMIT * 3 // 4)
    return round_down(room // (max(kc * family.a_bytes, 1024)), family.mr)


cdef public BlockSizes sizes_for(
    const Family* family, Py_ssize_t m, Py_ssize_t n, Py_ssize_t kc
) noexcept:
    """Return all the block sizes for an m x n result, given kc."""
    cdef BlockSizes sizes = BlockSizes(family.mr, family.nr, m, kc, n)
    # A small product is one block. It skips these divisions, which would show in its time.
    if m > 64:
        sizes.mc = even_step(m, height_for_l3(family, kc), family.mr)
    if n > family.nr:
        sizes.nc = even_step(n, width_for_l2(family, kc), family.nr)
    return sizes


def block_sizes(dtype, variant=None):
    """Return (mr, nr, mc, kc, nc) for large products of this dtype."""
    cdef const Family* family = usual_family(dtype, variant)
    cdef BlockSizes sizes = sizes_for(family, 1 << 40, 1 << 40, depth_for_l1(family))
    return sizes.mr, sizes.nr, sizes.mc, sizes.kc, sizes.nc
