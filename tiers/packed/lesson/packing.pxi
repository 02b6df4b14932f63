# Packing: copy a block once, into the order in which the kernel will read it many times.
#
# A block is a rectangle of a or b that fits in a cache, and one of a is also called a panel. It
# begins at row i of a, step p of k and column j of b, and covers `depth` steps of k. Each function
# returns a `Packed`: the address and strides at which the kernel finds the numbers.
#
# In the caller's array, the rows of a block lie far apart, so each needs its own page of memory. A
# cache can keep an address only in one small group of places, its set. If the rows are a power of
# two apart, they all fall into the same few sets and evict each other. The copy avoids both.
#
# These functions take rows that are contiguous and of the kernel's own dtype. The same layouts are
# made from anything else by formats/packers.h.

from libc.string cimport memcpy

from tiers.core.product cimport address, itemsize
from tiers.packed.lesson.contract cimport CACHE_LINE, Operand, Packed, padded_row_bytes, prefetch


cdef public Packed pack_rows(
    const Operand* a, Py_ssize_t i, Py_ssize_t p, Py_ssize_t rows, Py_ssize_t depth, char* buffer
) noexcept nogil:
    """Pack a panel of a. The kernel takes its elements one at a time, so they stay in rows."""
    cdef Py_ssize_t size = itemsize(a.matrix.dtype), stride = padded_row_bytes(depth, size), row
    for row in range(rows):
        memcpy(buffer + row * stride, address(&a.matrix, i + row, p), depth * size)
    return Packed(buffer, stride, size)


cdef public Packed pack_slivers(
    const Operand* b, Py_ssize_t p, Py_ssize_t j, Py_ssize_t depth, Py_ssize_t cols, char* buffer
) noexcept nogil:
    """Pack a block of b as slivers: the nr columns that one tile reads, from start to end.

        0  1 | 2  3 | 4
        5  6 | 7  8 | 9     becomes     0 1 5 6 10 11 | 2 3 7 8 12 13 | 4 . 9 . 14 .
       10 11 |12 13 |14
    """
    cdef Py_ssize_t size = itemsize(b.matrix.dtype), width = b.nr * size, length = cols * size
    # The spare row keeps the slivers from starting in the same cache set.
    cdef Py_ssize_t sliver_stride = (depth + 1) * width, row, start
    # The CPU fetches ahead by itself only along long rows, so we ask for a row some 4 KiB later.
    cdef Py_ssize_t ahead = (4095 // length + 1) * b.matrix.row_stride
    cdef const char* source
    cdef char* target

    for row in range(depth):
        source, target = address(&b.matrix, p + row, j), buffer + row * width
        for start from 0 <= start < length by width:
            copy(target, source + start, min(width, length - start), ahead)
            target += sliver_stride
    return Packed(buffer, width, sliver_stride)


cdef inline void copy(
    char* target, const char* source, Py_ssize_t count, Py_ssize_t ahead
) noexcept nogil:
    """Copy `count` bytes, and ask the cache for those that lie `ahead` bytes further on."""
    # A memcpy of constant size is a few vector moves. Any other is a call.
    while count >= CACHE_LINE:
        prefetch(source + ahead, 1, 0)
        memcpy(target, source, CACHE_LINE)
        target, source, count = target + CACHE_LINE, source + CACHE_LINE, count - CACHE_LINE
    if count:
        memcpy(target, source, count)


cdef public Packed in_place(
    const Operand* x, Py_ssize_t i, Py_ssize_t j, Py_ssize_t rows, Py_ssize_t cols, char* buffer
) noexcept nogil:
    """Pack nothing: the kernel takes strides, so it can read a block where it lies."""
    return Packed(address(&x.matrix, i, j), x.matrix.row_stride, x.nr * x.matrix.col_stride)
