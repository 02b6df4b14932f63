// The micro-kernel on bfloat16s that are not widened: see formats/bfloat_pairs.h.
#pragma once
#include "interleave.h"
#include "shared/tiles.h"

namespace {

struct BFloat16Pairs : Tiles {
    static constexpr Why NAME = "bfloat16 pairs";
    static constexpr Why WHY = "one instruction multiplies two bfloat16s in each lane";
    static constexpr int FORMATS = BFLOAT_PAIRS, REFUSES = FIXED_ORDER;

    Why loses() const {
        constexpr ptrdiff_t LEAST_SIZE = 8;
        if (!cpu.bfloat16_pairs) return "widening is quicker on this CPU";
        // The range of a prepacked b is known, and the columns of a transposed one pack quickly.
        const ptrdiff_t least_m = product.sliver_width ? 2 : is_column_major(&b) ? 4 : LEAST_SIZE;
        const bool is_thin = m < least_m || min(n, k) < LEAST_SIZE;
        return is_thin ? "it is too thin to repay packing" : nullptr;
    }

    Why mistreats() const { return out_of_range(&call); }

    template <class F>
    void offer(Plan &plan) const {
        keep_bits(plan, ROLE_A), keep_bits(plan, ROLE_B);
        const Interleave few{{call}};
        if (!takes_triangle(&plan) && !few.cannot() && !few.loses()) return few.offer<F>(plan);
        plan.sizes = usual_sizes(), plan.b = {family.pack_slivers, COPY};
        use_tiles<F>(plan);
        complete(plan, usual_cuts(plan));
    }
};

}  // namespace
