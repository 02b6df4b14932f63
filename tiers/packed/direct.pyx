"""Products that need none of the five loops: one block, with nothing to pack or to finish.

The loops take some tens of nanoseconds to start, which is as long as a small product takes. So the
kernel is called directly, on one item of the batch after another. The sums are the same.
"""

from tiers.core.product cimport ROLE_A, ROLE_B, ROLE_OUT, Axis, Matrix, Product
from tiers.core.parallel.watch cimport interrupted
from tiers.packed.batches cimport select
from tiers.packed.blocking cimport ceil_div
from tiers.packed.far_stacks cimport touch
from tiers.packed.tables cimport CACHE_LINE, Block, Operand, Tile, caches, prefetch

cdef enum:
    BETWEEN_LOOKS = 1 << 22  # multiply-adds from one look for Ctrl-C to the next


cdef bint is_direct(PackedPlan plan) noexcept:
    cdef const Product* product = &plan.product
    return (
        not (plan.way.copies_a or plan.way.copies_b or plan.finish or product.sliver_width)
        and plan.way.blocks.kc >= product.k and plan.way.blocks.nr >= product.n
        and plan.tasks.row_parts == plan.tasks.col_parts == 1 and not plan.tasks.triangle
        and <double>product.m * product.n * product.k <= BETWEEN_LOOKS
    )


cdef void run_direct(PackedPlan plan, Task task, Watch* watch) noexcept nogil:
    cdef const Product* product = &plan.product
    cdef Tile tile = first_tile(plan)
    if plan.batch.rank == 0:
        multiply(plan, &tile)
        return

    # Along the batch's last axis, the items are evenly spaced.
    cdef const Axis* axis = &plan.batch.axes[plan.batch.rank - 1]
    cdef Py_ssize_t a_step = axis.stride[ROLE_A], b_step = axis.stride[ROLE_B]
    cdef Py_ssize_t c_step = axis.stride[ROLE_OUT], count
    cdef Py_ssize_t most = BETWEEN_LOOKS // (product.m * product.n * product.k)
    cdef bint is_far = axis.size * (a_step + b_step + c_step) > caches().l3 // 4
    cdef Product item  # Only its addresses are set and read.
    cdef const char* a
    cdef const char* b
    cdef char* c
    while task.first < task.stop and not interrupted(watch):
        count = min(task.stop - task.first, axis.size - task.first % axis.size, most)
        select(product, &plan.batch, task.first, &item)
        a, b, c = item.matrix[ROLE_A].data, item.matrix[ROLE_B].data, item.matrix[ROLE_OUT].data
        for _ in range(count):
            if is_far:
                prefetch_next(a, a_step)
                prefetch_next(b, b_step)
                prefetch_next(c, c_step)
            if plan.touch_size:
                touch(b, plan.touch_size)
            tile.a, tile.b, tile.c = a, b, c
            multiply(plan, &tile)
            a, b, c = a + a_step, b + b_step, c + c_step
        task.first += count


cdef inline void prefetch_next(const char* item, Py_ssize_t step) noexcept nogil:
    """Small matrices are read and written in parts of vectors, which Zen 5 does not prefetch."""
    if step <= 16384:  # Asking for more at once would stall the core.
        prefetch(item + max(step, 2048), ceil_div(step, CACHE_LINE), CACHE_LINE)


cdef Tile first_tile(PackedPlan plan) noexcept nogil:
    """The packing functions copy nothing here, but they know how the kernel takes its strides."""
    cdef const Product* product = &plan.product
    cdef Operand x
    x.matrix, x.nr = product.matrix[ROLE_A], 1
    cdef Block a = plan.way.pack_a(&x, 0, 0, product.m, product.k, NULL)
    x.matrix, x.nr = product.matrix[ROLE_B], plan.way.family.nr
    cdef Block b = plan.way.pack_b(&x, 0, 0, product.k, product.n, NULL)
    cdef const Matrix* c = &product.matrix[ROLE_OUT]
    return Tile(
        product.m, product.n, product.k, a.data, b.data, c.data, a.stride, b.stride, c.row_stride,
        a.step, b.step, False, 0, 0, 0, NULL,
    )


cdef inline void multiply(PackedPlan plan, Tile* tile) noexcept nogil:
    cdef Py_ssize_t m = plan.product.m, mr = plan.way.blocks.mr, i
    for i from 0 <= i < m by mr:
        if i:
            tile.a, tile.c = tile.a + mr * tile.a_stride, tile.c + mr * tile.c_stride
        tile.i, tile.rows = i, min(mr, m - i)
        plan.way.kernel(tile)
