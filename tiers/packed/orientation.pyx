"""Whether to compute ``a @ b``, or the transpose of ``b.T @ a.T``.

A kernel's vectors run along the rows of b and of the result. Transposing the product only exchanges
strides, and makes them run down the columns of a instead.
"""

from tiers.core.product cimport COMPLEX, ROLE_A, ROLE_B, ROLE_OUT, kind
from tiers.packed.batches cimport fold, transpose
from tiers.packed.blocking cimport ceil_div
from tiers.packed.paths cimport DOT_DEPTH, FEW, SHORT, collides
from tiers.packed.tables cimport caches, is_column_major

cdef enum:
    FEW_FOR_DOTS = 8  # columns, up to which dot products beat a tile that is mostly empty
    SHORT_DOT = 8     # steps of k, up to which a vector's dot products are mostly empty too
    START = 300       # the time to start a copy, in multiply-adds of whole vectors

cdef double MOVE = 1.5  # the time to transpose one element, in the same unit


cdef bint orient(
    Product* product, Batch* batch, const Family* family, bint fixed_order, bint folded
) noexcept:
    """Transpose the product if that helps, and say whether it did."""
    # A prepacked b is stored in slivers, so we cannot compute the transposed product instead.
    # Transposing a complex product would add the terms of its sums in another order.
    cdef bint is_complex = kind(product.matrix[ROLE_OUT].dtype) == COMPLEX
    cdef bint may_transpose = not product.sliver_width and not (fixed_order and is_complex)
    if not may_transpose or not prefers_transpose(product, batch, family):
        return False
    transpose(product, batch)
    if not folded:
        fold(product, batch)
    return True


cdef bint prefers_transpose(
    const Product* product, const Batch* batch, const Family* family
) noexcept:
    cdef Py_ssize_t m = product.m, n = product.n, k = product.k
    cdef bint a_in_columns = is_column_major(&product.matrix[ROLE_A])
    cdef bint out_in_columns = is_column_major(&product.matrix[ROLE_OUT])
    # A vector lies the same either way, so only the matrix beside it matters.
    if n == 1 < m:
        if batch.rank and batch.axes[batch.rank - 1].stride[ROLE_A] == 0:
            return True  # The batch then folds into one matrix.
        if a_in_columns or k == 1:
            return True
        # Real floats, which alone have `few_sums`, add up their lanes cheaply.
        return k >= DOT_DEPTH or k > SHORT_DOT and family.few_sums != NULL
    if m == 1:
        return n >= FEW and k <= SHORT_DOT and is_column_major(&product.matrix[ROLE_B])

    if a_in_columns and not out_in_columns:
        return min(m, n) <= SHORT and suits_columns_of_a(product, family)
    if n < m and n <= FEW and not a_in_columns:
        return suits_rows_of_a(product, family)
    return out_in_columns and m > FEW


cdef bint suits_rows_of_a(const Product* product, const Family* family) noexcept:
    """Tell whether the rows of a should stream past the few columns of b, as dot products."""
    cdef Py_ssize_t m = product.m, n = product.n, k = product.k
    if is_column_major(&product.matrix[ROLE_B]):
        return m > FEW and k >= (24 if family.narrow else DOT_DEPTH) * n
    if not family.narrow:
        return n <= FEW_FOR_DOTS and k >= DOT_DEPTH * n
    # Both b and the result must be transposed, and "narrow" needs neither.
    if n > FEW_FOR_DOTS or (n >= family.lanes and family.plain_slivers):
        return False
    if m < max(3 * n, 2048 // k):
        return False
    return k >= (DOT_DEPTH if n == 2 else 24) * n


cdef bint suits_columns_of_a(const Product* product, const Family* family) noexcept:
    """Estimate the time of each way. Storing a vector of sums costs about 4 steps of k."""
    cdef double m = product.m, n = product.n, k = product.k
    cdef double as_it_is = m * ceil_div(product.n, family.lanes) * (k + 4)
    cdef double transposed = n * ceil_div(product.m, family.lanes) * (k + 4) + START
    transposed += m * n * (MOVE if n > 4 else MOVE / 3)  # Up to 4 rows interleave in registers.
    if m > 8 and collides(&product.matrix[ROLE_OUT]):  # Its rows evict each other from L1.
        transposed += 4 * MOVE * m * n
    if is_column_major(&product.matrix[ROLE_B]):
        # Either b is transposed, or a is, for dot products.
        dots = m * n * (k / family.lanes + 6)
        as_it_is = START + min(as_it_is + MOVE * k * n, dots + MOVE * m * k)
    if k > 32 and m * k * family.a_bytes > caches().l1:  # A tile cannot read that a in place.
        as_it_is += MOVE * m * k
    elif kind(family.sums) == COMPLEX:  # Nor any complex one, whose multiply-adds count twice.
        as_it_is += MOVE / 2 * m * k
    return transposed < as_it_is
