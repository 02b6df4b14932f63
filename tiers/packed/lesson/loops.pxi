# Five loops around a micro-kernel. Each keeps one piece of the data in one level of memory.
#
#     ic   mc rows of a and of the result
#     pc   kc steps of k         a panel of a, mc x kc, waits in L3
#     jc   nc columns            a block of b, kc x nc, is packed and stays in L2
#     ir   mr rows               a sliver of a, mr x kc, stays in L1
#     jr   nr columns            a sliver of b, kc x nr, gives a tile, mr x nr, in registers
#
# L1, L2 and L3 are the caches, from the smallest and fastest. The other names are those of the
# BLIS papers. The order is their mirror image, with a and b exchanged, because our results are
# row-major: the innermost loop then writes along rows. `contract.h` describes the arguments.

from tiers.core.product cimport address
from tiers.packed.lesson.contract cimport Loops, Packed, Region, Tile


cdef public void five_loops(const Loops* loops, Region region) noexcept nogil:
    cdef Py_ssize_t mc = loops.sizes.mc, kc = loops.sizes.kc, nc = loops.sizes.nc
    cdef Py_ssize_t ic, pc, jc, rows, depth, cols
    cdef Packed a, b

    for ic from region.top <= ic < region.bottom by mc:
        rows = min(mc, region.bottom - ic)
        for pc from region.front <= pc < region.back by kc:
            depth = min(kc, region.back - pc)
            a = loops.pack_a(loops.a, ic, pc, rows, depth, loops.a_buffer)
            for jc from region.left <= jc < region.right by nc:
                cols = min(nc, region.right - jc)
                b = loops.pack_b(loops.b, pc, jc, depth, cols, loops.b_buffer)
                two_loops(
                    loops, a, b, Region(ic, ic + rows, jc, jc + cols, pc, pc + depth),
                    accumulate=pc > region.front,
                )


cdef inline void two_loops(
    const Loops* loops, Packed a, Packed b, Region part, bint accumulate
) noexcept nogil:
    """Multiply a panel of a by a block of b, a tile at a time."""
    cdef Py_ssize_t mr = loops.sizes.mr, nr = loops.sizes.nr, ir, jr
    cdef Tile tile  # Its i, j, p and context are only for run/tasks.cpp, which wraps the kernel.
    tile.p, tile.depth, tile.accumulate = part.front, part.back - part.front, accumulate
    tile.a_stride, tile.b_stride, tile.c_stride = a.stride, b.stride, loops.c.row_stride
    tile.a_step, tile.b_step, tile.context = a.step, b.step, loops.context

    for ir from part.top <= ir < part.bottom by mr:
        tile.i, tile.rows = ir, min(mr, part.bottom - ir)
        tile.a, tile.b = a.data + (ir - part.top) * a.stride, b.data
        for jr from part.left <= jr < part.right by nr:
            tile.j, tile.cols = jr, min(nr, part.right - jr)
            tile.c = address(loops.c, ir, jr)
            loops.kernel(&tile)
            tile.b += b.step
