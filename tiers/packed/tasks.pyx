"""One thread's work on one task: the five loops, for each item of its part of the batch.

The loops know only `c = a @ b`. All else that a call needs happens in `run_tile`, which they are
given as their kernel, and which calls the real one.
"""

from libc.setjmp cimport jmp_buf

from tiers.core.product cimport (
    ROLE_A, ROLE_A_ZERO, ROLE_B, ROLE_B_ZERO, ROLE_OUT, BlockFormat, Matrix, Product,
)
from tiers.core.parallel.watch cimport interrupted
from tiers.packed.batches cimport select
from tiers.packed.blocking cimport ceil_div
from tiers.packed.direct cimport run_direct
from tiers.packed.far_stacks cimport touch
from tiers.packed.long_k cimport sums_of_part
from tiers.packed.loops cimport Loops, Region, five_loops
from tiers.packed.paths cimport Path
from tiers.packed.tables cimport CACHE_LINE, Block, FinishFn, Operand, PackFn, Tile, prefetch
from tiers.packed.tiny cimport run_batch

cdef extern from "<setjmp.h>" nogil:
    int _setjmp(jmp_buf place)
    void _longjmp(jmp_buf place, int value)

cdef enum:
    LONG_ENOUGH = 64  # steps of k, for a tile to take longer than a fetch from memory


# What `run_tile` knows. A strip is the row of tiles that the innermost loop runs.
cdef struct Context:
    const Product* product
    const Path* path
    FinishFn finish
    Region region
    const Matrix* part  # where the sums go if k is cut, and otherwise null
    bint prefetches  # whether we fetch ahead for a kernel that does not
    bint skips_lower  # whether tiles below the diagonal are left out
    Py_ssize_t cols_done, cols_below  # columns of this strip so far, and those of them left out
    # A buffer for sums that the result cannot hold, or null. It is reused every `sums_rows` rows.
    char* sums
    Py_ssize_t sums_rows, sums_stride, sum_size
    Watch* watch
    jmp_buf on_ctrl_c


cdef void run_task(
    PackedPlan plan, Task task, char* buffers, char* parts, Watch* watch
) noexcept nogil:
    """Compute one task. `buffers` is this thread's memory, and `parts` that for the parts of k."""
    if plan.batch_kernel:
        run_batch(&plan.product, &plan.batch, task, plan.batch_kernel, plan.finish, watch)
        return
    if plan.direct:
        run_direct(plan, task, watch)
        return
    cdef Context context
    context.path, context.finish, context.region = &plan.way, plan.finish, task.region
    context.sums = buffers + plan.a_bytes + plan.b_bytes if plan.sums_bytes else NULL
    context.sums_rows = plan.sums_rows if plan.product.k > plan.way.blocks.kc else 1
    context.sums_stride = plan.sums_stride
    context.sum_size, context.cols_done, context.watch = plan.sum_size, 0, watch
    context.skips_lower = plan.tasks.triangle and plan.way.tile_by_tile
    context.prefetches = plan.way.tile_by_tile and plan.way.kernel != plan.way.family.fetching_tile
    context.cols_below = 0
    cdef Matrix part
    context.part = NULL
    if plan.part_bytes:  # The sums are finished later, once the parts have been added.
        part = sums_of_part(plan, parts, task.k_part)
        context.part, context.finish = &part, NULL
    # The loops hold nothing that must be released, so Ctrl-C can jump straight back to here.
    if _setjmp(context.on_ctrl_c) == 0:
        run_items(plan, task, buffers, &context)


cdef void run_items(PackedPlan plan, Task task, char* buffers, Context* context) noexcept nogil:
    cdef Product copy
    cdef Product* product = &plan.product
    if plan.batch.rank:
        copy, product = plan.product, &copy
    context.product = product
    cdef Matrix* x = product.matrix
    cdef Operand a
    cdef KeptOperand b
    cdef Loops loops = Loops(
        &a, &b.operand, context.part or &x[ROLE_OUT], plan.way.blocks,
        plan.way.pack_a, plan.way.pack_b, run_tile, buffers, buffers + plan.a_bytes, context,
    )
    if plan.keeps_b:
        b, loops.pack_b = keep(plan, task.region), pack_once

    cdef Py_ssize_t item, nr = plan.way.family.nr
    for item in range(task.first, task.stop):
        if plan.batch.rank:
            select(&plan.product, &plan.batch, item, product)
        if plan.keeps_b and item > task.first:
            b.ready = (
                x[ROLE_B].data == b.operand.matrix.data
                and x[ROLE_B_ZERO].data == b.operand.zero_point.data
            )
        a = Operand(x[ROLE_A], x[ROLE_A_ZERO], 0, 0, 1, BlockFormat(0, 0, 0, 0, 0))
        b.operand = Operand(
            x[ROLE_B], x[ROLE_B_ZERO], product.sliver_width, product.sliver_stride, nr,
            product.block_format,
        )
        if plan.touch_size:
            touch(x[ROLE_B].data, plan.touch_size)
        five_loops(&loops, task.region)
        if plan.tasks.triangle and not context.part:
            plan.table.mirror(&x[ROLE_OUT], task.region.left, task.region.right, plan.hermitian)


