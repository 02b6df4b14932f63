from tiers.core.product cimport DT_COUNT, Axis, BlockFormat, Matrix, Product


cdef extern from "tiers/packed/kernels/table.h" nogil:
    ctypedef struct Tile:
        Py_ssize_t rows, cols, depth
        const char* a
        const char* b
        char* c
        Py_ssize_t a_stride, b_stride, c_stride, a_step, b_step
        bint accumulate
        Py_ssize_t i, j, p
        void* context

    ctypedef struct Operand:
        Matrix matrix, zero_point
        Py_ssize_t sliver_width, sliver_stride, nr
        BlockFormat block_format

    ctypedef struct Block:
        const char* data
        Py_ssize_t stride, step

    ctypedef void (*KernelFn)(const Tile* tile) noexcept nogil
    ctypedef Block (*PackFn)(
        const Operand* x, Py_ssize_t i, Py_ssize_t j, Py_ssize_t rows, Py_ssize_t cols, char* buffer
    ) noexcept nogil
    ctypedef void (*FinishFn)(
        const Product* product, Py_ssize_t i, Py_ssize_t j, Py_ssize_t rows, Py_ssize_t cols,
        const char* sums, Py_ssize_t stride,
    ) noexcept nogil
    ctypedef void (*BatchFn)(const Product* first, const Axis* axis, FinishFn f) noexcept nogil
    ctypedef void (*AddFn)(char* to, const char* source, Py_ssize_t size) noexcept nogil
    ctypedef double (*PeakFn)(long rounds) noexcept nogil

    enum:
        MAX_FAMILIES, MOST_FEW_SUMS, CACHE_LINE
        OVERLAP_DEPTH, NARROW_DEPTH, ACROSS_ELEMENTS, ITEM_BYTES, SCALAR_TERMS

    ctypedef struct Family:
        int sums, low_bytes, mr, nr, lanes, a_bytes, b_bytes, group, least_rows, few_rows, dot_rows
        unsigned takes, in_place
        double cost
        bint plain_slivers
        KernelFn tile, whole_tile, strips, stream, one_row, narrow, few_sums
        KernelFn dots, dot, far_dot, strided_dot, fetching_tile, fetching_strips, fetching_sums
        KernelFn overlap[DT_COUNT]
        KernelFn overlap_in_order[DT_COUNT]
        KernelFn row_streams, column_streams
        KernelFn sliver_streams[DT_COUNT]
        PackFn pack_rows, pack_slivers, pack_columns

    ctypedef struct Table:
        int count
        Family family[MAX_FAMILIES]
        Family block_floats, block_integers
        FinishFn finish[DT_COUNT][DT_COUNT]
        BatchFn across[DT_COUNT]
        BatchFn pixels[DT_COUNT]
        BatchFn items[DT_COUNT]
        BatchFn scalars[DT_COUNT]
        AddFn add_sums[DT_COUNT]
        void (*mirror)(const Matrix* out, Py_ssize_t left, Py_ssize_t right, bint) noexcept nogil
        int (*count_bits)(const Matrix* x, Py_ssize_t m, Py_ssize_t n, int enough) noexcept nogil
        PeakFn peak[2]

    bint has_epilogue(const Product* product)
    bint is_column_major(const Matrix* x)
    void prefetch(const char* first, Py_ssize_t count, Py_ssize_t stride)
    Py_ssize_t padded_row_bytes(Py_ssize_t depth, Py_ssize_t element_bytes)


cdef class Variant:
    cdef Table table
    cdef readonly str name
    cdef readonly bint fused

    cdef const Family* cheapest(self, int sums, int a, int b, int result, Py_ssize_t rows) noexcept


cdef struct Caches:
    Py_ssize_t l1, l2, l3


cpdef Variant find(object variant)
cdef const Family* usual_family(object dtype, object variant) except NULL
cdef const Caches* caches() noexcept nogil
