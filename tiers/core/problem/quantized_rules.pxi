# The rules for a product with `Quantized` or `BlockQuantized` operands, for the validator.

import numpy as np

cimport numpy as cnp

from tiers.core.product cimport DT_BFLOAT16, DT_FLOAT16, DT_FLOAT32, DT_INT32, DT_UINT32
from tiers.core.rules cimport NOT_GIVEN, dtype_of

# The longest sum of products of 8-bit differences that is sure to fit in an int32.
cdef Py_ssize_t MAX_EXACT_DEPTH = 2**31 // 255**2


cpdef int check_operand(
    cnp.dtype dtype, cnp.ndarray scale, cnp.ndarray zero_point, int k_axis, str name
) except -1:
    """Check that a `Quantized` has 8 bits, and a scale that can be taken out of the sum over k."""
    if dtype.type_num != cnp.NPY_INT8 and dtype.type_num != cnp.NPY_UINT8:
        raise TypeError(
            f"{name} is a Quantized of {dtype}, but operands are int8 or uint8. "
            f"Use {name}.requantize(...) first."
        )
    check_constant(scale, k_axis, "scale", name)
    return check_constant(zero_point, k_axis, "zero_point", name)


cdef int check_constant(cnp.ndarray values, int k_axis, str part, str name) except -1:
    if values.ndim and values.shape[k_axis if k_axis >= 0 else values.ndim + k_axis] > 1:
        raise ValueError(
            f"the {part} of {name} has shape {(<object>values).shape}, so it varies along k, the "
            f"axis that is summed. Quantize {name} with axis={k_axis} or axis=None."
        )
    return 0


cdef (int, int) product_types(int a, int b, int wanted, Py_ssize_t k) except *:
    """Return the types of the result and the sums. That of a `Quantized` is NOT_GIVEN."""
    cdef bint both = a == b == NOT_GIVEN
    cdef int other = b if a == NOT_GIVEN else a
    if not both and other != DT_FLOAT32:
        name = "b" if a == NOT_GIVEN else "a"
        raise TypeError(
            f"{name} is {dtype_of(other)}, but a Quantized multiplies only another one or a "
            f"float32 array. Convert {name} to float32, or quantize it."
        )
    cdef int result = wanted if wanted != NOT_GIVEN else DT_INT32 if both else DT_FLOAT32
    if result == DT_FLOAT32:
        # Integer results wrap by design, but a float result must not show a wrapped sum.
        return result, DT_UINT32 if both and k <= MAX_EXACT_DEPTH else DT_FLOAT32
    if result != DT_INT32 or not both:
        raise TypeError(
            "a product with a Quantized is float32, or int32 if both are quantized, not "
            f"{dtype_of(result)}."
        )
    return result, DT_UINT32


@np.errstate(all="ignore")  # Floats overflow in silence, here as in every tier.
def product_scale(
    cnp.ndarray a, cnp.ndarray b, int a_rank, int b_rank, bint trans_a, bint trans_b
):
    """Return the scale of the product of operands with scales `a` and `b`."""
    if a.ndim == b.ndim == 0:
        return np.asarray(a * b)
    # Along k both have size 1, so this only multiplies, and gives the result's axes.
    return np.asarray(as_operand(a, a_rank, trans_a) @ as_operand(b, b_rank, trans_b))


cdef object as_operand(cnp.ndarray scale, int rank, bint trans):
    if scale.ndim == 0:
        scale = scale.reshape((1,) * rank)
    return scale.swapaxes(-1, -2) if trans and rank > 1 else scale


cpdef int check_blocks(object x, str side, bint transposed, str name) except -1:
    """Check that a `BlockQuantized` is b, and that its blocks run along k."""
    if side != "b":
        raise TypeError(
            "a BlockQuantized can only be b, the right operand. Compute w @ x as (x.T @ w.T).T, "
            "or pass w.dequantize()."
        )
    cdef int rank = len(x._shape), k_axis = rank - 1 if transposed or rank == 1 else rank - 2
    if <int>x._axis != k_axis:
        raise ValueError(
            f"{name} {x._shape} has its blocks along axis {x._axis}, but k, the axis that is "
            f"summed, is axis {k_axis}. Transpose {name}, or quantize it with axis={k_axis}."
        )
    return 0


cdef int block_product_type(int a, int wanted) except -1:
    """Return the type of the product of `a` and a `BlockQuantized`."""
    if a not in (DT_FLOAT32, DT_FLOAT16, DT_BFLOAT16):
        raise TypeError(
            f"a is {'a Quantized' if a == NOT_GIVEN else dtype_of(a)}, but a BlockQuantized "
            "multiplies only an array of float32, float16 or bfloat16. Convert a to one of those; "
            "compute='int8' then rounds it to 8 bits."
        )
    if wanted not in (NOT_GIVEN, DT_FLOAT32, DT_FLOAT16, DT_BFLOAT16):
        raise TypeError(
            "a product with a BlockQuantized is float32, float16 or bfloat16, not "
            f"{dtype_of(wanted)}."
        )
    return a if wanted == NOT_GIVEN else wanted
