// One thread's work on one task: the five loops, for each item of its part of the batch.
//
// The loops know only c = a @ b. All else that a call needs happens in `run_tile`, which they are
// given as their kernel, and which calls the real one. A strip is the row of tiles that the
// innermost loop runs.
#include "tiers/core/parallel/watch.h"

#include "../plan/plan.h"

namespace {

struct Context : KernelContext {
    FinishFn finish;
    Region region;
    bool skips_lower;                 // whether tiles below the diagonal are left out
    ptrdiff_t cols_done, cols_below;  // columns of this strip so far, and those of them left out
    ptrdiff_t sums_rows, sum_size;    // The buffer of sums is reused every `sums_rows` rows.
    Watch *watch;
    jmp_buf on_ctrl_c;
};

void sum_into_buffer(Tile &tile, const Context &context) {
    const Plan &plan = *context.plan;
    // A kernel that rounds keeps each tile's sums together, so a column takes a tile's height.
    const ptrdiff_t column = context.sum_size * (plan.kernel_rounds ? plan.family->mr : 1);
    tile.c_stride = plan.sums_stride;
    tile.c = context.sums + (tile.i - context.region.top) % context.sums_rows * tile.c_stride +
             (tile.j - context.region.left) * column;
}

// Leave out the columns below the diagonal, in whole cache lines, and return their number.
ptrdiff_t skip_below_diagonal(Tile &tile, ptrdiff_t size) {
    ptrdiff_t below = tile.cols;
    if (tile.j + tile.cols > tile.i) below = ((tile.i - tile.j) * size & -CACHE_LINE) / size;
    tile.b += below * size, tile.c += below * size, tile.cols -= below;
    return below;
}

// While this tile runs, fetch its sums, and a little more of the next sliver of a.
void prefetch_around(const Tile &tile, ptrdiff_t size, ptrdiff_t done) {
    constexpr ptrdiff_t LONG_ENOUGH = 64;  // steps of k, for a tile to take longer than a fetch
    if (tile.depth < LONG_ENOUGH) return;
    const char *next_a = tile.a + tile.rows * tile.a_stride + done * size;
    for (ptrdiff_t at = tile.cols * size - 1; at >= 0; at -= CACHE_LINE) {
        prefetch(tile.c + at, tile.rows, tile.c_stride);
        if (tile.a_step == size) prefetch(next_a + at, tile.rows, tile.a_stride);
    }
}

// If the strip's sums are complete, finish them while they are still in L1.
void end_strip(const Tile &last, Context &context, ptrdiff_t end) {
    const ptrdiff_t cols = context.cols_done - context.cols_below;
    context.cols_done = context.cols_below = 0;
    if (context.finish && cols > 0 && last.p + last.depth == context.product->k)
        context.finish(context.product, last.i, end - cols, last.rows, cols,
                       last.c - (cols - last.cols) * context.sum_size, last.c_stride);
    // The loops hold nothing that must be released, so Ctrl-C can jump straight out of them.
    if (interrupted(context.watch)) long_jump(context.on_ctrl_c, 1);
}

void run_tile(const Tile *tile) {
    Context &context = *(Context *)tile->context;
    const Plan &plan = *context.plan;
    const ptrdiff_t done = context.cols_done, end = tile->j + tile->cols;
    context.cols_done += tile->cols;
    // Copying a tile would wait for the last one's stores, so only one that changes is copied.
    Tile changed;
    const bool skips = context.skips_lower && tile->j < tile->i;
    if (context.sums || skips) changed = *tile, tile = &changed;
    if (context.sums) sum_into_buffer(changed, context);
    if (skips) context.cols_below += skip_below_diagonal(changed, context.sum_size);
    if (tile->cols) {
        if (plan.prefetches) prefetch_around(*tile, context.sum_size, done);
        plan.kernel(tile);
    }
    if (context.cols_done >= plan.sizes.nc || end >= context.region.right)
        end_strip(*tile, context, end);
}

// When the items of a batch share b, each block of it keeps a place of its own in the buffer.
struct KeptOperand : Operand {
    const Context *context;
    bool ready;         // whether the last item has packed this b
    Packed layouts[2];  // of a whole block, and of the last along k
};

Packed pack_once(const Operand *x, ptrdiff_t p, ptrdiff_t j, ptrdiff_t depth, ptrdiff_t cols,
                 char *buffer) {
    KeptOperand &b = *(KeptOperand *)x;
    const Plan &plan = *b.context->plan;
    const Region &region = b.context->region;
    const ptrdiff_t kc = plan.sizes.kc, nc = plan.sizes.nc;
    const ptrdiff_t across = ceil_div(region.right - region.left, nc);
    buffer += (p / kc * across + (j - region.left) / nc) * plan.b_block_bytes;
    Packed &layout = b.layouts[depth < kc];
    if (!b.ready) layout = plan.b.pack(x, p, j, depth, cols, buffer);
    return {buffer, layout.stride, layout.step};
}

// If k is cut, each part's sums are a matrix in `parts`.
Matrix sums_of_part(const Plan &plan, char *parts, ptrdiff_t part) {
    const ptrdiff_t size = itemsize(plan.family->sums);
    return {parts + part * plan.part_bytes, plan.product.n * size, size, plan.family->sums};
}

void run_each_item(const Plan &plan, const Task &task, char *buffers, char *parts,
                   Context &context) {
    Product item;
    if (plan.batch.rank) item = plan.product, context.product = &item;
    const Product &product = *context.product;
    const Matrix *x = product.matrix, part = sums_of_part(plan, parts, task.k_part);
    Operand a;
    KeptOperand b;
    b.context = &context;
    const Loops loops = {&a, &b, plan.part_bytes ? &part : &x[ROLE_OUT], plan.sizes,
                         plan.a.copy == COPY_IN_KERNEL ? in_place : plan.a.pack,
                         plan.keeps_b ? pack_once : plan.b.pack, run_tile, buffers,
                         buffers + plan.a_bytes, &context};

    for (ptrdiff_t index = task.first; index < task.stop; index++) {
        if (plan.batch.rank) select_item(&plan.product, &plan.batch, index, &item);
        b.ready = index > task.first && x[ROLE_B].data == b.matrix.data &&
                  x[ROLE_B_ZERO].data == b.zero_point.data;
        a = {x[ROLE_A], x[ROLE_A_ZERO], 0, 0, 1};
        (Operand &)b = {x[ROLE_B], x[ROLE_B_ZERO], product.sliver_width, product.sliver_stride,
                        plan.family->nr, product.block_format};
        if (plan.touch_size) touch(x[ROLE_B].data, plan.touch_size);
        plan.cover ? plan.cover(&plan, &loops, task.region) : five_loops(&loops, task.region);
        if (plan.tasks.triangle && !plan.part_bytes)
            plan.isa->mirror(&x[ROLE_OUT], task.region.left, task.region.right, plan.hermitian);
    }
}

}  // namespace

