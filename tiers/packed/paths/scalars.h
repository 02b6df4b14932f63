// One product of a few numbers has nothing to put in the other lanes, so this is the plain loops.
#pragma once
#include "shared/items.h"

namespace {

constexpr ptrdiff_t SCALAR_TERMS = 64;  // the most m * n * k

template <class T>
void scalars(const Product *product, const Axis *, const Plan *plan) {
    const ptrdiff_t m = product->m, n = product->n, k = product->k;
    const Matrix *x = product->matrix;
    T a[SCALAR_TERMS], b[SCALAR_TERMS], sums[SCALAR_TERMS];
    read_matrix<T>(x[ROLE_A], x[ROLE_A].data, m, k, (char *)a, k * sizeof(T));
    read_matrix<T>(x[ROLE_B], x[ROLE_B].data, k, n, (char *)b, n * sizeof(T));
    for (ptrdiff_t i = 0; i < m; i++)
        for (ptrdiff_t j = 0; j < n; j++) {
            T sum = {};
            for (ptrdiff_t p = 0; p < k; p++) sum = add_product(sum, a[i * k + p], b[p * n + j]);
            sums[i * n + j] = sum;
        }
    const Matrix &out = x[ROLE_OUT];
    const bool is_one_run = m == 1 || n == 1 || out.row_stride == n * out.col_stride;
    if (is_one_run && !has_epilogue(product)) {
        Matrix run = out;
        if (n == 1) run.col_stride = out.row_stride;
        return write_run(sums, m * n, run, out.data);
    }
    plan->finish(product, 0, 0, m, n, (char *)sums, n * sizeof(T));
}


struct Scalars : ManyItems {
    static constexpr Why NAME = "scalars";
    static constexpr Why WHY =
        "it has so few terms that plain loops are done before a kernel starts";

    Why cannot() const {
        return batch.rank || 1.0 * m * n * k > SCALAR_TERMS ? "it has more than a few terms"
                                                            : nullptr;
    }

    template <class F>
    void offer(Plan &plan) const {
        USE_ITEMS_KERNEL(scalars<typename F::Element>);
        plan.finish = plan.isa->finish[plan.sums][plan.sums], plan.threads = 1;
    }
};

}  // namespace
