// The range of a call's floats, which says whether instructions for bfloat16 would treat them
// rightly. Reading it can take as long as a product on many cores, so threads share that too.
#include <math.h>

#include <algorithm>

#include "plan.h"

using std::max, std::min;

namespace {

constexpr int BIAS = 127;  // of a float32's exponent

// One operand, cut into tasks. A line is a row, or a column if memory runs down those.
struct Scan {
    const Plan &plan;
    int role;
    bool in_blocks, by_columns;
    ptrdiff_t items, lines, length, lines_a_task;
    Exponents found[MAX_THREADS];  // by each thread
};

void scan_lines(void *argument, int seat, ptrdiff_t task) {
    Scan &scan = *(Scan *)argument;
    const Product &product = scan.plan.product;
    const ptrdiff_t end = min((task + 1) * scan.lines_a_task, scan.items * scan.lines);
    Product item = product;
    Exponents found = scan.found[seat];
    for (ptrdiff_t at = task * scan.lines_a_task, count; at < end; at += count) {
        const ptrdiff_t first = at % scan.lines;
        count = min(scan.lines - first, end - at);
        select_item(&product, &scan.plan.batch, at / scan.lines, &item);
        Operand x = {item.matrix[scan.role]};
        if (scan.in_blocks)
            x.sliver_stride = product.sliver_stride, x.block_format = product.block_format;
        else if (scan.by_columns) std::swap(x.matrix.row_stride, x.matrix.col_stride);
        scan.plan.isa->find_exponents(&x, first, count, scan.length, &found);
    }
    scan.found[seat] = found;
}

}  // namespace

// Return the range of a or of b, over the whole batch. Wider floats are rounded to float32 first.
Exponents exponents_of(const Plan *plan, int role) {
    constexpr ptrdiff_t ELEMENTS_A_TASK = 1 << 17, SLIVER = 16;
    const Product &product = plan->product;
    const Matrix &x = product.matrix[role];
    const bool is_b = role == ROLE_B, in_blocks = is_b && product.block_format.bits;
    if (x.exponents.most) return x.exponents;
    if (kind(x.dtype) == INTEGER && !in_blocks)
        return {BIAS, uint8_t(BIAS + 8 * itemsize(x.dtype))};

    // What is broadcast is read once.
    const ptrdiff_t rows = !x.row_stride && !in_blocks ? 1 : is_b ? product.k : product.m;
    const ptrdiff_t cols = !x.col_stride && !in_blocks ? 1 : is_b ? product.n : product.k;
    const bool by_columns = in_blocks || is_column_major(&x) || cols == 1;
    Scan scan = {*plan, role, in_blocks, by_columns, 1, rows, cols};
    if (by_columns) std::swap(scan.lines, scan.length);
    for (int axis = 0; axis < plan->batch.rank; axis++)
        if (plan->batch.axes[axis].stride[role]) scan.items = plan->batch.count;
    // A task of block-quantized weights begins with a sliver, in any item of the batch.
    scan.lines_a_task = round_up(ceil_div(ELEMENTS_A_TASK, scan.length), SLIVER);
    if (in_blocks && scan.items > 1 && scan.lines % SLIVER) scan.lines_a_task = scan.lines;

    std::fill_n(scan.found, MAX_THREADS, Exponents{255, 0});
    const ptrdiff_t tasks = ceil_div(scan.items * scan.lines, scan.lines_a_task);
    const int threads = share_pass(scan_lines, &scan, tasks, plan->max_threads);
    if (threads < 0) return {0, 255};  // Ctrl-C, which the planner's caller will raise.
    Exponents all = {255, 0};
    for (const Exponents *one = scan.found; one < scan.found + threads; one++)
        all = {min(all.least, one->least), max(all.most, one->most)};
    return all;
}

// Instructions for bfloat16 take subnormals for zero, in their operands and in their sums. And a
// float32 in parts would turn an infinity, or an overflow, into NaN. Say if either could happen.
const char *out_of_range(const Plan *plan) {
    constexpr int LEAST_NORMAL = -126, MOST = 126;  // with room to round up
    const Product &product = plan->product;
    if (product.alpha.real == 0) return "nothing may read the operands";
    // Each element is below 2^(top + 1), and is a multiple of 2^bottom. So are its parts.
    int top[ROLE_COUNT], bottom[ROLE_COUNT];
    for (int role : {ROLE_A, ROLE_B}) {
        const Exponents x = exponents_of(plan, role);
        const int fraction_bits = product.matrix[role].dtype == DT_BFLOAT16 ? 7 : 23;
        top[role] = x.most - BIAS, bottom[role] = x.least - BIAS - fraction_bits;
        if (top[role] > MOST) return "a value is not finite, or is close to the largest float32";
        if (bottom[role] < LEAST_NORMAL) return "a value is so small that it might be flushed to 0";
    }
    if (top[ROLE_A] + top[ROLE_B] + 2 + ilogb(1.0 * product.k) > MOST)
        return "a sum might overflow";
    return bottom[ROLE_A] + bottom[ROLE_B] < LEAST_NORMAL ? "a sum might be flushed to 0" : nullptr;
}
