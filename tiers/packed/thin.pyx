"""Paths for a product with few rows, which uses each element of b too little to pack it first.

Their kernels read b where it lies, in the order in which it lies. Each function here fills in
`path` and returns True if its path suits the product. The sizes were chosen by measurement.
"""

from libc.stdlib cimport labs

from tiers.core.product cimport (
    COMPLEX, ROLE_A, ROLE_B, ROLE_B_ZERO, ROLE_OUT, Matrix, address, itemsize, kind,
)
from tiers.packed.blocking cimport even_step, round_down
from tiers.packed.loops cimport Blocks
from tiers.packed.packing cimport in_place
from tiers.packed.paths cimport (
    DOT, DOT_DEPTH, DOTS, FEW, OVERLAP, STREAM, collides, is_native, is_small, prepacked_slivers,
    vector_bytes,
)
from tiers.packed.tables cimport (
    MOST_FEW_SUMS, OVERLAP_DEPTH, Block, Family, Operand, caches, is_column_major,
)


cdef bint try_dots(Path* path, const Product* product, bint b_ready) noexcept:
    """Dot products of the rows of a, which stay in L1, with the columns of b, which stream by."""
    cdef const Family* family = path.family
    cdef const Matrix* b = &product.matrix[ROLE_B]
    cdef Py_ssize_t m = product.m, n = product.n, k = product.k, size = family.a_bytes
    if not (family.dots and suits_dots(path, product, b_ready)):
        return False

    path.name, path.kernel = DOTS, family.dots
    path.copies_b = not (is_native(b, family, k) and b.row_stride == size)
    path.pack_b = family.pack_columns if path.copies_b else columns_in_place
    cdef Py_ssize_t rows = even_step(m, family.dot_rows, 1)
    cdef Py_ssize_t deepest = round_down(caches().l1 // 2 // (rows * size), 64)
    if m == n == 1:
        choose_dot(path, product)
        if not (path.copies_a or path.copies_b):
            deepest *= 8  # Nothing is read twice, so nothing needs to stay in L1.
    cdef Py_ssize_t kc = even_step(k, deepest, 64)
    cdef Py_ssize_t room = caches().l1 // 2 if path.copies_b else caches().l2 * 3 // 8
    cdef Py_ssize_t nc = min(n, round_down(room // (kc * size), 8))
    path.blocks = Blocks(rows, nc, m, kc, nc)
    return True


cdef bint suits_dots(const Path* path, const Product* product, bint b_ready) noexcept:
    cdef const Family* family = path.family
    cdef const Matrix* b = &product.matrix[ROLE_B]
    cdef Py_ssize_t m = product.m, n = product.n, k = product.k
    # Kernels that take more rows at once stay ahead of packing for longer.
    if m > family.few_rows * (2 if family.dot_rows > 3 else 1):
        return False
    if not (b.col_stride == 0 or is_column_major(b)):
        # So few columns would leave a tile mostly empty, and are quick to transpose.
        if family.few_sums and m <= MOST_FEW_SUMS and b_ready:
            return n <= 4 and k >= 256 * n and not path.copies_a
        return n <= 4 and k >= 64 * n
    # Adding up the lanes, once for each row, must cost less than transposing b.
    if m <= 3:
        return k >= (4 if kind(family.sums) == COMPLEX and m > 1 else 2) * m
    return k >= DOT_DEPTH and (n <= 4 or k >= 4 * m or k >= 8 * n and n <= FEW)


cdef void choose_dot(Path* path, const Product* product) noexcept:
    cdef const Family* family = path.family
    path.name, path.kernel = DOT, family.dot
    if family.far_dot and product.k * family.a_bytes > caches().l2:
        path.kernel = family.far_dot
    if (
        (path.copies_a or path.copies_b) and family.strided_dot
        and is_native(&product.matrix[ROLE_A], family, product.k)
        and is_native(&product.matrix[ROLE_B], family, product.k)
    ):
        path.kernel, path.pack_a, path.pack_b = family.strided_dot, in_place, in_place
        path.copies_a = path.copies_b = False


cdef Block columns_in_place(
    const Operand* b, Py_ssize_t p, Py_ssize_t j, Py_ssize_t depth, Py_ssize_t cols, char* buffer
) noexcept nogil:
    return Block(address(&b.matrix, p, j), b.matrix.col_stride, 0)


cdef bint try_overlap(Path* path, const Product* product) noexcept:
    """The kernel of kernels/paths/overlap.h, on kc rows of b and all the columns of a task."""
    cdef const Family* family = path.family
    cdef const Matrix* b = &product.matrix[ROLE_B]
    cdef Py_ssize_t m = product.m, n = product.n, k = product.k, size = family.a_bytes
    if not family.overlap[b.dtype] or b.swapped or b.col_stride != itemsize(b.dtype):
        return False
    if product.matrix[ROLE_B_ZERO].data:  # Only packing subtracts one.
        return False
    # Every sliver of b meets all the rows of a, so those must stay in L2.
    if <double>m * OVERLAP_DEPTH * size > caches().l2 // 2:
        return False
    cdef bint widens = itemsize(b.dtype) < size
    if product.sliver_width:
        # One or two rows are quicker as strips, which read several slivers side by side.
        if product.sliver_width != family.nr or not (widens or m > 2):
            return False
    elif not (widens or m > family.mr) or n <= family.nr or k <= 64:
        return False
    elif <double>k * n * size <= caches().l1 // 2:  # b is near at hand already.
        return False
    elif m <= 2 * family.mr and not widens and <double>k * n * size <= caches().l2:
        if not collides(b):  # Reading it twice from L2 is quicker than copying it.
            return False

    # The next sliver is fetched while this one is used. Few rows leave little time for that, so
    # their slivers are shallow.
    cdef Py_ssize_t kc = 32 if m <= family.mr else 128
    if product.sliver_width or m > FEW:
        kc = OVERLAP_DEPTH
    kc = even_step(k, kc, 16)
    # Each call reads and writes all of a task's sums, so they should stay in L2. But each task
    # reads all of a, and may pack it.
    cdef Py_ssize_t least = 4096 if path.copies_a else 1024
    path.widest_task = round_down(max(caches().l2 // 4 // (m * size), least), family.nr)
    path.name, path.kernel = OVERLAP, family.overlap[b.dtype]
    if product.sliver_width and m <= FEW:
        path.kernel, kc = family.overlap_in_order[b.dtype], even_step(k, 4096, 64)
    path.blocks = Blocks(m, min(n, path.widest_task), m, kc, min(n, path.widest_task))
    path.pack_b, path.copies_b = prepacked_slivers if product.sliver_width else in_place, False
    return True


cdef bint try_stream(Path* path, const Product* product, bint b_ready) noexcept:
    """Read b from start to end, a few rows side by side, and add each to all the sums."""
    cdef const Family* family = path.family
    cdef const Matrix* b = &product.matrix[ROLE_B]
    cdef Py_ssize_t m = product.m, n = product.n, k = product.k, kc = 32
    cdef Py_ssize_t most_rows = family.few_rows
    # Packing doubles a complex b. More rows can do without that, if b waits in L2.
    if kind(family.sums) == COMPLEX and b_ready and <double>k * n * family.a_bytes <= caches().l2:
        most_rows = 32
    if not family.stream or m > most_rows:
        return False
    # Complex sums take some work to finish, which many short ones do not repay.
    if kind(family.sums) == COMPLEX and m * n > 32:
        if m > max(k // 2, 3) or m > family.few_rows // 3 and collides(b):
            return False
    # Where the micro-kernel can read b in place, it is quicker on a small b. Packing is quicker on
    # one that needs converting, or whose rows share cache sets.
    if family.plain_slivers and (
        not b_ready or k == 1 or is_small(product, family)
        or collides(b) and m > family.few_rows // 2
    ):
        return False

    cdef bint floats_on_avx2 = family.row_streams != NULL and vector_bytes(family) == 32
    path.name, path.kernel = STREAM, family.stream
    path.pack_b, path.copies_b = in_place if b_ready else family.pack_rows, not b_ready
    # The sums are read and written every few steps, so they must stay in a cache.
    cdef Py_ssize_t nc = round_down(caches().l2 // 4 // (m * family.a_bytes), family.nr)
    if not b_ready:  # It is converted to plain rows, a piece that fits in L1 at a time.
        kc, nc = 8 if n > 32 and not (k <= 16 and is_column_major(b)) else 32, 8 * family.nr
    elif m == 1 and family.one_row and 2 * n > family.nr:  # Fewer sums can stay in registers.
        path.kernel, kc = family.one_row, 128
    elif floats_on_avx2 and collides(b):  # There a set of L1 may hold only 8 lines.
        kc = 6
    elif floats_on_avx2 and <double>k * n * family.a_bytes > caches().l3 // 8:
        kc = 8  # b is far away, and Zen 3's prefetcher follows no more rows than this.
    elif not family.plain_slivers:
        kc = 16 if collides(b) else 32 if labs(b.row_stride) > 512 else 128
    elif n * family.a_bytes <= 1024 and not collides(b):
        kc = 128
    elif labs(b.row_stride) > 512 and <double>k * labs(b.row_stride) > caches().l2:
        # b is not in L2. Read no more rows at once than the prefetcher can follow and L1 can hold.
        kc = 16 if not collides(b) else 8 if m <= 2 else 6
    path.sums_apart = m > 2 and k > kc and collides(&product.matrix[ROLE_OUT])
    nc = even_step(n, nc, family.nr)
    path.blocks = Blocks(m, nc, m, min(k, kc), nc)
    return True
