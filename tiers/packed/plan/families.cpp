// Choosing the cheapest family of kernels that suits a call's dtypes, or its values.
#include <Python.h>

#include <algorithm>

#include "plan.h"

const Family *cheapest(const Isa *isa, int sums, int a, int b, int result, ptrdiff_t n) {
    const Family *best = &isa->usual[sums];
    const unsigned operands = 1 << a | 1 << b;
    for (const Family *x = isa->cheaper; x < isa->cheaper + isa->cheaper_count; x++) {
        const bool takes = (operands & ~x->takes) == 0 || itemsize(result) <= x->low_bytes;
        if (x->sums == sums && takes && n >= x->least_cols && x->cost < best->cost) best = x;
    }
    return best;
}

// Wide integers often hold small numbers, as an adjacency matrix or a table of counts does.
// Multiplying 64-bit integers is several times slower than multiplying int16s or float64s. One pass
// over the operands shows whether either of those would give the same result, to the last bit.
// Return that family, or null.
const Family *for_small_integers(Plan *plan) {
    constexpr ptrdiff_t LEAST_SIZE = 32;       // of m, n and k, for the pass to cost little
    constexpr double MOST_ELEMENTS = 1 << 28;  // in the pass, which Ctrl-C cannot interrupt
    constexpr int INT16_BITS = 15, INT32_BITS = 31, FLOAT64_BITS = 53;  // apart from the sign
    Product &product = plan->product;
    const ptrdiff_t m = product.m, n = product.n, k = product.k;
    const Family &family = *plan->family;
    if (kind(family.sums) != INTEGER || family.a_bytes < 4 || product.sliver_width) return nullptr;
    if (std::min({m, n, k}) < LEAST_SIZE || 1.0 * plan->batch.count * k * (m + n) > MOST_ELEMENTS)
        return nullptr;
    if (product.alpha.integer == 0) return nullptr;  // Nothing may read the operands.

    const bool is_wide = family.sums == DT_UINT64;
    const int enough = is_wide ? FLOAT64_BITS : INT16_BITS;
    int a_bits = 0, b_bits = 0;
    Product item = product;
    PyThreadState *gil = PyEval_SaveThread();
    for (ptrdiff_t index = 0; index < plan->batch.count; index++) {
        select_item(&product, &plan->batch, index, &item);
        a_bits = std::max(a_bits, plan->isa->count_bits(&item.matrix[ROLE_A], m, k, enough));
        b_bits = std::max(b_bits, plan->isa->count_bits(&item.matrix[ROLE_B], k, n, enough));
    }
    PyEval_RestoreThread(gil);

    auto sums_fit = [=](int bits) { return ldexp(k, a_bits + b_bits) < ldexp(1, bits); };
    // A 32-bit result wraps, so there the sums may be of any size.
    if (std::max(a_bits, b_bits) <= INT16_BITS && (!is_wide || sums_fit(INT32_BITS)))
        return cheapest(plan->isa, DT_UINT32, DT_INT16, DT_INT16, DT_UINT32, n);
    if (!is_wide || !sums_fit(FLOAT64_BITS)) return nullptr;
    // The pass took a uint64 near 2^64 for a small negative number, which is equal modulo 2^64.
    for (int role : {ROLE_A, ROLE_B})
        if (product.matrix[role].dtype == DT_UINT64) product.matrix[role].dtype = DT_INT64;
    return &plan->isa->usual[DT_FLOAT64];
}

// Return the family of a matrix or dot-product unit that takes the call's dtypes, or null.
const Family *unit_for(const Plan *plan) {
    const Matrix *x = plan->product.matrix;
    const unsigned operands = 1 << x[ROLE_A].dtype | 1 << x[ROLE_B].dtype;
    for (const Family *unit : {&plan->isa->bfloat16, &plan->isa->three_parts, &plan->isa->bytes})
        if (unit->name && unit->sums == plan->sums && (operands & ~unit->takes) == 0) return unit;
    return nullptr;
}

// Forget a zero point of b that is 0 throughout, so that kernels need not subtract it.
void drop_zero_point(Plan *plan) {
    Matrix &zero = plan->product.matrix[ROLE_B_ZERO];
    for (int axis = 0; axis < plan->batch.rank; axis++)
        if (plan->batch.axes[axis].stride[ROLE_B_ZERO]) return;
    int32_t any_bits = 0;
    for (ptrdiff_t j = 0; j < (zero.col_stride ? plan->product.n : 1); j++)
        any_bits |= *(int32_t *)address(&zero, 0, j);
    if (!any_bits) zero.data = nullptr;
}
