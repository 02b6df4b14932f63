"""Paths for a result too narrow to fill a tile's lanes, or too small to keep its FMAs busy.

As in `thin.pyx`, each function fills in `path` and returns True if its path suits the product.
`b_ready` says that b has contiguous rows of the kernel's own dtype.
"""

from tiers.core.product cimport COMPLEX, ROLE_A, ROLE_B, Matrix, kind
from tiers.packed.blocking cimport ceil_div, even_step
from tiers.packed.loops cimport Blocks
from tiers.packed.packing cimport in_place
from tiers.packed.paths cimport DOT_DEPTH, FEW_SUMS, NARROW, is_native, is_small
from tiers.packed.tables cimport MOST_FEW_SUMS, NARROW_DEPTH, Family, is_column_major


cdef bint try_narrow(Path* path, const Product* product, bint b_ready) noexcept:
    """The kernel of kernels/paths/narrow.h, if the last vector of a row is half full at most."""
    cdef const Family* family = path.family
    cdef const Matrix* a = &product.matrix[ROLE_A]
    cdef const Matrix* b = &product.matrix[ROLE_B]
    cdef Py_ssize_t m = product.m, n = product.n, k = product.k
    cdef Py_ssize_t parts = 2 if kind(family.sums) == COMPLEX else 1
    # It rearranges b in each call, which a few rows do not repay. And it needs a in rows, where a
    # tile could do without the copy.
    if not family.narrow or m * parts < 6 or (path.copies_a and is_native(a, family, k)):
        return False
    if not (0 < n % family.lanes <= family.lanes // 2 and 2 <= k * parts <= NARROW_DEPTH):
        return False

    if n > family.lanes:
        # The other columns get ordinary tiles, on b in place. Their sums are added in another
        # order, so x @ x.T would not be symmetric.
        if not (b_ready and parts == 1 and k >= 8 and a.data != b.data) or path.copies_a:
            return False
        if not (is_small(product, family) or max(n, k) <= 128):
            return False
    elif is_column_major(b):
        if k > DOT_DEPTH * n and m < 12:  # Dot products read that b where it lies.
            return False
        b_ready = parts == 1 and is_native(b, family, k) and b.row_stride == family.a_bytes

    path.name, path.kernel = NARROW, family.narrow
    path.pack_b, path.copies_b = in_place if b_ready else family.pack_rows, not b_ready
    path.blocks = Blocks(min(m, 512), n, min(m, 1024), k, n)
    if path.copies_a:  # The copy should stay in L2.
        path.blocks.mr = path.blocks.mc = min(m, 128)
    return True


cdef bint try_few_sums(Path* path, const Product* product, bint b_ready) noexcept:
    """The kernel of kernels/paths/few_sums.h, which takes the whole result as one tile."""
    cdef const Family* family = path.family
    cdef Py_ssize_t m = product.m, n = product.n, k = product.k
    if not (family.few_sums and b_ready and k >= 16 and m <= MOST_FEW_SUMS):
        return False
    if m * ceil_div(n, family.lanes) > MOST_FEW_SUMS:
        return False
    path.name, path.kernel = FEW_SUMS, family.few_sums
    path.pack_b, path.copies_b = in_place, False
    path.blocks = Blocks(m, n, m, even_step(k, 1024, 16), n)
    return True
