# The rules on types: which dtypes we take, what they give, and what they are summed in.

import numpy as np

cimport numpy as cnp

from tiers.core.product cimport (
    COMPLEX, DT_BFLOAT16, DT_BOOL, DT_COMPLEX64, DT_COMPLEX128, DT_COUNT, DT_FLOAT32, DT_FLOAT64,
    DT_UINT32, DT_UINT64, INTEGER, REAL, Scalar, dtype_name, itemsize, kind, needs_double,
)

cnp.import_array()

cdef tuple NAMES = tuple([dtype_name(code).decode() for code in range(<int>DT_COUNT)])
DTYPE_NAMES = tuple([name for name in NAMES if name != "bool"])

# ml_dtypes loads only when somebody asks for bfloat16.
cdef list DTYPES = [None if name == "bfloat16" else np.dtype(name) for name in NAMES]
# NumPy has several type numbers for one type, such as long and long long.
cdef int[24] CODE_BY_NUMBER = [-1] * 24
for letter in "?bBhHiIlLqQefdFD":
    CODE_BY_NUMBER[np.dtype(letter).num] = NAMES.index(np.dtype(letter).name)


cdef int code_of(cnp.dtype dtype, str name) except -1:
    if 0 <= dtype.type_num < 24 and CODE_BY_NUMBER[dtype.type_num] >= 0:
        return CODE_BY_NUMBER[dtype.type_num]
    if (<object>dtype).type.__name__ == "bfloat16":
        return DT_BFLOAT16
    raise TypeError(
        f"{name} has dtype {dtype}, which gemm does not take. "
        f"Convert it to one of {', '.join(DTYPE_NAMES)}."
    )


cdef cnp.dtype dtype_of(int code):
    if DTYPES[code] is None:
        import ml_dtypes
        DTYPES[code] = np.dtype(ml_dtypes.bfloat16)
    return DTYPES[code]


cpdef cnp.dtype as_dtype(object spec):
    """Like `np.dtype`, but it knows the name "bfloat16"."""
    if isinstance(spec, str) and spec == "bfloat16":
        return dtype_of(DT_BFLOAT16)
    return np.dtype(spec)


cdef int check_kind(int code, int result, str name) except -1:
    if kind(code) > kind(result):
        raise TypeError(
            f"{name} is {NAMES[code]}, which a result of {NAMES[result]} cannot hold: kinds only "
            f"rise, from integer to float to complex. Pass out_dtype='{NAMES[code]}' or convert "
            f"{name}."
        )
    return 0


cdef int result_type(int a, int b, int wanted) except -1:
    if wanted == NOT_GIVEN:
        if a == b and a != DT_BOOL:
            return a
        higher = a if (kind(a), itemsize(a)) > (kind(b), itemsize(b)) else b
        example = NAMES[accumulator_type(a, b, higher)].lstrip("u")
        raise TypeError(
            f"a is {NAMES[a]} and b is {NAMES[b]}, so the result's dtype must be named: "
            f"pass out_dtype, such as out_dtype='{example}', or use tiers.matmul for NumPy's rules."
        )
    if wanted == DT_BOOL:
        raise TypeError("the result cannot be bool: name an integer dtype, or use tiers.matmul.")
    check_kind(a, wanted, "a")
    check_kind(b, wanted, "b")
    return wanted


cdef int accumulator_type(int a, int b, int result) noexcept:
    # Unsigned sums wrap, and the low bits of a sum do not depend on the signs of its terms.
    if kind(result) == INTEGER:
        return DT_UINT64 if itemsize(result) == 8 else DT_UINT32
    cdef bint wide = needs_double(a) or needs_double(b) or needs_double(result)
    if kind(result) == REAL:
        return DT_FLOAT64 if wide else DT_FLOAT32
    return DT_COMPLEX128 if wide else DT_COMPLEX64


cdef object ONE = 1


cdef Scalar read_scalar(object value, int accumulator, int result, str name) except *:
    """Convert alpha or beta to the accumulator's type."""
    cdef Scalar scalar = Scalar(0, 0, 0)
    if value is ONE:  # the default, which need not wait for the checks
        return Scalar(0, 0, 1) if kind(result) == INTEGER else Scalar(1, 0, 0)
    if type(value) is not int and type(value) is not float:
        value = python_number(value, name)
        if isinstance(value, complex) and kind(result) != COMPLEX:
            raise TypeError(
                f"{name}={value} is complex but the result is {NAMES[result]}. "
                "Pass a complex out_dtype."
            )

    if kind(result) == INTEGER:
        if isinstance(value, float) and not value.is_integer():
            raise TypeError(
                f"{name}={value} is not a whole number but the result is {NAMES[result]}. "
                "Pass a float out_dtype."
            )
        scalar.integer = int(value) % (1 << 8 * <object>itemsize(accumulator))
        return scalar

    if isinstance(value, complex):
        scalar.real, scalar.imag = value.real, value.imag
    else:
        try:
            scalar.real = value
        except OverflowError:
            raise ValueError(f"{name} is too big for any float.") from None
    if not needs_double(accumulator):
        scalar.real, scalar.imag = <float>scalar.real, <float>scalar.imag
    return scalar


cdef object python_number(object value, str name):
    if (isinstance(value, np.generic) or type(value) is np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, (int, float, complex)):
        raise TypeError(f"{name} must be one number, not {type(value).__name__} {value!r:.40}.")
    return value


def infer_dtype(a_dtype, b_dtype, out_dtype=None):
    """Return the dtype that `gemm` gives for operands of these dtypes.

    Parameters
    ----------
    a_dtype, b_dtype : dtype-like
        The operands' dtypes.
    out_dtype : dtype-like, optional
        The result's dtype, which must be named when the operands' differ.

    Raises
    ------
    TypeError
        Where `gemm` would.

    Examples
    --------
    >>> import tiers
    >>> tiers.infer_dtype("uint8", "int8", "int32")
    dtype('int32')
    """
    cdef int a = code_of(as_dtype(a_dtype), "a"), b = code_of(as_dtype(b_dtype), "b")
    cdef int wanted = NOT_GIVEN if out_dtype is None else code_of(as_dtype(out_dtype), "the result")
    return dtype_of(result_type(a, b, wanted))
