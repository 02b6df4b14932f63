// Sharing a product between threads, by cutting it into tasks.
//
// A task owns a part of the result, so threads never wait for each other or write the same element.
// It covers the whole of k, unless `cut_k` has cut that, which it does by the shape alone. So the
// bits of a sum do not depend on how many threads there are.
#include <math.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "plan.h"

using std::max, std::min;

// Estimate the product's time. The unit is a float32 multiply-add, in vectors of 64 bytes.
static double work_of(const Plan &plan) {
    constexpr double FETCH_COST = 8;  // of a float32 that is only fetched
    const Family &family = *plan.family;
    const double m = plan.product.m, n = plan.product.n, k = plan.product.k;
    const double size = itemsize(family.sums);
    const double fetch = FETCH_COST * min(family.cost, size / 4);
    const double multiply = family.cost * 64 / (family.lanes * size);
    return plan.batch.count * (m * n * k * multiply + fetch * (m * k + k * n + m * n));
}

// A small result of long sums has too few tiles for threads to share, so they share k instead, in
// 2, 4, 8 or more parts. Each part gives a matrix of sums of its own, and these are added in order
// at the end. One thread uses the same parts, so it gets the same bits as many.
static void cut_k(Plan &plan, ptrdiff_t shortest) {
    constexpr double MOST_PARTS = 32, MOST_BYTES = 4 << 20;  // of all the parts' sums
    constexpr double WORK_PER_PART = 1 << 20;                // some tens of microseconds
    constexpr ptrdiff_t UNIT = 64;  // of a part's start. It suits every kernel's vectors.
    constexpr ptrdiff_t FINE_UNIT = 4;  // for short parts, which whole units would leave uneven
    if (!shortest || plan.batch.count > 1 || plan.work < WORK_PER_PART) return;
    Split &split = plan.tasks;
    const double bytes = 1.0 * split.m * split.n * itemsize(plan.family->sums);
    const double most = min({MOST_PARTS, max(plan.work / WORK_PER_PART, 2.0),
                             double(split.k / shortest), MOST_BYTES / bytes});
    while (2 * split.k_parts <= most) split.k_parts *= 2;
    if (split.k_parts == 1) return;
    const bool are_short = split.k < split.k_parts * 8 * UNIT;
    split.k_unit = min(plan.sizes.kc, are_short ? FINE_UNIT : UNIT);
    plan.sizes.kc =
        even_step(round_up(ceil_div(split.k, split.k_parts), UNIT), plan.sizes.kc, UNIT);
    plan.part_bytes = round_up(bytes, 2 * CACHE_LINE);  // Two threads never write the same line.
}

// Cut the work into a task for each thread, if it has that many tiles. Return the longest task's
// time, in multiply-adds for each step of k.
static double share(Split &split, ptrdiff_t threads, ptrdiff_t coarse_width = 0) {
    // Fetching and packing a row of a costs about as much as computing this many columns with it,
    // and likewise for a column of b, which costs more since it is usually packed.
    constexpr double ROW_COST = 8, COLUMN_COST = 16;
    // Threads that write the same row of the result take cache lines from each other, since each
    // one's prefetcher runs on into the other's part. That counts if k is short.
    constexpr ptrdiff_t SHARED_ROW_COST = 2500;  // in multiply-adds
    // A coarse path packs a at three times the cost, and again for every `coarse_width` columns.
    auto row_cost = [&](ptrdiff_t cols) {
        if (coarse_width) return 3 * ROW_COST * ceil_div(cols, coarse_width);
        return ROW_COST + (cols < split.n ? SHARED_ROW_COST / split.k : 0);
    };
    // Whole items are best, since nothing is packed twice. But a few may not share out evenly.
    split.batch_parts = split.count >= 4 * threads ? threads : std::gcd(split.count, threads);
    const ptrdiff_t parts = threads / split.batch_parts;
    ptrdiff_t row_tiles = ceil_div(split.m, split.row_unit);
    ptrdiff_t col_tiles = ceil_div(split.n, split.col_unit);
    // Only a triangle's columns are cut. The last task is the tallest, so it is half as wide.
    if (split.triangle) row_tiles = 1, col_tiles = max<ptrdiff_t>(col_tiles / 2, 1);
    double best = INFINITY;
    for (ptrdiff_t down = 1; down <= min(parts, row_tiles); down++) {
        const ptrdiff_t across = min(parts / down, col_tiles);
        const double rows = min(ceil_div(row_tiles, down) * split.row_unit, split.m);
        const double cols = min(ceil_div(col_tiles, across) * split.col_unit, split.n);
        const double time = rows * cols + row_cost(cols) * rows + COLUMN_COST * cols;
        if (time < best) best = time, split.row_parts = down, split.col_parts = across;
    }
    if (split.row_parts * split.col_parts == 1) split.batch_parts = min(split.count, threads);
    return best * ceil_div(split.count, split.batch_parts);
}

