# Our inner loops. NumPy calls them from any thread, mostly without the GIL.
#
# For matmul, `sizes` holds the count of products, m, k and n. `steps` holds the bytes from one
# product to the next for a, b and out, and then the two strides of each. The other ufuncs leave
# out the axes that their vectors lack.

from cpython.exc cimport PyErr_CheckSignals, PyErr_Occurred
from cpython.object cimport PyTypeObject

from tiers.core.product cimport COMPLEX, ROLE_A, ROLE_B, ROLE_OUT, Axis, Matrix, Product
from tiers.interop.accelerate.rule cimport deserves_threads, is_too_small, judge, judge_vectors
from tiers.packed.booleans.product cimport multiply as multiply_bools


cdef extern from * nogil:
    """
    static _Thread_local int last_verdict; /* A loop returns nothing, so it leaves that here. */
    """
    int last_verdict

cdef extern from "numpy/arrayobject.h":
    cnp.ndarray PyArray_New(
        PyTypeObject* kind, int rank, Sizes shape, int number, Sizes strides, void* data,
        int itemsize, int flags, void* parent,
    )

ctypedef int (*Consider)(int, int, const Product*, const Axis*) noexcept nogil


cdef void loop(int name, int number, char** data, Sizes sizes, Sizes steps, void* x) noexcept nogil:
    global last_verdict
    cdef Product product
    cdef Axis batch
    cdef int verdict = TOO_SMALL
    describe(&product, &batch, name, CODES[number], data, sizes, steps)
    cdef double results = <double>batch.size * product.m * product.n
    if (taking_all or not is_too_small(CODES[number], results, product.k)) and Py_IsInitialized():
        # NumPy raises the exception that a loop leaves pending, such as KeyboardInterrupt. The cast
        # keeps Cython from printing and clearing it.
        verdict = (<Consider><void*>consider)(name, number, &product, &batch)
    last_verdict = verdict = TAKEN if verdict < 0 else verdict
    if verdict != TAKEN:
        numpy_loops[name][number](data, sizes, steps, x)


cdef inline void describe(
    Product* product, Axis* batch, int name, int dtype, char** data, Sizes sizes, Sizes steps
) noexcept nogil:
    """Express the call of any of the ufuncs as a stack of matrix products."""
    cdef int a = 0, b = 1
    cdef Py_ssize_t[6] strides
    cdef Sizes s = steps + 3
    product.m, product.k, product.n, batch.size = 1, sizes[1], 1, sizes[0]
    if name == MATMUL:
        product.m, product.k, product.n = sizes[1], sizes[2], sizes[3]
        strides = [s[0], s[1], s[2], s[3], s[4], s[5]]
    elif name == VECDOT:
        strides = [0, s[0], s[1], 0, 0, 0]
    elif name == VECMAT:
        product.n = sizes[2]
        strides = [0, s[0], s[1], s[2], 0, s[3]]
    elif steps[0] != 0:
        product.m, product.k = sizes[1], sizes[2]
        strides = [s[0], s[1], s[2], 0, s[3], 0]
    else:  # One matrix by many vectors. Transposed, they make one tall product.
        a, b, product.n, product.k = 1, 0, sizes[1], sizes[2]
        strides = [0, s[2], s[1], s[0], 0, s[3]]
    batch.stride[ROLE_A], batch.stride[ROLE_B] = steps[a], steps[b]
    batch.stride[ROLE_OUT] = steps[2]
    product.matrix[ROLE_A] = matrix(data[a], strides[0], strides[1], dtype)
    product.matrix[ROLE_B] = matrix(data[b], strides[2], strides[3], dtype)
    product.matrix[ROLE_OUT] = matrix(data[2], strides[4], strides[5], dtype)


cdef inline Matrix matrix(char* data, Py_ssize_t row, Py_ssize_t col, int dtype) noexcept nogil:
    return Matrix(data, row, col, dtype, False, False, [0, 0])


cdef int consider(int name, int number, const Product* product, const Axis* batch) except -1 nogil:
    """Multiply if the rule says so, and return the verdict."""
    cdef Verdict verdict = TAKEN
    if not taking_all:
        verdict = judge(product, batch) if name == MATMUL else judge_vectors(product, batch)
    if verdict != TAKEN:
        return verdict
    if CODES[number] != DT_BOOL:
        with gil:
            stop_if_interrupted()
            return multiply(
                stack_of(number, product, batch, ROLE_A, product.m, product.k),
                stack_of(number, product, batch, ROLE_B, product.k, product.n),
                stack_of(number, product, batch, ROLE_OUT, product.m, product.n),
                deserves_threads(product, batch),
                name in (VECDOT, VECMAT) and kind(CODES[number]) == COMPLEX,
            )
    # Bools need no GIL, and a shorter product of them is over before it listens for Ctrl-C.
    if <double>batch.size * product.m * product.n * product.k > 1e7:
        stop_if_interrupted()
    multiply_bools(product, batch, 1)
    return TAKEN


cdef int stop_if_interrupted() except -1 with gil:
    """NumPy goes on calling for the rest of a batch, even after one call has raised."""
    return -1 if PyErr_Occurred() else PyErr_CheckSignals()


cdef cnp.ndarray stack_of(
    int number, const Product* product, const Axis* batch, int role, Py_ssize_t rows,
    Py_ssize_t cols,
):
    cdef const Matrix* x = &product.matrix[role]
    cdef cnp.npy_intp[3] shape = [batch.size, rows, cols]
    cdef cnp.npy_intp[3] strides = [batch.stride[role], x.row_stride, x.col_stride]
    return PyArray_New(
        <PyTypeObject*>cnp.ndarray, 3, shape, number, strides, x.data, 0,
        cnp.NPY_ARRAY_WRITEABLE if role == ROLE_OUT else 0, NULL,
    )


shared_loop = loop
