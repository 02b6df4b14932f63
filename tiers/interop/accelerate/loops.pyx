"""The inner loops that stand in for those of `numpy.matmul`.

NumPy calls them from any thread, mostly without the GIL. It may do so just after they were removed,
so nothing that they read is ever freed or cleared.
"""

import warnings

import numpy as np

from tiers import dispatch
from tiers.interop.accelerate import errors

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals, PyErr_Clear, PyErr_Occurred
from cpython.object cimport PyTypeObject
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from tiers.core.arrays cimport overlaps_itself
from tiers.core.product cimport (
    DT_BOOL, DT_FLOAT16, INTEGER, ROLE_A, ROLE_B, ROLE_OUT, Axis, Matrix, Product, kind,
    needs_double,
)
from tiers.core.rules cimport code_of
from tiers.interop.accelerate.rule cimport (
    BLAS_IS_AS_FAST, FAILED, LOOPS_ARE_AS_FAST, MAY_WARN, TAKEN, TOO_SMALL, Verdict,
    deserves_threads, is_too_small, judge,
)
from tiers.packed.booleans.product cimport multiply as multiply_bools

cnp.import_array()
cnp.import_ufunc()

ctypedef const cnp.npy_intp* Sizes

cdef extern from "tiers/interop/accelerate/entries.h" nogil:
    enum:
        TYPE_COUNT "NPY_NTYPES_LEGACY"
    ctypedef void (*Loop)(char** data, Sizes sizes, Sizes steps, void* extra) noexcept
    void (*shared_loop)(int type, char** data, Sizes sizes, Sizes steps, void* extra) noexcept
    const Loop[TYPE_COUNT] OUR_LOOPS

cdef extern from "tiers/interop/accelerate/tally.h" nogil:
    ctypedef struct TallyKey:
        Py_ssize_t type, verdict, m, n, k
    ctypedef struct TallyRow:
        TallyKey key
        int64_t products, nanoseconds
    enum:
        TALLY_ROWS
    TallyRow[TALLY_ROWS] tally_rows
    void add_to_tally(TallyKey key, int64_t products, int64_t nanoseconds)

cdef extern from "tiers/core/system/system.h" nogil:
    int64_t nanoseconds_now()

cdef extern from "numpy/ufuncobject.h":
    cnp.ndarray PyArray_New(
        PyTypeObject* kind, int rank, Sizes shape, int number, Sizes strides, void* data,
        int itemsize, int flags, void* parent,
    )
    int PyUFunc_ReplaceLoopBySignature(void* ufunc, Loop new, const int* types, Loop* old)

cdef extern from "<fenv.h>" nogil:
    ctypedef int fexcept_t
    int FE_ALL_EXCEPT
    int fegetexceptflag(fexcept_t* flags, int which)
    int fesetexceptflag(const fexcept_t* flags, int which)

cdef dict REASONS = {
    TAKEN: None,
    TOO_SMALL: "too small to gain",
    BLAS_IS_AS_FAST: "NumPy's BLAS is as fast",
    LOOPS_ARE_AS_FAST: "NumPy's loops are as fast on this stack",
    MAY_WARN: "NumPy may warn of it",
    FAILED: "no memory, or out overlaps itself",
}

cdef object ufunc = np.matmul
cdef object gemm = dispatch.gemm, geterr = np.geterr
# By NumPy's type number.
cdef Loop[TYPE_COUNT] numpy_loops
cdef int[TYPE_COUNT] CODES
for number in range(TYPE_COUNT):
    if OUR_LOOPS[number]:
        CODES[number] = code_of(cnp.PyArray_DescrFromType(number), "a")

cdef Py_ssize_t open_blocks = 0
cdef bint tallying = False, probing = False, taking_all = False


# Installing the loops


cdef class Block:
    """Our loops are in place while any block is open.

    The methods are compiled and hold the GIL, so neither another thread, a fork nor Ctrl-C can come
    between their steps.
    """

    cdef Py_ssize_t entered

    def __enter__(self):
        global open_blocks
        if open_blocks == 0 and not install():
            warnings.warn(
                f"NumPy {np.__version__} does not let us replace the loops of matmul, so "
                "tiers.accelerate() has no effect. Call tiers.matmul in the place of @.",
                RuntimeWarning,
            )
            return
        open_blocks += 1
        self.entered += 1

    def __exit__(self, *exception):
        global open_blocks
        if self.entered:
            self.entered -= 1
            open_blocks -= 1
            if open_blocks == 0:
                uninstall()


cdef bint install() except -1:
    """Put our loops in place, and see that NumPy calls them. If not, put its own back."""
    global probing
    cdef Loop old
    if not isinstance(ufunc, np.ufunc):
        return False
    vector = np.zeros(1, np.intc)
    ufunc(vector, vector)  # A NumPy that caches loops has now cached its own.
    for number in range(TYPE_COUNT):
        if OUR_LOOPS[number]:
            old = replace(number, OUR_LOOPS[number])
            if old != NULL and old != OUR_LOOPS[number]:
                numpy_loops[number] = old

    probing = True  # Our loop clears this.
    try:
        np.matmul(vector, vector)
        return not probing
    finally:
        if probing:
            probing = False
            uninstall()


cdef void uninstall() noexcept:
    for number in range(TYPE_COUNT):
        if numpy_loops[number]:
            replace(number, numpy_loops[number])


cdef Loop replace(int number, Loop new) noexcept:
    """Replace one dtype's loop, and return the old one, or NULL if NumPy refuses."""
    cdef int[3] types = [number, number, number]
    cdef Loop old = NULL
    if PyUFunc_ReplaceLoopBySignature(<void*>ufunc, new, types, &old):
        PyErr_Clear()
    return old