cdef void run_tile(const Tile* tile) noexcept nogil:
    """Run the real kernel, and at the end of a strip the epilogue and a look for Ctrl-C."""
    cdef Context* context = <Context*>tile.context
    cdef Py_ssize_t done = context.cols_done, end = tile.j + tile.cols
    context.cols_done += tile.cols
    # Copying a tile would wait for the last one's stores, so only one that changes is copied.
    cdef Tile changed
    if context.sums or context.skips_lower and tile.j < tile.i:
        changed, tile = tile[0], &changed
        if context.sums:
            sum_into_buffer(&changed, context)
        if context.skips_lower and tile.j < tile.i:
            context.cols_below += skip_below_diagonal(&changed, context.sum_size)
    if tile.cols:
        if tile.depth >= LONG_ENOUGH and context.prefetches:
            prefetch_around(tile, context.sum_size, done)
        context.path.kernel(tile)
    if context.cols_done >= context.path.blocks.nc or end >= context.region.right:
        end_strip(tile, context, end)


cdef inline void sum_into_buffer(Tile* tile, const Context* context) noexcept nogil:
    tile.c_stride = context.sums_stride
    tile.c = (
        context.sums + (tile.i - context.region.top) % context.sums_rows * tile.c_stride
        + (tile.j - context.region.left) * context.sum_size
    )


cdef inline Py_ssize_t skip_below_diagonal(Tile* tile, Py_ssize_t size) noexcept nogil:
    """Leave out the columns below the diagonal, in whole cache lines, and return their number."""
    cdef Py_ssize_t below = tile.cols
    if tile.j + tile.cols > tile.i:
        below = ((tile.i - tile.j) * size & -CACHE_LINE) // size
    tile.b, tile.c, tile.cols = tile.b + below * size, tile.c + below * size, tile.cols - below
    return below


cdef inline void end_strip(const Tile* last, Context* context, Py_ssize_t end) noexcept nogil:
    """If the strip's sums are complete, finish them while they are still in L1."""
    cdef Py_ssize_t cols = context.cols_done - context.cols_below
    context.cols_done = context.cols_below = 0
    if context.finish and cols > 0 and last.p + last.depth == context.product.k:
        context.finish(
            context.product, last.i, end - cols, last.rows, cols,
            last.c - (cols - last.cols) * context.sum_size, last.c_stride,
        )
    if interrupted(context.watch):
        _longjmp(context.on_ctrl_c, 1)


cdef inline void prefetch_around(const Tile* tile, Py_ssize_t size, Py_ssize_t done) noexcept nogil:
    """While this tile runs, fetch its sums, and a little more of the next sliver of a."""
    cdef const char* next_a = tile.a + tile.rows * tile.a_stride + done * size
    cdef Py_ssize_t at
    for at from tile.cols * size - 1 >= at >= 0 by CACHE_LINE:
        prefetch(tile.c + at, tile.rows, tile.c_stride)
        if tile.a_step == size:
            prefetch(next_a + at, tile.rows, tile.a_stride)


# When the items of a batch share b, each block of it keeps a place of its own in the buffer.
cdef struct KeptOperand:
    Operand operand  # first, so that pack_once can find the rest
    PackFn pack
    bint ready
    Py_ssize_t left, kc, nc, blocks_across, block_bytes
    Block[2] layouts  # of a whole block, and of the last along k


cdef KeptOperand keep(PackedPlan plan, Region region) noexcept nogil:
    cdef KeptOperand b
    b.pack, b.ready, b.left = plan.way.pack_b, False, region.left
    b.kc, b.nc, b.block_bytes = plan.way.blocks.kc, plan.way.blocks.nc, plan.b_block_bytes
    b.blocks_across = ceil_div(region.right - region.left, b.nc)
    return b


cdef Block pack_once(
    const Operand* x, Py_ssize_t p, Py_ssize_t j, Py_ssize_t depth, Py_ssize_t cols, char* buffer
) noexcept nogil:
    cdef KeptOperand* b = <KeptOperand*>x
    cdef Block* layout = &b.layouts[depth < b.kc]
    buffer += (p // b.kc * b.blocks_across + (j - b.left) // b.nc) * b.block_bytes
    if not b.ready:
        layout[0] = b.pack(x, p, j, depth, cols, buffer)
    return Block(buffer, layout.stride, layout.step)
