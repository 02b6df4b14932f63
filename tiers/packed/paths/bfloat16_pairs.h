// The micro-kernel on bfloat16s that are not widened: see formats/bfloat_pairs.h.
#pragma once
#include "shared/tiles.h"

namespace {

struct BFloat16Pairs : Tiles {
    static constexpr Why NAME = "bfloat16 pairs";
    static constexpr Why WHY = "one instruction multiplies two bfloat16s in each lane";
    static constexpr int FORMATS = BFLOAT_PAIRS, REFUSES = FIXED_ORDER;

    Why loses() const {
        constexpr ptrdiff_t LEAST_SIZE = 48;  // of m, n and k. This number is a guess.
        if (!cpu.bfloat16_pairs) return "widening is quicker on this CPU";
        return min(min(m, n), k) < LEAST_SIZE ? "it is too thin to repay packing" : nullptr;
    }

    Why mistreats() const { return out_of_range(&call); }

    template <class F>
    void offer(Plan &plan) const {
        keep_bits(plan, ROLE_A), keep_bits(plan, ROLE_B);
        plan.sizes = usual_sizes(), plan.b = {family.pack_slivers, COPY};
        use_tiles<F>(plan);
        complete(plan, usual_cuts(plan));
    }
};

}  // namespace