# A call from NumPy. `sizes` holds the count of products, m, k and n. `steps` holds the bytes from
# one product to the next for a, b and out, and then the two strides of each.


cdef void loop(int number, char** data, Sizes sizes, Sizes steps, void* extra) noexcept nogil:
    global probing
    cdef int64_t start = nanoseconds_now() if tallying else 0
    cdef Verdict verdict = TOO_SMALL
    cdef double results = <double>sizes[0] * sizes[1] * sizes[3]
    if taking_all or not is_too_small(CODES[number], results, sizes[2]):
        verdict = consider_and_keep_error(number, data, sizes, steps)
    if verdict != TAKEN:
        numpy_loops[number](data, sizes, steps, extra)
    if probing:
        probing = False
    elif start:
        add_to_tally(
            TallyKey(number, verdict, sizes[1], sizes[3], sizes[2]), sizes[0],
            nanoseconds_now() - start,
        )


cdef int consider(int number, char** data, Sizes sizes, Sizes steps) except -1 nogil:
    """Multiply if the rule says so, and return the verdict."""
    cdef Product product
    cdef Axis batch
    cdef int i
    cdef int[3] roles = [ROLE_A, ROLE_B, ROLE_OUT]
    product.m, product.k, product.n, batch.size = sizes[1], sizes[2], sizes[3], sizes[0]
    for i in range(3):
        batch.stride[roles[i]] = steps[i]
        product.matrix[roles[i]] = Matrix(
            data[i], steps[3 + 2 * i], steps[4 + 2 * i], CODES[number], False, False, [0, 0]
        )
    cdef Verdict verdict = TAKEN if taking_all else judge(&product, &batch)
    if verdict != TAKEN:
        return verdict

    if CODES[number] != DT_BOOL:
        return multiply(number, &product, &batch)
    # Bools need no GIL, and a shorter product of them is over before it listens for Ctrl-C.
    if <double>batch.size * product.m * product.n * product.k > 1e7:
        stop_if_interrupted()
    multiply_bools(&product, &batch, 1)
    return TAKEN


cdef int multiply(int number, const Product* product, const Axis* batch) except -1 with gil:
    stop_if_interrupted()
    a = stack_of(number, product, batch, ROLE_A, product.m, product.k)
    b = stack_of(number, product, batch, ROLE_B, product.k, product.n)
    out = stack_of(number, product, batch, ROLE_OUT, product.m, product.n)
    if overlaps_itself(out):
        return FAILED
    cdef int dtype = CODES[number]
    cdef bint reports_underflow = kind(dtype) != INTEGER and geterr()["under"] != "ignore"
    if reports_underflow and dtype != DT_FLOAT16:
        return MAY_WARN

    threads = None if deserves_threads(product, batch) else 1
    # NumPy reads the flags after its last call of the loop, so those of earlier calls must stay.
    cdef fexcept_t flags
    fegetexceptflag(&flags, FE_ALL_EXCEPT)
    try:
        gemm(a, b, out=out, tier="packed", threads=threads)
        if kind(dtype) != INTEGER and not is_finite(out, dtype) and errors.may_overflow(a, b):
            return MAY_WARN
        return MAY_WARN if reports_underflow and errors.may_have_underflowed(out) else TAKEN
    except MemoryError:  # NumPy's loop may need less.
        return FAILED
    finally:
        fesetexceptflag(&flags, FE_ALL_EXCEPT)


cdef bint is_finite(cnp.ndarray x, int dtype) except -1:
    """Tell ``np.isfinite(x).all()``, in a fraction of its time.

    Infinities and NaNs have an exponent of all ones, so adding 1 to it carries into the sign bit.
    A word of 64 bits tests one float64, two float32 or four float16.
    """
    if not cnp.PyArray_ISONESEGMENT(x):
        return np.isfinite(x).all()
    cdef uint64_t exponents = (
        0x7C007C007C007C00 if dtype == DT_FLOAT16
        else 0x7FF0000000000000 if needs_double(dtype)
        else 0x7F8000007F800000
    )
    cdef uint64_t ones = exponents & ~(exponents << 1), signs = exponents + ones
    cdef uint64_t word, last = 0, carries = 0
    cdef const char* data = x.data
    cdef size_t i, size = cnp.PyArray_NBYTES(x)
    for i in range(size // 8):
        memcpy(&word, data + 8 * i, 8)
        carries |= (word & exponents) + ones
    memcpy(&last, data + size // 8 * 8, size % 8)
    return not (carries | (last & exponents) + ones) & signs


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


ctypedef int (*Consider)(int number, char** data, Sizes sizes, Sizes steps) noexcept nogil


cdef inline Verdict consider_and_keep_error(
    int number, char** data, Sizes sizes, Sizes steps
) noexcept nogil:
    """A loop returns nothing, but NumPy raises the exception that it leaves pending, such as
    KeyboardInterrupt. The cast keeps Cython from printing and clearing that exception.
    """
    cdef int verdict = (<Consider><void*>consider)(number, data, sizes, steps)
    return TAKEN if verdict < 0 else <Verdict>verdict


shared_loop = loop


def take_all():
    """Ignore the rule from now on, so that tests on small arrays reach our kernels."""
    global taking_all
    taking_all = True


# The tally


def start_tally():
    """Count and time every product from now on."""
    global tallying
    tallying = True


def read_tally():
    """Return (dtype, m, n, k, why it was left or None, products, seconds) for each kind seen."""
    return [
        (
            cnp.PyArray_DescrFromType(row.key.type), row.key.m, row.key.n, row.key.k,
            REASONS[row.key.verdict], row.products, row.nanoseconds * 1e-9,
        )
        for row in tally_rows[:TALLY_ROWS] if row.products
    ]
