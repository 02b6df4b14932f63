// What the three paths that run the micro-kernel share. They differ in where it finds b.
#pragma once
#include "../../plan/request.h"
#include "fetching.h"

namespace {

struct Tiles : Request {
    static constexpr int FORMATS = USUAL_FORMATS | PAIRS | QUADS, REFUSES = 0;

    // Whether the micro-kernel could read b with no packing or conversion.
    bool b_is_ready() const { return family.plain && b_in_rows(); }

    BlockSizes usual_sizes() const {
        const bool is_fixed = call.fixed_order || k <= LONG_TILE;
        const ptrdiff_t kc =
            is_fixed ? min(k, FIXED_DEPTH) : even_step(k, depth_for_l1(&family), 16);
        return sizes_for(&family, m, n, kc);
    }

    // Choose how a is read and the kernel, given the block sizes. A short tile would spend much of
    // its time on the call, so one call runs many of them, unless they are `long_tiles`.
    template <class F>
    void use_tiles(Plan &plan, bool long_tiles) const {
        constexpr ptrdiff_t SUMS_IN_L1 = 4096, WIDEST_STRIPS = 256;
        BlockSizes &sizes = plan.sizes;
        plan.a = family.plain ? elements_of_a() : rows_of_a();
        // With few columns, the tiles would mostly wait for a.
        const bool waits = F::ID == REALS && n <= 8 * family.nr && a_is_far();
        if (waits) long_tiles = n > family.nr;
        plan.tile_by_tile = plan.prefetches = long_tiles || takes_triangle(&plan) || !family.strips;
        plan.kernel = plan.tile_by_tile ? family.tile : family.strips;
        plan.kernel_name = plan.tile_by_tile ? "microkernel" : "strips";
        if (!plan.tile_by_tile) {
            sizes.nr = sizes.nc;
            // A call takes only so many rows that their sums are still in L1 for the epilogue.
            // Shallow tiles need several strips in a call, to cut them into SHALLOW_ROWS.
            if (m > family.mr && (sizes.nc <= WIDEST_STRIPS || m <= 2 * family.mr || k <= SHALLOW))
                sizes.mr = min(m, round_down(SUMS_IN_L1 / sizes.nc, 4 * family.mr));
        }
        if constexpr (F::ID == REALS)
            if (waits || cpu.prefetches_in_kernel)
                prefer_fetching<typename F::Element>(plan, long_tiles, waits);
    }

    bool has_long_tiles(ptrdiff_t kc) const { return m > FEW && kc > LONG_TILE; }

    // Take a kernel of fetching.h, if L2 cannot hold the operands or the result.
    template <class T>
    void prefer_fetching(Plan &plan, bool long_tiles, bool waits) const {
        const bool far_operands = 1.0 * (m + n) * k * size > cpu.l2;
        const bool far_result = 1.0 * m * n * size > cpu.l2;
        const bool long_sums = k > plan.sizes.kc && k >= 8 * m;
        if (plan.tile_by_tile) {
            if (long_tiles && far_operands) USE_KERNEL(fetching_tile<T>), plan.prefetches = false;
        } else if (waits) USE_KERNEL(fetching_strips<T, true>);
        else if (far_operands && long_sums && n <= family.nr) USE_KERNEL(fetching_strips<T, false>);
        else if (far_result && m > FEW && n > 4 * family.nr) USE_KERNEL(fetching_sums<T>);
    }
};

}  // namespace
