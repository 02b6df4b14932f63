// A batch of small integer matrices by vectors. Each number is used only once or twice, so widening
// it for a vector would take as long as multiplying it. Plain loops read it where it lies.
#pragma once
#include "shared/items.h"

namespace {

// The Cols results of a row that begin at c. All three matrices hold Ts, whose sums wrap.
template <class T, int Cols>
INLINE void integer_sums(Matrix a, Matrix b, Matrix c, ptrdiff_t k) {
    uint64_t sums[Cols] = {};
    NOT_UNROLLED for (; k > 0; k--, a.data += a.col_stride, b.data += b.row_stride)
        UNROLLED for (int j = 0; j < Cols; j++) {
            sums[j] += uint64_t{load<T>(a.data)} * load<T>(b.data + j * b.col_stride);
            __asm__("" : "+r"(sums[j]));  // Or the compiler would gather them into vectors.
        }
    UNROLLED for (int j = 0; j < Cols; j++) store<T>(c.data + j * c.col_stride, sums[j]);
}

template <class T>
void integer_loops(const Product *first, const Axis *axis, const Plan *) {
    const ptrdiff_t m = first->m, n = first->n, k = first->k;
    const Matrix *x = first->matrix;
    for (ptrdiff_t item = 0; item < axis->size; item++)
        for (ptrdiff_t i = 0; i < m; i++) {
            Matrix a = x[ROLE_A], b = x[ROLE_B], c = x[ROLE_OUT];
            a.data += item * axis->stride[ROLE_A] + i * a.row_stride;
            b.data += item * axis->stride[ROLE_B];
            c.data += item * axis->stride[ROLE_OUT] + i * c.row_stride;
            auto advance = [&](int cols) {
                b.data += cols * b.col_stride, c.data += cols * c.col_stride;
            };
            for (ptrdiff_t left = n; left >= 4; left -= 4, advance(4))
                integer_sums<T, 4>(a, b, c, k);
            if (n & 2) integer_sums<T, 2>(a, b, c, k), advance(2);
            if (n & 1) integer_sums<T, 1>(a, b, c, k);
        }
}

struct IntegerLoops : ManyItems {
    static constexpr Why NAME = "integer loops";
    static constexpr Why WHY = "each integer is used so little that plain loops beat converting it";
    static constexpr int FORMATS = INTEGERS;

    Why cannot() const {
        constexpr double MOST_TERMS = 1 << 16;  // in an item, which Ctrl-C cannot interrupt
        if (batch.rank == 0 || 1.0 * m * n * k > MOST_TERMS) return "it is no batch of small items";
        for (const Matrix *x : {&a, &b, &out})
            if (itemsize(x->dtype) != itemsize(out.dtype) || x->swapped || x->dtype == DT_BOOL)
                return "the dtypes differ";
        return has_epilogue(&product) ? "it has no epilogue" : nullptr;
    }

    Why loses() const {
        constexpr ptrdiff_t MOST_TERMS = 1024;
        const bool is_wide = size == 8;  // Vectors multiply 64 bits slowly.
        if (m * n == 1 || min(m, n) > (is_wide ? 2 : 1) || m * n * k > MOST_TERMS)
            return "vectors repay converting";
        const bool are_runs = max(llabs(a.col_stride), llabs(b.col_stride)) <= itemsize(a.dtype);
        const bool fills_lanes = n > 2 || k >= DOT_DEPTH;
        return are_runs && fills_lanes && !is_wide ? "whole rows are quick to convert" : nullptr;
    }

    template <class F>
    void offer(Plan &plan) const {
        if (m > n) transpose_product(&plan.product, &plan.batch);
        put_long_axis_last(plan.batch);
        with_type(out.dtype, [&](auto x) {
            if constexpr (std::is_integral_v<decltype(x)>)
                USE_ITEMS_KERNEL(integer_loops<BitsLike<decltype(x)>>);
        });
        complete(plan);
    }
};

}  // namespace
