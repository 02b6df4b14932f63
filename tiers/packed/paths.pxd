from libc.stdlib cimport labs

from tiers.core.product cimport ROLE_B, Matrix, Product, address, itemsize
from tiers.packed.batches cimport Batch
from tiers.packed.loops cimport Blocks
from tiers.packed.tables cimport CACHE_LINE, Block, Family, KernelFn, Operand, PackFn, caches


cdef enum:
    FEW = 24           # rows or columns, up to which a product is thin
    SHORT = 64         # rows, up to which packing b takes much of the time
    DOT_DEPTH = 16     # steps of k, below which adding up a vector's lanes costs more than the rest
    FIXED_DEPTH = 256  # reproducible=True means chains of this many multiply-adds, added in order

# reasons.pyx says what each path is for.
cdef enum PathName:
    PACKED, PREPACKED, SMALL, TINY, OUTER, STREAM, DOTS, DOT, OVERLAP, NARROW, FEW_SUMS
    ACROSS, SCALARS, CODES, UNPACKED, ROUNDED


cdef struct Path:
    PathName name
    const Family* family
    Blocks blocks
    KernelFn kernel
    PackFn pack_a, pack_b
    bint copies_a, copies_b  # whether packing needs a buffer
    bint sums_apart          # the sums need a buffer, as the result's rows share cache sets
    bint tile_by_tile        # the kernel is the micro-kernel, and not one that runs many tiles
    Py_ssize_t widest_task   # in columns, or 0 for any width


cdef inline bint is_native(const Matrix* x, const Family* family, Py_ssize_t k) noexcept:
    """Tell whether the family's kernels can take the elements of x as they are."""
    return family.in_place >> x.dtype & 1 and not (
        x.swapped or x.conjugate or family.group > 1 and k % family.group
    )


cdef inline Py_ssize_t vector_bytes(const Family* family) noexcept:
    return family.lanes * itemsize(family.sums)


cdef inline bint is_small(const Product* product, const Family* family) noexcept:
    """Tell whether b, where it lies, is as good as packed: compact, and within reach of L1."""
    cdef Py_ssize_t row = max(labs(product.matrix[ROLE_B].row_stride), product.n * family.b_bytes)
    return <double>product.k * row <= caches().l1 or row <= family.nr * family.b_bytes


cdef inline bint collides(const Matrix* x) noexcept:
    """Tell whether the rows of x all start in the same one or two sets of L1."""
    return labs(x.row_stride) > 1024 and (x.row_stride + CACHE_LINE // 2) & 2047 < CACHE_LINE


cdef inline Block prepacked_slivers(
    const Operand* b, Py_ssize_t p, Py_ssize_t j, Py_ssize_t depth, Py_ssize_t cols, char* buffer
) noexcept nogil:
    cdef const char* first = address(&b.matrix, p, 0) + j // b.sliver_width * b.sliver_stride
    return Block(first, b.matrix.row_stride, b.sliver_stride)


cdef void choose_path(
    Path* path, const Product* product, const Family* family, bint fixed_order, bint triangle
) noexcept
