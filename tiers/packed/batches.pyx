"""Rewriting a batch of products as an easier one, by changing strides alone.

A batch is a stack of products of one shape, and each product in it is an item.
"""

from cpython.mem cimport PyMem_Malloc, PyMem_Realloc

from tiers.core.product cimport (
    ROLE_A, ROLE_A_ZERO, ROLE_B, ROLE_B_ZERO, ROLE_COUNT, ROLE_OUT, Matrix,
)

# Transposing a product exchanges these roles. The two scales keep theirs: each is broadcast to the
# result, and applying them in the other order would change its last bit.
cdef int[2][2] PARTNERS = [[ROLE_A, ROLE_B], [ROLE_A_ZERO, ROLE_B_ZERO]]


cdef int read_batch(Problem problem, Batch* batch) except -1:
    """Copy the batch axes, merging those that one stride can walk. The caller frees them."""
    batch[0] = Batch(problem.batch_count, 0, NULL)
    if problem.batch_count <= 1:
        return 0
    batch.axes = <Axis*>PyMem_Malloc(problem.batch_rank * sizeof(Axis))
    if batch.axes == NULL:
        raise MemoryError
    cdef Axis axis
    for i in range(problem.batch_rank):
        axis = problem.axes[i]
        if axis.size == 1:
            continue
        if batch.rank and continues(&batch.axes[batch.rank - 1], &axis):
            batch.rank -= 1
            axis.size *= batch.axes[batch.rank].size
        batch.axes[batch.rank] = axis
        batch.rank += 1
    return 0


cdef bint continues(const Axis* outer, const Axis* inner) noexcept:
    for role in range(<int>ROLE_COUNT):
        if outer.stride[role] != inner.size * inner.stride[role]:
            return False
    return True


cdef void transpose(Product* product, Batch* batch) noexcept:
    """Turn ``out = a @ b`` into ``out.T = b.T @ a.T``."""
    cdef Matrix* x = product.matrix
    cdef Py_ssize_t* stride
    product.m, product.n = product.n, product.m
    for role in range(<int>ROLE_COUNT):
        x[role].row_stride, x[role].col_stride = x[role].col_stride, x[role].row_stride
    for pair in range(2):
        left, right = PARTNERS[pair][0], PARTNERS[pair][1]
        x[left], x[right] = x[right], x[left]
        for i in range(batch.rank):
            stride = batch.axes[i].stride
            stride[left], stride[right] = stride[right], stride[left]


cdef void fold(Product* product, Batch* batch) noexcept:
    """A stack times one matrix is one tall product, if the stack's rows are evenly spaced."""
    cdef Axis* axis
    cdef Axis rows
    while batch.rank:
        axis = &batch.axes[batch.rank - 1]
        if axis.stride[ROLE_B] or axis.stride[ROLE_B_ZERO]:
            return
        rows.size = product.m
        for role in range(<int>ROLE_COUNT):
            rows.stride[role] = product.matrix[role].row_stride
            if product.m == 1 or role == ROLE_B or is_absent(product, role):
                rows.stride[role] = axis.stride[role]
        if not continues(axis, &rows):
            return
        for role in range(<int>ROLE_COUNT):
            if role != ROLE_B:
                product.matrix[role].row_stride = rows.stride[role]
        product.m *= axis.size
        batch.count //= axis.size
        batch.rank -= 1


cdef int unfold(Product* product, Batch* batch) except -1:
    """The reverse of `fold`: make each row of the product an item of the batch."""
    cdef Axis* axes = <Axis*>PyMem_Realloc(batch.axes, (batch.rank + 1) * sizeof(Axis))
    if axes == NULL:
        raise MemoryError
    axes[batch.rank].size = product.m
    for role in range(<int>ROLE_COUNT):
        moves = role != ROLE_B and not is_absent(product, role)
        axes[batch.rank].stride[role] = product.matrix[role].row_stride if moves else 0
    batch[0] = Batch(batch.count * product.m, batch.rank + 1, axes)
    product.m = 1
    return 0


cdef inline bint is_absent(const Product* product, int role) noexcept:
    return product.matrix[role].data == NULL and role != ROLE_OUT


cdef void select(
    const Product* first, const Batch* batch, Py_ssize_t index, Product* item
) noexcept nogil:
    """Point `item`, a copy of `first`, at the product with this index."""
    cdef const Axis* axis
    cdef Py_ssize_t position
    for role in range(<int>ROLE_COUNT):
        item.matrix[role].data = first.matrix[role].data
    for i in reversed(range(batch.rank)):
        axis = &batch.axes[i]
        position, index = index % axis.size, index // axis.size
        for role in range(<int>ROLE_COUNT if position else 0):
            if axis.stride[role]:  # An absent operand is NULL, to which C may not even add 0.
                item.matrix[role].data += position * axis.stride[role]
