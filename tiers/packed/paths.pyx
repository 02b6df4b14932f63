"""A path is the kernel, the packing and the block sizes that suit a product's shape.

The usual one packs b and runs the micro-kernel, which pays when a block of b is used many times.
`thin.pyx` has the paths for few rows, `narrow.pyx` those for few columns, and `tiny.pyx` those for
stacks of small matrices. The choice never depends on the number of threads, so neither do a
result's bits.
"""

from libc.stdlib cimport labs

from tiers.core.product cimport ROLE_A, ROLE_B, Matrix
from tiers.packed.blocking cimport blocks_for, depth_for_l1, even_step, round_down
from tiers.packed.narrow cimport try_few_sums, try_narrow
from tiers.packed.packing cimport in_place, pack_slivers
from tiers.packed.streams cimport prefer_streams
from tiers.packed.tables cimport caches, is_column_major
from tiers.packed.thin cimport try_dots, try_overlap, try_stream


cdef void choose_path(
    Path* path, const Product* product, const Family* family, bint fixed_order, bint triangle
) noexcept:
    """Fill in `path`. With `triangle`, the tiles below the diagonal will be left out."""
    cdef Py_ssize_t n = product.n, k = product.k, size = family.a_bytes
    cdef const Matrix* a = &product.matrix[ROLE_A]
    cdef const Matrix* b = &product.matrix[ROLE_B]
    cdef bint b_in_rows = is_native(b, family, k) and (b.col_stride == size or n == 1)

    path.family, path.sums_apart, path.tile_by_tile, path.widest_task = family, False, False, 0
    path.copies_a = not (is_native(a, family, k) and (a.col_stride == size or k == 1))
    path.pack_a = family.pack_rows if path.copies_a else in_place

    cdef bint may_reorder = not fixed_order and not product.sliver_width
    if not (
        (may_reorder and try_narrow(path, product, b_in_rows))
        or (may_reorder and try_dots(path, product, b_in_rows))
        or (may_reorder and try_few_sums(path, product, b_in_rows))
        or (not (fixed_order or triangle) and try_overlap(path, product))
        or (may_reorder and try_stream(path, product, b_in_rows))
    ):
        use_tiles(path, product, b_in_rows and family.plain_slivers, fixed_order, triangle)
    if product.m <= 2 and not fixed_order:
        prefer_streams(path, product, b_in_rows)

    if path.name not in (DOTS, DOT, NARROW) and path.copies_a and can_read_strided(path, product):
        path.pack_a, path.copies_a = in_place, False


cdef bint can_read_strided(const Path* path, const Product* product) noexcept:
    """A tile loads the elements of a one by one, so a copy only helps if it is used many times."""
    cdef const Matrix* a = &product.matrix[ROLE_A]
    cdef Py_ssize_t step = labs(a.col_stride)
    cdef const Family* family = path.family
    if not ((family.plain_slivers or path.name == STREAM) and is_native(a, family, product.k)):
        return False
    if <double>product.k * step <= caches().l1 and product.m <= SHORT:
        return True
    # Columns that are far apart take a page each, and may compete for a few sets of L1.
    if product.n <= 4 * family.nr and (product.k <= 8 or product.k <= 32 and step % 1024):
        return True
    return step == 0 or product.n <= 2 * family.nr and step < 1024 and step != 512


cdef bint is_shallow(const Product* product) noexcept:
    """Tell whether b has so few rows, and meets so few of a, that a copy would not pay."""
    cdef const Matrix* b = &product.matrix[ROLE_B]
    return (
        max(product.m, product.k) <= SHORT and not collides(b)
        and <double>product.k * labs(b.row_stride) <= caches().l2 // 4
    )


cdef void use_tiles(
    Path* path, const Product* product, bint b_ready, bint fixed_order, bint triangle
) noexcept:
    """Use the micro-kernel. `b_ready` says that it could read b with no packing or conversion."""
    cdef const Family* family = path.family
    cdef const Matrix* b = &product.matrix[ROLE_B]
    cdef Py_ssize_t m = product.m, n = product.n, k = product.k, kc = min(k, FIXED_DEPTH)
    if k > 64 and not fixed_order:
        kc = even_step(k, depth_for_l1(family), 16)
    path.blocks = blocks_for(family, m, n, kc)

    path.name = PREPACKED if product.sliver_width else PACKED
    path.pack_b, path.copies_b = family.pack_slivers, True
    if product.sliver_width:
        if b_ready and product.sliver_width == family.nr:
            path.pack_b, path.copies_b = prepacked_slivers, False
        elif m <= family.mr and not fixed_order:  # Each is used once, so keep it in L1.
            path.blocks.kc, path.blocks.nc = min(k, 128), min(n, 2 * family.nr)
    elif b_ready and (k == 1 or is_small(product, family) or is_shallow(product)):
        path.name = OUTER if k == 1 and m * n > 1024 else SMALL
        path.pack_b, path.copies_b = in_place, False
    elif m <= SHORT and n > path.blocks.nc and not fixed_order and not is_column_major(b):
        # Packing is much of the time. It is quickest on the long rows of a shallow, wide block.
        kc = even_step(k, round_down(depth_for_l1(family) // 12, 4), 4)
        path.blocks = blocks_for(family, m, n, kc)
        path.blocks.nc = round_down(path.blocks.nc * 2 // 3, family.nr)
    elif b_ready:
        path.pack_b = pack_slivers

    # A short tile would spend much of its time on the call, so one call runs many of them.
    cdef bint long_tiles = path.name in (PACKED, PREPACKED) and m > FEW and kc > 64
    path.kernel, path.tile_by_tile = family.tile, long_tiles or triangle or not family.strips
    if not path.tile_by_tile:
        path.kernel, path.blocks.nr = family.strips, path.blocks.nc
        # A call takes only so many rows that their sums are still in L1 for the epilogue.
        if m > family.mr and (path.blocks.nc <= 256 or m <= 2 * family.mr):
            path.blocks.mr = min(m, round_down(4096 // path.blocks.nc, 4 * family.mr))
    if family.fetching_tile:
        prefer_fetching(path, product, long_tiles)


cdef void prefer_fetching(Path* path, const Product* product, bint long_tiles) noexcept:
    """Take a kernel of kernels/paths/fetching.h, if L2 cannot hold the operands or the result."""
    cdef const Family* family = path.family
    cdef double m = product.m, n = product.n, k = product.k, room = caches().l2 // family.a_bytes
    cdef bint far_operands = (m + n) * k > room, far_result = m * n > room
    cdef bint long_sums = k > path.blocks.kc and k >= 8 * m  # A tall product would lose 10%.
    if path.tile_by_tile:
        if long_tiles and far_operands:
            path.kernel = family.fetching_tile
    elif far_operands and long_sums and n <= family.nr:
        path.kernel = family.fetching_strips
    elif far_result and m > FEW and n > 4 * family.nr:
        path.kernel = family.fetching_sums