void run_loops(const Plan *plan, const Task *task, char *buffers, char *parts, Watch *watch) {
    Context context;
    context.product = &plan->product, context.plan = plan, context.watch = watch;
    context.finish = plan->part_bytes || plan->cover ? nullptr : plan->finish;  // They do it later.
    context.a_buffer = buffers;
    context.region = task->region, context.cols_done = context.cols_below = 0;
    context.skips_lower = plan->tasks.triangle && plan->tile_by_tile;
    context.sums = plan->sums_bytes ? buffers + plan->a_bytes + plan->b_bytes : nullptr;
    context.sums_rows = plan->product.k > plan->sizes.kc || plan->cover ? plan->sums_rows : 1;
    context.sum_size = itemsize(plan->family->sums);
    if (set_jump(context.on_ctrl_c) == 0) run_each_item(*plan, *task, buffers, parts, context);
}

// Once all tasks are done, add each row of every part of k to the first part's, and finish it.
void add_parts(const Plan *plan, char *parts) {
    const Matrix total = sums_of_part(*plan, parts, 0);
    const ptrdiff_t n = plan->product.n;
    for (ptrdiff_t i = 0; i < plan->product.m; i++) {
        const ptrdiff_t left = plan->tasks.triangle ? i : 0, bytes = (n - left) * total.col_stride;
        char *row = address(&total, i, left);
        for (ptrdiff_t part = 1; part < plan->tasks.k_parts; part++)
            plan->isa->add_sums[total.dtype](row, row + part * plan->part_bytes, bytes);
        plan->finish(&plan->product, i, left, 1, n - left, row, 0);
    }
    if (plan->tasks.triangle)
        plan->isa->mirror(&plan->product.matrix[ROLE_OUT], 0, n, plan->hermitian);
}
