cimport numpy as cnp

from tiers.core.product cimport Scalar


# dtypes.pxi

cdef enum:
    NOT_GIVEN = -2


cdef int code_of(cnp.dtype dtype, str name) except -1
cdef cnp.dtype dtype_of(int code)
cdef int result_type(int a, int b, int wanted) except -1
cdef int accumulator_type(int a, int b, int result) noexcept
cdef int check_kind(int code, int result, str name) except -1
cdef Scalar read_scalar(object value, int accumulator, int result, str name) except *
cpdef cnp.dtype as_dtype(object spec)


# shapes.pxi

cdef enum:
    MAX_RANK = 64  # NumPy's own limit

cdef enum:
    AS_IS, TRANSPOSE, CONJUGATE_TRANSPOSE


cdef struct Shape:
    int rank
    Py_ssize_t size[MAX_RANK]


# Which of an array's axes are a matrix's rows and columns (-1 where it has none, as a vector
# does), and how many batch axes come before them.
cdef struct Axes:
    int batch, row, col


cdef struct Sizes:
    Py_ssize_t m, n, k
    Axes a, b, result


cpdef int read_trans(object flag, str name) except -1
cdef Sizes match(const Shape* a, const Shape* b, int trans_a, int trans_b, Shape* result) except *
cdef tuple as_tuple(const Shape* shape)
cdef int from_tuple(object sizes, Shape* shape, str name) except -1
