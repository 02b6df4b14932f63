"""One or two rows read b quickest as a few long streams, which kernels/paths/streams.h explains."""

from tiers.core.product cimport ROLE_B, ROLE_B_ZERO
from tiers.packed.blocking cimport even_step, round_down
from tiers.packed.loops cimport Blocks
from tiers.packed.packing cimport in_place
from tiers.packed.paths cimport DOTS, SMALL, STREAM, prepacked_slivers, vector_bytes
from tiers.packed.tables cimport Family, KernelFn, caches

cdef enum:
    LONGEST = 1 << 22  # elements of b in one call, which is the time between looks for Ctrl-C
    DEEPEST = 1 << 14  # steps of k in one call, since a may need a buffer


cdef void prefer_streams(Path* path, const Product* product, bint b_ready) noexcept:
    """Give a chosen path the kernel that reads streams, if there is one, and blocks to suit it."""
    cdef const Family* family = path.family
    cdef Py_ssize_t m = product.m, n = product.n, k = product.k, kc, nc
    cdef KernelFn for_slivers = family.sliver_streams[product.matrix[ROLE_B].dtype]
    if m == 1 and path.name == DOTS and not path.copies_b and family.column_streams:
        if k < 8 * family.lanes:  # It stores its results one by one.
            return
        path.kernel, kc = family.column_streams, even_step(k, DEEPEST, 64)
        nc = even_step(n, round_down(LONGEST // kc, 16), 16)
    elif m == 1 and path.name in (STREAM, DOTS, SMALL) and b_ready and family.row_streams:
        if k < max(family.nr, 16):  # It leaves up to three steps to another kernel.
            return
        if path.name == DOTS and vector_bytes(family) > 32:  # Its vectors would be nearly empty.
            return
        path.name, path.pack_b, path.copies_b = STREAM, in_place, False
        # The sums are read and written at every fourth step, so they must stay in a cache.
        nc = even_step(n, caches().l2 // 4 // family.a_bytes, family.nr)
        path.kernel, kc = family.row_streams, even_step(k, min(LONGEST // nc, DEEPEST), 64)
    elif m <= 2 and for_slivers and product.sliver_width == family.nr and n >= 4 * family.nr:
        if product.matrix[ROLE_B_ZERO].data:  # Only packing subtracts one.
            return
        path.kernel, path.pack_b, path.copies_b = for_slivers, prepacked_slivers, False
        kc, path.widest_task = even_step(k, DEEPEST, 64), 0
        nc = even_step(n, round_down(LONGEST // kc, family.nr), family.nr)
    else:
        return
    path.blocks = Blocks(m, nc, m, kc, nc)
