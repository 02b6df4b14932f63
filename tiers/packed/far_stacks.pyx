"""A stack that no cache holds, whose kernel reads each b where it lies.

Tiles go down the columns of b, and a small b is over before the CPU has learnt that pattern. So we
first touch it: we read a byte of each cache line, in order, which brings it near at full speed.
Prefetch instructions in place of those reads gained almost nothing on Zen 3.
"""

from tiers.core.product cimport ROLE_B, Matrix, itemsize
from tiers.packed.paths cimport OVERLAP
from tiers.packed.tables cimport CACHE_LINE, caches

cdef extern from * nogil:
    void read_byte "(void)*(const volatile char*)"(const char* place)  # The compiler must keep it.

cdef enum:
    SMALLEST = 16384  # bytes of b, up to which the prefetches of direct.pyx are enough


cdef Py_ssize_t touch_size(const Product* product, const Batch* batch, const Path* path) noexcept:
    """Return the size of each b if touching it pays, and otherwise 0."""
    if not batch.rank or not batch.axes[batch.rank - 1].stride[ROLE_B]:
        return 0
    # These read it in order, or fetch it themselves.
    if path.copies_b or product.sliver_width or product.m == 1 or path.name == OVERLAP:
        return 0
    cdef const Matrix* b = &product.matrix[ROLE_B]
    cdef Py_ssize_t element = itemsize(b.dtype)
    if b.col_stride != element or b.row_stride != product.n * element:
        return 0
    cdef double size = <double>product.k * b.row_stride
    return <Py_ssize_t>size if SMALLEST < size <= caches().l3 // 8 < batch.count * size else 0


cdef void touch(const char* first, Py_ssize_t size) noexcept nogil:
    """Four runs side by side arrive sooner than one."""
    cdef Py_ssize_t quarter = size // 4, at, run
    for at from 0 <= at < quarter by CACHE_LINE:
        for run in range(4):
            read_byte(first + run * quarter + at)
