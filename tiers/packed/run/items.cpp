// Running without the five loops, which take some tens of nanoseconds to start. That is as long as
// a small product takes.
#include "tiers/core/parallel/watch.h"

#include <algorithm>

#include "../plan/plan.h"

// Along the batch's last axis the items are evenly spaced. Give the plan's `items` one such run of
// the task's items after another.
void run_items(const Plan *plan, const Task *task, Watch *watch) {
    constexpr ptrdiff_t BETWEEN_LOOKS = 1 << 18;  // multiply-adds between looks for Ctrl-C
    static const Axis ONE_ITEM = {1};
    if (plan->batch.rank == 0) return plan->items(&plan->product, &ONE_ITEM, plan);
    Product first = plan->product;
    Axis axis = plan->batch.axes[plan->batch.rank - 1];
    const ptrdiff_t size = axis.size, most = BETWEEN_LOOKS / (first.m * first.n * first.k) + 1;
    for (ptrdiff_t at = task->first; at < task->stop && !interrupted(watch); at += axis.size) {
        select_item(&plan->product, &plan->batch, at, &first);
        axis.size = std::min({task->stop - at, size - at % size, most});
        plan->items(&first, &axis, plan);
    }
}

// Tiles go down the columns of b, and a small b is over before the CPU has learnt that pattern. So
// we first read a byte of each cache line, in four runs side by side, which brings it near at full
// speed. Prefetch instructions in place of those reads gained almost nothing on a Zen 3.
void touch(const char *first, ptrdiff_t size) {
    for (ptrdiff_t at = 0; at < size / 4; at += CACHE_LINE)
        for (int run = 0; run < 4; run++)
            (void)*(const volatile char *)(first + run * (size / 4) + at);
}

// For items of one block, with nothing to pack or to finish: call the kernel on each few rows.
void call_directly(const Product *first, const Axis *axis, const Plan *plan) {
    const Matrix &a = first->matrix[ROLE_A], &b = first->matrix[ROLE_B];
    const Matrix &c = first->matrix[ROLE_OUT];
    Operand x;  // Nothing is copied, but the packing function knows how the kernel takes b.
    x.matrix = b, x.nr = plan->family->nr;
    const Packed b_at = plan->b.pack(&x, 0, 0, first->k, first->n, nullptr);
    Tile tile = {0, first->n, first->k, nullptr, nullptr, nullptr,
                 a.row_stride, b_at.stride, c.row_stride, a.col_stride, b_at.step};
    KernelContext context = {first, plan};
    tile.context = &context;

    const ptrdiff_t a_step = axis->stride[ROLE_A], b_step = axis->stride[ROLE_B];
    const ptrdiff_t c_step = axis->stride[ROLE_OUT], m = first->m, mr = plan->sizes.mr;
    constexpr ptrdiff_t AHEAD = 2048, FEW_ROWS = 4, PAGE = 4096;
    // A few rows have too little arithmetic to hide a wait, so they also prefetch larger items.
    const ptrdiff_t largest = std::max(plan->cpu->prefetched_item, m <= FEW_ROWS ? PAGE : 0);
    const bool is_far = plan->batch.count * (a_step + b_step + c_step) > plan->cpu->l3 / 4;
    for (ptrdiff_t item = 0; item < axis->size; item++) {
        tile.a = a.data + item * a_step, tile.b = b.data + item * b_step;
        tile.c = c.data + item * c_step;
        auto fetch_next = [&](const char *x, ptrdiff_t step) {
            if (step <= largest)
                prefetch(x + std::max(step, AHEAD), ceil_div(step, CACHE_LINE), CACHE_LINE);
        };
        if (is_far)
            fetch_next(tile.a, a_step), fetch_next(tile.b, b_step), fetch_next(tile.c, c_step);
        if (plan->touch_size) touch(tile.b, plan->touch_size);
        for (tile.i = 0; tile.i < m; tile.i += mr) {
            if (tile.i) tile.a += mr * a.row_stride, tile.c += mr * c.row_stride;
            tile.rows = std::min(mr, m - tile.i);
            plan->kernel(&tile);
        }
    }
}
