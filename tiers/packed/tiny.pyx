"""Products so small that setting up the five loops would take longer than the arithmetic.

Each path here takes any dtype and strides. The kernels of the first two are in
kernels/paths/across.h, and that of the last in kernels/paths/items.h.

    scalars   three plain loops, for one product of a few terms
    across    gives each item of a batch one lane of a vector. A tall product of very short rows,
              such as an image by a colour matrix, is a batch of its rows.
    tiny      converts many items of a batch together, and multiplies them one after another
"""

from libc.stdlib cimport labs

from tiers.core.product cimport (
    COMPLEX, DT_COMPLEX128, INTEGER, ROLE_A, ROLE_A_ZERO, ROLE_B, ROLE_B_ZERO, ROLE_BIAS, ROLE_C,
    ROLE_OUT, Axis, Matrix, itemsize, kind,
)
from tiers.core.parallel.watch cimport interrupted
from tiers.packed.batches cimport select, transpose, unfold
from tiers.packed.paths cimport is_native
from tiers.packed.tables cimport (
    ACROSS_ELEMENTS, ITEM_BYTES, SCALAR_TERMS, has_epilogue, is_column_major,
)

cdef enum:
    ENOUGH_ITEMS = 16        # to fill a vector
    BETWEEN_LOOKS = 1 << 18  # multiply-adds from one look for Ctrl-C to the next


cdef inline bint has_plain_operands(const Product* product) noexcept:
    """Tell whether neither is quantized or in slivers."""
    cdef const Matrix* x = &product.matrix[0]
    return not (product.sliver_width or x[ROLE_A_ZERO].data or x[ROLE_B_ZERO].data)


cdef bint has_few_terms(const Product* product) noexcept:
    return <double>product.m * product.n * product.k <= SCALAR_TERMS and has_plain_operands(product)


cdef bint arrange_across(Product* product, Batch* batch, const Family* family) except -1:
    """Tell whether "across" is the best path. If so, make the long axis the batch's last."""
    cdef Py_ssize_t m = product.m, n = product.n, k = product.k, short = min(m, n)
    cdef const Matrix* x = product.matrix
    if k > ACROSS_ELEMENTS or short > ACROSS_ELEMENTS or short * max(k, short) > ACROSS_ELEMENTS:
        return False
    if not has_plain_operands(product):
        return False

    if max(m, n) >= 4 * ENOUGH_ITEMS:
        if not suits_long_product(product, family):
            return False
        if n > m:
            transpose(product, batch)
        unfold(product, batch)
        return True

    if batch.count < ENOUGH_ITEMS or max(m, n) * max(k, short) > ACROSS_ELEMENTS:
        return False
    # A dot product that fills two cache lines is quicker alone, unless the batch runs along memory.
    if m == n == 1 and k * family.a_bytes >= 128 and labs(x[ROLE_A].col_stride) < 128:
        return False
    # From 3 x 3 x 3 up, a kernel for each item is quicker, unless it must convert or finish.
    if (
        m * n * k >= 27 and family.plain_slivers and in_rows(&x[ROLE_A], family, k)
        and in_rows(&x[ROLE_B], family, k) and in_rows(&x[ROLE_OUT], family, k)
        and not has_epilogue(product)
    ):
        return False
    put_long_axis_last(batch)
    return True


cdef bint suits_long_product(const Product* product, const Family* family) noexcept:
    """Tell whether one long side and two short ones are best seen as a batch."""
    cdef Py_ssize_t m = product.m, n = product.n, k = product.k
    cdef const Matrix* a = &product.matrix[ROLE_A]
    if kind(family.sums) == COMPLEX:  # Each is several real products, which fill a tile better.
        return False
    # If the long axis is contiguous, the lanes of the ordinary kernels already run along it.
    if n > m and in_rows(&product.matrix[ROLE_B], family, k):
        return False
    if m > n and is_native(a, family, k) and a.row_stride == family.a_bytes:
        return False
    # With nothing to convert, only the kernel of pixels.h beats the ordinary ones.
    if lies_ready(product, family):
        return k <= 4 and (min(m, n) == 1 or n == k and family.a_bytes == 4)
    return n > m or max(k, n) <= 4 or not in_rows(a, family, k)


