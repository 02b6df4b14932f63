// The micro-kernel, on a b that is compact enough to read where it lies.
#pragma once
#include "shared/tiles.h"

namespace {

struct Small : Tiles {
    static constexpr Why NAME = "small",
                         WHY = "b is so compact that packing would not make it more so";
    static constexpr int FORMATS = REALS | INTEGERS, REFUSES = PREPACKED;

    Why cannot() const {
        return b_is_ready() ? nullptr : "b is not in contiguous rows of the kernel's dtype";
    }

    Why loses() const {
        // No vector of a packed b crosses a cache line, and very many rows repay that.
        constexpr ptrdiff_t VERY_MANY = 1024;
        if (m >= VERY_MANY && k > 1 && n >= family.nr) return "so many rows repay packing b";
        // b may also have so few rows, and meet so few of a, that a copy would not pay.
        const bool is_shallow =
            max(m, k) <= SHORT && !collides(b) && 1.0 * k * llabs(b.row_stride) <= cpu.l2 / 4;
        return k == 1 || b_is_compact() || is_shallow ? nullptr
                                                      : "b is large enough to repay packing";
    }

    template <class F>
    void offer(Plan &plan) const {
        plan.sizes = usual_sizes(), plan.b = {in_place, NO_COPY};
        use_tiles<F>(plan);
        complete(plan, usual_cuts(plan));
    }
};

}  // namespace
