"""`matmul`. It is compiled, since a small product is over in half a microsecond.

The usual call, on two NumPy arrays, is finished here. `ufunc_rules` takes every other.
"""

from tiers import dispatch
from tiers.gpu.arrays import temporaries_beside
from tiers.interop import ufunc_rules

cimport numpy as cnp

from tiers.packed.booleans.product cimport bool_matmul

cnp.import_array()

cdef object gemm = dispatch.gemm
# The dtype in which NumPy multiplies, by the type numbers of both operands.
cdef dict LOOPS = {}


def matmul(
    a, b, out=None, *, dtype=None, tier="auto", axes=None, casting="same_kind", order="K",
    signature=None, subok=True,
):
    """Multiply as `numpy.matmul` does, with its shapes, dtypes and kinds of error.

    Object and longdouble arrays are refused. A subclass gives a plain array, and an overflow
    gives no warning. Two pandas operands are aligned by their labels, as they are in NumPy.

    Parameters
    ----------
    a, b : array_like or CuPy array
        Vectors, matrices or stacks of matrices. Their dtypes may differ, or be bool. With a
        `Prepacked` or `Quantized` operand, the call is `gemm`'s.
    out : array or ..., optional
        Receives the result, which is cast to its dtype only once it is complete. ``...`` asks for
        an array even where the result is one number.
    dtype : dtype-like, optional
        The dtype to which the operands are cast, and so the result's.
    tier : str
        As in `gemm`.
    axes, casting, order, signature, subok
        As in NumPy, except that `subok` has no effect.

    Returns
    -------
    array or scalar
        `out` if it was given, and otherwise a scalar for two vectors.

    Examples
    --------
    >>> import numpy as np, tiers
    >>> tiers.matmul(np.int8([[1, 2]]), np.uint8([[100], [200]]))
    array([[500]], dtype=int16)
    >>> tiers.matmul([True, False], [True, True])
    np.True_
    """
    cdef cnp.dtype loop
    if (
        type(a) is cnp.ndarray and type(b) is cnp.ndarray and dtype is None and axes is None
        and signature is None and casting == "same_kind" and order == "K"
    ):
        loop = loop_for(<cnp.ndarray>a, <cnp.ndarray>b)
        if out is None:
            return fresh_product(<cnp.ndarray>a, <cnp.ndarray>b, loop, tier)
        if type(out) is cnp.ndarray and cnp.PyArray_TYPE(out) == loop.type_num:
            try:
                return product(a, b, loop, out, tier)
            except ValueError:
                pass  # Nothing was written, and NumPy takes some shapes of out that gemm does not.
    return ufunc_rules.matmul(product, a, b, out, dtype, tier, axes, casting, order, signature)


cpdef product(a, b, cnp.dtype loop, out, tier):
    """Multiply arrays whose values `loop` can hold, into an `out` of that dtype or None."""
    if not is_bool(loop):
        return gemm(a, b, out=out, out_dtype=loop, tier=tier)
    if type(a) is cnp.ndarray and type(b) is cnp.ndarray and tier == "auto":
        return bool_matmul(a, b, out)
    # The tiers can only count the true pairs. A count in integers could wrap to 0.
    with temporaries_beside(a):
        counts = gemm(a, b, out_dtype="float32", tier=tier)
        if out is not None:
            out[...] = counts.astype(bool)
    return counts.astype(bool) if out is None else out


cdef cnp.dtype loop_for(cnp.ndarray a, cnp.ndarray b):
    cdef int number = cnp.PyArray_TYPE(a)
    # Up to NPY_DOUBLE are bool, the integers, float32 and float64.
    cdef bint is_usual = number <= cnp.NPY_DOUBLE or number in (cnp.NPY_CFLOAT, cnp.NPY_CDOUBLE)
    if is_usual and number == cnp.PyArray_TYPE(b) and cnp.PyArray_ISNOTSWAPPED(a):
        return a.descr
    key = cnp.PyArray_TYPE(a) << 16 | cnp.PyArray_TYPE(b)
    loop = LOOPS.get(key)
    if loop is None:
        loop = LOOPS[key] = ufunc_rules.loop_for(a.descr, b.descr)
    return <cnp.dtype>loop


cdef object fresh_product(cnp.ndarray a, cnp.ndarray b, cnp.dtype loop, tier):
    # Keywords take gemm a tenth of a microsecond to read, so the usual call has none.
    if cnp.PyArray_TYPE(a) == cnp.PyArray_TYPE(b) == loop.type_num and tier == "auto":
        result = bool_matmul(a, b, None) if is_bool(loop) else gemm(a, b)
    else:
        result = product(a, b, loop, None, tier)
    if cnp.PyArray_TYPE(result) != loop.type_num:  # gemm does not tell long long from long.
        result = result.view(loop)
    if cnp.PyArray_NDIM(result):
        return result
    return cnp.PyArray_ToScalar(cnp.PyArray_DATA(result), result)


cdef inline bint is_bool(cnp.dtype dtype) noexcept:
    return dtype.type_num == cnp.NPY_BOOL
