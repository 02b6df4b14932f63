from libc.stdint cimport uint64_t


cdef extern from "tiers/core/product/product.h" nogil:
    enum:
        DT_BOOL, DT_INT8, DT_UINT8, DT_INT16, DT_UINT16, DT_INT32, DT_UINT32, DT_INT64, DT_UINT64
        DT_FLOAT16, DT_BFLOAT16, DT_FLOAT32, DT_FLOAT64, DT_COMPLEX64, DT_COMPLEX128, DT_COUNT

    enum:
        INTEGER, REAL, COMPLEX

    enum:
        ACT_NONE, ACT_COUNT

    enum:
        ROLE_A, ROLE_B, ROLE_OUT, ROLE_C, ROLE_BIAS
        ROLE_A_SCALE, ROLE_B_SCALE, ROLE_A_ZERO, ROLE_B_ZERO, ROLE_COUNT

    ctypedef struct Exponents:
        unsigned char least, most

    ctypedef struct Matrix:
        char* data
        Py_ssize_t row_stride, col_stride
        int dtype
        char swapped, conjugate
        Exponents exponents

    ctypedef struct Scalar:
        double real, imag
        uint64_t integer

    enum:
        NO_OFFSET, ZERO_POINT, MINIMUM

    ctypedef struct BlockFormat:
        short size
        char bits, scale_dtype, offset, offset_dtype, factors, table

    ctypedef struct Product:
        Py_ssize_t m, n, k
        Matrix matrix[ROLE_COUNT]
        Scalar alpha, beta
        int activation
        Py_ssize_t sliver_width, sliver_stride
        BlockFormat block_format

    ctypedef struct Axis:
        Py_ssize_t size
        Py_ssize_t stride[ROLE_COUNT]

    const char* dtype_name(int dtype)
    int kind(int dtype)
    Py_ssize_t itemsize(int dtype)
    bint is_signed(int dtype)
    bint needs_double(int dtype)
    const char* activation_name(int code)
    bint takes_integers(int code)
    char* address(const Matrix* x, Py_ssize_t row, Py_ssize_t col)