cdef bint arrange_tiny(const Product* product, Batch* batch, const Family* family) noexcept:
    """Tell whether "tiny" is the best path. If so, make a long axis the batch's last."""
    cdef double m = product.m, n = product.n, k = product.k
    cdef const Matrix* x = &product.matrix[0]
    if batch.count < ENOUGH_ITEMS or max(m * n, m * k, k * n) * itemsize(family.sums) > ITEM_BYTES:
        return False
    if lies_ready(product, family) and not (m == n == k == 4 or needs_small_copy(product)):
        return False
    # Few complex128 fit in a vector, so a dot product of them is done as soon as they are gathered.
    if m == n == 1 and family.sums == DT_COMPLEX128 and not has_epilogue(product):
        if is_native(&x[ROLE_A], family, product.k) and is_native(&x[ROLE_B], family, product.k):
            return False
    # Longer sums of two columns are quicker on the path that packs those for dot products.
    if not has_plain_operands(product) or n == 2 and k > 64:
        return False
    put_long_axis_last(batch)
    return True


cdef bint needs_small_copy(const Product* product) noexcept:
    """Tell whether the ordinary paths would spend most of an item's time on transposing it."""
    cdef const Matrix* x = &product.matrix[0]
    if product.m > 16 or product.k >= 16 or not is_column_major(&x[ROLE_B]):
        return False
    return is_column_major(&x[ROLE_A]) or 3 < product.m < 6


cdef void put_long_axis_last(Batch* batch) noexcept:
    cdef Axis* last = &batch.axes[batch.rank - 1]
    for i in range(batch.rank - 1):
        if last.size < ENOUGH_ITEMS <= batch.axes[i].size:
            last[0], batch.axes[i] = batch.axes[i], last[0]


cdef BatchFn kernel_across(
    const Product* product, const Batch* batch, const Table* table, int sums
) noexcept:
    """Take the kernel of kernels/paths/pixels.h where it suits, and otherwise the general one."""
    cdef const Matrix* x = &product.matrix[0]
    cdef const Py_ssize_t* step = batch.axes[batch.rank - 1].stride
    cdef Py_ssize_t n = product.n, k = product.k
    if (
        table.pixels[sums] and product.m == 1 and 2 <= k <= 4 and n in (1, k) and step[ROLE_B] == 0
        and step[ROLE_A] == k * x[ROLE_A].col_stride and not (x[ROLE_C].data or x[ROLE_BIAS].data)
        and (n == 1 or step[ROLE_OUT] == n * x[ROLE_OUT].col_stride)
    ):
        return table.pixels[sums]
    return table.across[sums]


cdef bint lies_ready(const Product* product, const Family* family) noexcept:
    """Tell whether a, b and out are the kernel's floats, in rows or columns, with no epilogue."""
    cdef const Matrix* x
    for role in range(<int>ROLE_OUT + 1):
        x = &product.matrix[role]
        if not is_native(x, family, product.k):
            return False
        if family.a_bytes not in (x.row_stride, x.col_stride) and (x.row_stride or x.col_stride):
            return False
    return kind(family.sums) != INTEGER and not has_epilogue(product)


cdef inline bint in_rows(const Matrix* x, const Family* family, Py_ssize_t k) noexcept:
    return is_native(x, family, k) and x.col_stride in (0, family.a_bytes)


cdef void run_batch(
    const Product* first, const Batch* batch, Task task, BatchFn kernel, FinishFn finish,
    Watch* watch,
) noexcept nogil:
    """Give the kernel one evenly spaced run of the task's items after another."""
    cdef Product product = first[0]
    cdef Axis axis = batch.axes[batch.rank - 1]
    cdef Py_ssize_t size = axis.size, most = BETWEEN_LOOKS // (first.m * first.n * first.k) + 1
    while task.first < task.stop and not interrupted(watch):
        select(first, batch, task.first, &product)
        axis.size = min(task.stop - task.first, size - task.first % size, most)
        kernel(&product, &axis, finish)
        task.first += axis.size
