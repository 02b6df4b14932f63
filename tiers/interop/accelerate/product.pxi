# A product that we take, with NumPy's floating-point warnings.

from tiers import dispatch
from tiers.interop.accelerate import errors

from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from tiers.core.arrays cimport may_overlap, overlaps_itself
from tiers.core.product cimport DT_BOOL, DT_FLOAT16, INTEGER, kind, needs_double
from tiers.core.rules cimport code_of
from tiers.interop.accelerate.rule cimport FAILED, MAY_WARN, NOT_OURS, TAKEN, TOO_SMALL, Verdict
from tiers.packed.booleans.product cimport bool_matmul


cdef extern from "<fenv.h>" nogil:
    ctypedef int fexcept_t
    int FE_ALL_EXCEPT
    int fegetexceptflag(fexcept_t* flags, int which)
    int fesetexceptflag(const fexcept_t* flags, int which)

# By verdict.
cdef tuple REASONS = (
    None,
    "too small to gain",
    "NumPy's BLAS is as fast",
    "NumPy's loops are as fast",
    "NumPy may warn of it",
    "no memory, or out overlaps something",
    "not arrays of a dtype that we take",
)
cdef object gemm = dispatch.gemm, geterr = np.geterr
cdef bint taking_all = False
cdef int[TYPE_COUNT] CODES  # Our dtypes, by NumPy's type number.
CODES = [code_of(cnp.PyArray_DescrFromType(x), "a") if is_ours(x) else 0 for x in range(TYPE_COUNT)]


cdef inline bint is_ours(int number) noexcept:
    return 0 <= number < TYPE_COUNT and OUR_LOOPS[<int>MATMUL][number] != NULL


def take_all():
    """Ignore the rule from now on, so that tests on small arrays reach our kernels."""
    global taking_all
    taking_all = True


cdef int multiply(a, b, cnp.ndarray out, bint threaded, bint conjugate_a=False) except -1:
    """Multiply arrays of one dtype. Unless the verdict is TAKEN, NumPy must do so again."""
    cdef int dtype = CODES[cnp.PyArray_TYPE(out)]
    if overlaps_itself(out) or may_overlap(out, a) or may_overlap(out, b):
        return FAILED
    if dtype == DT_BOOL:
        bool_matmul(a, b, out)
        return TAKEN
    cdef bint reports_underflow = kind(dtype) != INTEGER and geterr()["under"] != "ignore"
    if reports_underflow and dtype != DT_FLOAT16:
        return MAY_WARN

    # NumPy reads the flags after its last call of the loop, so those of earlier calls must stay.
    cdef fexcept_t flags
    fegetexceptflag(&flags, FE_ALL_EXCEPT)
    try:
        gemm(
            a.mT if conjugate_a else a, b, trans_a="C" if conjugate_a else False, out=out,
            tier="packed", threads=None if threaded else 1,
        )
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
