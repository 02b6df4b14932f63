// What the paths for a batch of small matrices share. They take any dtype and strides, convert and
// finish many items together, and run in place of the five loops.
#pragma once
#include "../../formats/convert.h"
#include "../../plan/request.h"

namespace {

struct ManyItems : Request {
    static constexpr int FORMATS = USUAL_FORMATS;
    static constexpr int REFUSES = FIXED_ORDER | PREPACKED | ZERO_POINTS | TRIANGLE;
    static constexpr ptrdiff_t ENOUGH_ITEMS = 16;  // to fill a vector

    bool in_rows(const Matrix &x) const {
        return is_native(x) && (x.col_stride == 0 || x.col_stride == size);
    }

    // Whether a, b and out are the kernel's floats, in rows or columns, with no epilogue.
    bool lies_ready() const {
        for (const Matrix *x : {&a, &b, &out}) {
            const bool is_one_number = !x->row_stride && !x->col_stride;
            if (!is_native(*x) ||
                !(x->row_stride == size || x->col_stride == size || is_one_number))
                return false;
        }
        return !is_integer() && !has_epilogue(&product);
    }

    // A kernel takes a run along the batch's last axis, so that should be a long one.
    static void put_long_axis_last(Batch &batch) {
        Axis &last = batch.axes[batch.rank - 1];
        for (Axis *axis = batch.axes; axis < &last; axis++)
            if (last.size < ENOUGH_ITEMS && axis->size >= ENOUGH_ITEMS) std::swap(last, *axis);
    }

    // Threads share whole items.
    static void complete(Plan &plan) {
        plan.finish = plan.isa->finish[plan.sums][plan.sums], plan.sizes = {1, 1, 1, 1, 1};
        share_work(&plan, {plan.product.m, plan.product.n, 0});
    }
};

}  // namespace