// Cores seldom run at one speed, so make more tasks than threads: a fast one then takes more.
static void refine(Plan &plan) {
    constexpr double WORK_PER_TASK = 1 << 23, MOST_TASKS_A_THREAD = 8;
    // Each task packs its own copies, which these many columns and rows repay.
    constexpr ptrdiff_t COLUMNS_FOR_A = 512, ROWS_FOR_B = 256, LEAST_ROWS = 48;
    Split &split = plan.tasks;
    const ptrdiff_t factor = min(plan.work / plan.threads / WORK_PER_TASK, MOST_TASKS_A_THREAD);
    if (factor < 2 || split.k_parts > 1) return;  // The parts of k are many tasks already.
    const ptrdiff_t least_cols = max(plan.sizes.nc, plan.a.copy ? COLUMNS_FOR_A : 0);
    const ptrdiff_t least_rows = plan.b.copy ? ROWS_FOR_B : LEAST_ROWS;
    // Multiples of the old count share out evenly when the threads do run at one speed.
    auto multiply = [&](ptrdiff_t &parts, ptrdiff_t most) {
        parts *= std::clamp<ptrdiff_t>(most / parts, 1, factor);
    };
    if (split.row_parts > 1) multiply(split.row_parts, split.m / least_rows);
    else if (split.col_parts > 1) multiply(split.col_parts, split.n / least_cols >> split.triangle);
    else split.batch_parts = min(split.batch_parts * factor, split.count);
}

// With fast and slow cores, a call ends about one task late: when a slow core finishes its last.
// That makes small tasks worth some extra packing, so weigh the two.
static void refine_for_slow_cores(Plan &plan) {
    constexpr ptrdiff_t MOST_TASKS_A_THREAD = 8;
    // A task reads a short run of each row of b, which takes a while to reach full speed.
    const double start = is_column_major(&plan.product.matrix[ROLE_B]) ? 0 : 1024;
    const double useful = plan.work / plan.threads / plan.cpu->work_per_thread;
    double best = INFINITY;
    for (ptrdiff_t each = 1; each <= min<double>(useful, MOST_TASKS_A_THREAD); each *= 2) {
        Split split = plan.tasks;
        const double task = share(split, ceil_div(plan.threads * each, split.k_parts)) + start;
        const double time = (1.0 * task_count(&split) / plan.threads + 1) * task;
        if (time < best && task_count(&split) >= plan.threads) best = time, plan.tasks = split;
    }
}

// Choose the number of threads, and cut the work into tasks.
void share_work(Plan *plan, Cuts cuts) {
    const Product &product = plan->product;
    Split &split = plan->tasks;
    split = {plan->batch.count, product.m, product.n, product.k, cuts.row_unit, cuts.col_unit,
             plan->sizes.kc, 1, 1, 1, 1, takes_triangle(plan)};
    plan->work = work_of(*plan), plan->threads = 1;
    cut_k(*plan, cuts.shortest_part);

    if (plan->work < 2 * plan->cpu->work_per_thread) return;
    const double useful = min<double>(plan->work / plan->cpu->work_per_thread, MAX_THREADS);
    const ptrdiff_t threads = min<ptrdiff_t>(allowed_threads(plan->max_threads), useful);
    if (threads <= 1) return;
    share(split, max<ptrdiff_t>(threads / split.k_parts, 1), cuts.coarse * plan->widest_task);
    plan->threads = min(threads, task_count(&split));
    if (plan->threads == 1) return;
    // A b that the batch shares would be packed again by each further task.
    if (!(plan->b.copy && shares_b(&plan->batch))) {
        if (plan->cpu->uneven) refine_for_slow_cores(*plan);
        else if (!cuts.coarse) refine(*plan);
    }
    if (!plan->widest_task)
        plan->sizes.nc = even_step(widest(&split), plan->sizes.nc, plan->family->nr);
}

// Where `part` starts, if `size` is cut into `parts` that differ by a unit at most.
static ptrdiff_t cut(ptrdiff_t size, ptrdiff_t unit, ptrdiff_t parts, ptrdiff_t part) {
    const ptrdiff_t units = ceil_div(size, unit);
    return min((units / parts * part + min(part, units % parts)) * unit, size);
}

static ptrdiff_t cut_columns(const Split &split, ptrdiff_t part) {
    if (!split.triangle) return cut(split.n, split.col_unit, split.col_parts, part);
    // The area of a triangle grows with the square of its width.
    const double units = ceil_div(split.n, split.col_unit) * sqrt(1.0 * part / split.col_parts);
    return min(ptrdiff_t(units + 0.5) * split.col_unit, split.n);
}

Task task_at(const Split *split, ptrdiff_t index) {
    const Split &s = *split;
    if (task_count(split) == 1) return {0, s.count, 0, {0, s.m, 0, s.n, 0, s.k}};
    auto digit = [&](ptrdiff_t base) { return std::exchange(index, index / base) % base; };
    const ptrdiff_t col = digit(s.col_parts), row = digit(s.row_parts), part = digit(s.k_parts);
    Region region = {
        cut(s.m, s.row_unit, s.row_parts, row), cut(s.m, s.row_unit, s.row_parts, row + 1),
        cut_columns(s, col),                    cut_columns(s, col + 1),
        cut(s.k, s.k_unit, s.k_parts, part),    cut(s.k, s.k_unit, s.k_parts, part + 1),
    };
    if (s.triangle) region.bottom = region.right;
    return {cut(s.count, 1, s.batch_parts, index), cut(s.count, 1, s.batch_parts, index + 1), part,
            region};
}

// The most columns that any task has.
ptrdiff_t widest(const Split *split) {
    if (split->col_parts == 1) return split->n;
    // Rounding may make a later task of a triangle one unit wider than its first.
    return min(cut_columns(*split, 1) + split->triangle * split->col_unit, split->n);
}
