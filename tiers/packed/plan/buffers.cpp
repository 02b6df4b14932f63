// The last step of a plan for the five loops: where the sums go, and the buffers of each thread.
#include <algorithm>

#include "plan.h"

using std::max, std::min;

// Whether the kernels can write their sums straight into the result.
static bool result_holds_sums(const Plan &plan) {
    const Matrix &out = plan.product.matrix[ROLE_OUT];
    const ptrdiff_t size = itemsize(plan.family->sums);
    // If out is c, the epilogue has yet to read its values.
    return itemsize(out.dtype) == size && (out.col_stride == size || plan.product.n == 1) &&
           !out.swapped && !plan.out_is_c && !plan.sums_apart;
}

// Threads that write the same row take cache lines from each other. So if they would pass over
// their rows often, with little work in each pass, they should do that in buffers of their own.
static bool rows_are_contested(const Plan &plan) {
    constexpr double LONG_PASS = 1 << 17;  // float32 multiply-adds
    const ptrdiff_t kc = plan.sizes.kc;
    return plan.tasks.col_parts > 1 && plan.product.k > 2 * kc &&
           plan.family->cost * kc * widest(&plan.tasks) < LONG_PASS;
}

// Buffers grow with a task's width, so wide tasks are cut until they fit. Return the widest.
ptrdiff_t limit_width(Plan *given, ptrdiff_t column_bytes) {
    Plan &plan = *given;
    Split &split = plan.tasks;
    const ptrdiff_t nr = plan.family->nr;
    ptrdiff_t limit = plan.widest_task ? plan.widest_task : split.n, cols;
    if (1.0 * limit * column_bytes > BUFFER_LIMIT)
        limit = round_down(BUFFER_LIMIT / column_bytes, nr);
    while ((cols = widest(&split)) > max(limit, 2 * nr * split.triangle)) {
        split.col_parts *= ceil_div(cols, limit);
        if (!split.triangle) split.col_parts = min(split.col_parts, ceil_div(split.n, nr));
    }
    return cols;
}

// Whether one call of the kernel for each few rows is all that an item needs.
static bool is_direct(const Plan &plan) {
    constexpr double LONGEST = 1 << 22;  // multiply-adds, since Ctrl-C cannot interrupt an item
    const Split &split = plan.tasks;
    return !(plan.a.copy || plan.b.copy || plan.finish || plan.product.sliver_width) &&
           plan.sizes.kc >= split.k && plan.sizes.nr >= split.n && !split.triangle &&
           split.row_parts * split.col_parts == 1 &&
           1.0 * split.m * split.n * split.k <= LONGEST;
}

// The size of each b in a stack that no cache holds, if its kernel reads it where it lies and out
// of order. Otherwise 0.
static ptrdiff_t touch_size(const Plan &plan) {
    constexpr ptrdiff_t SMALLEST = 16384;
    const Product &product = plan.product;
    const Matrix &b = product.matrix[ROLE_B];
    if (!plan.batch.rank || shares_b(&plan.batch) || plan.b.copy || plan.fetches_b) return 0;
    const bool is_dense =
        b.col_stride == itemsize(b.dtype) && b.row_stride == product.n * b.col_stride;
    const double size = 1.0 * product.k * b.row_stride, room = plan.cpu->l3 / 8;
    const bool is_far = SMALLEST < size && size <= room && room < plan.batch.count * size;
    return is_dense && is_far && product.m > 1 && !product.sliver_width ? size : 0;
}

void size_buffers(Plan *given) {
    Plan &plan = *given;
    const Family &family = *plan.family;
    BlockSizes &sizes = plan.sizes;
    const ptrdiff_t k = plan.product.k, sum_size = itemsize(family.sums);

    const bool in_result = result_holds_sums(plan) && !rows_are_contested(plan);
    if (!in_result || plan.part_bytes || family.sums != plan.epilogue ||
        has_epilogue(&plan.product))
        plan.finish = plan.kernel_rounds ? nullptr : plan.isa->finish[family.sums][plan.epilogue];
    if (!in_result && !plan.part_bytes) {
        // b is packed again for each panel, which weighs more beside a matrix unit's speed.
        const ptrdiff_t most_rows = plan.kernel_rounds ? 2048 : 1024;
        sizes.mc = min(sizes.mc, round_down(most_rows, sizes.mr));
        // If one block covers k, each strip is complete before the next begins.
        plan.sums_rows = k <= sizes.kc ? sizes.mr : sizes.mc;
    }

    ptrdiff_t column_bytes = plan.sums_rows * sum_size;
    if (plan.b.copy == COPY_IN_ROWS)
        plan.b_block_bytes = sizes.kc * padded_row_bytes(sizes.nc, family.a_bytes);
    if (plan.b.copy == COPY)
        plan.b_block_bytes = (sizes.nc + family.nr) * padded_row_bytes(sizes.kc, family.b_bytes);
    if (plan.b.copy == COPY && shares_b(&plan.batch)) {
        const ptrdiff_t kept = ceil_div(k, sizes.kc) * ceil_div(plan.b_block_bytes, sizes.nc);
        plan.keeps_b = kept * (sizes.nc + family.nr) <= BUFFER_LIMIT / 2;
        if (plan.keeps_b) column_bytes = max(column_bytes, 2 * kept);
    }
    ptrdiff_t cols = limit_width(&plan, column_bytes);
    if (plan.kernel_rounds) cols = round_up(cols, family.nr);  // It keeps whole tiles of sums.

    const ptrdiff_t rows_of_a = plan.a.copy == COPY_IN_KERNEL ? family.mr : sizes.mc;
    if (plan.a.copy) plan.a_bytes = rows_of_a * padded_row_bytes(sizes.kc, family.a_bytes);
    plan.b_bytes = plan.b_block_bytes;
    if (plan.keeps_b) plan.b_bytes *= ceil_div(k, sizes.kc) * ceil_div(cols, sizes.nc);
    // Short rows of sums have no gaps, so that they can be finished as one run.
    plan.sums_stride =
        cols * sum_size <= 2 * CACHE_LINE ? cols * sum_size : padded_row_bytes(cols, sum_size);
    plan.sums_bytes = plan.sums_rows * plan.sums_stride;
    plan.workspace_bytes = plan.threads * (plan.a_bytes + plan.b_bytes + plan.sums_bytes) +
                           plan.tasks.k_parts * plan.part_bytes;
    if (is_direct(plan)) plan.items = call_directly;
    if (plan.cpu->touches_stacks) plan.touch_size = touch_size(plan);
}
