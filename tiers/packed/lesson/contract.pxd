# Cython's view of contract.h.

from tiers.core.product cimport Matrix


cdef extern from "tiers/packed/lesson/contract.h" nogil:
    ctypedef struct Tile:
        Py_ssize_t rows, cols, depth, a_stride, b_stride, c_stride, a_step, b_step, i, j, p
        const char* a
        const char* b
        char* c
        bint accumulate
        void* context

    ctypedef struct Operand:
        Matrix matrix
        Py_ssize_t nr

    ctypedef struct Packed:
        const char* data
        Py_ssize_t stride, step

    ctypedef void (*KernelFn)(const Tile*) noexcept nogil
    ctypedef Packed (*PackFn)(
        const Operand*, Py_ssize_t, Py_ssize_t, Py_ssize_t, Py_ssize_t, char*
    ) noexcept nogil

    ctypedef struct BlockSizes:
        Py_ssize_t mr, nr, mc, kc, nc

    ctypedef struct Region:
        Py_ssize_t top, bottom, left, right, front, back

    ctypedef struct Loops:
        const Operand* a
        const Operand* b
        const Matrix* c
        BlockSizes sizes
        PackFn pack_a, pack_b
        KernelFn kernel
        char* a_buffer
        char* b_buffer
        void* context

    enum:
        CACHE_LINE, BUFFER_LIMIT, LONGEST_SLIVER

    void prefetch(const char* first, Py_ssize_t count, Py_ssize_t stride)
    Py_ssize_t round_down(Py_ssize_t x, Py_ssize_t unit)
    Py_ssize_t even_step(Py_ssize_t size, Py_ssize_t limit, Py_ssize_t unit)
    Py_ssize_t padded_row_bytes(Py_ssize_t depth, Py_ssize_t element_bytes)
