// What the three paths that run the micro-kernel share. They differ in where it finds b.
#pragma once
#include "../../plan/request.h"
#include "complex.h"
#include "fetching.h"

namespace {

// Run a tile at a time. Either its kernel `fetches` ahead, or run/tasks.cpp does between tiles.
template <class F>
void use_microkernel(Plan &plan, bool fetches) {
    plan.kernel = plan.family->tile, plan.kernel_name = "microkernel";
    plan.tile_by_tile = plan.prefetches = true;
    if constexpr (F::ID & FLOATS) {
        using T = typename F::Op::Lane;
        if (!fetches) return;
        if constexpr (F::ID == REALS) USE_KERNEL(fetching_tile<T>);
        else USE_KERNEL(as_real<T, fetching_tile<T>>);
        plan.prefetches = false;
    }
}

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

    // Choose how a is read and the kernel, given the block sizes.
    template <class F>
    void use_tiles(Plan &plan) const {
        plan.a = family.plain ? elements_of_a() : rows_of_a();
        if (repays_prefetching(plan.sizes.kc))
            use_microkernel<F>(plan, waits_for_a() || (cpu.prefetches_in_kernel && far_operands()));
        else if (takes_triangle(&plan) || !family.strips) use_microkernel<F>(plan, false);
        else use_strips<F>(plan);
    }

    // Prefetching takes a call for each tile, which is much of a short or a cheap tile's time.
    bool repays_prefetching(ptrdiff_t kc) const {
        constexpr double CHEAP = 0.5;  // the cost of quads and of bfloat16 pairs
        const bool long_tiles = kc > LONG_TILE && family.cost > CHEAP;
        return n > family.nr && ((long_tiles && m > FEW && b_bytes() > cpu.l1) || waits_for_a());
    }

    bool far_operands() const { return 1.0 * (m + n) * k * size > cpu.l2; }

    // With few columns, the tiles would mostly wait for a tall a.
    bool waits_for_a() const {
        return kind(family.sums) == REAL && n <= 8 * family.nr && a_is_far();
    }

    template <class F>
    void use_strips(Plan &plan) const {
        constexpr ptrdiff_t SUMS_IN_L1 = 4096, WIDEST_STRIPS = 256;
        BlockSizes &sizes = plan.sizes;
        plan.kernel = family.strips, plan.kernel_name = "strips", sizes.nr = sizes.nc;
        // If there is an epilogue, a call takes only so many rows that their sums are still in L1.
        const bool is_final = !has_epilogue(&product) && is_native(out) && out.col_stride == size;
        const ptrdiff_t sums = is_final && k <= SHALLOW ? 16 * SUMS_IN_L1 : SUMS_IN_L1;
        // Shallow tiles need several strips in a call, to cut them into SHALLOW_ROWS.
        if (m > family.mr && (sizes.nc <= WIDEST_STRIPS || m <= 2 * family.mr || k <= SHALLOW))
            sizes.mr = min(m, round_down(sums / sizes.nc, 4 * family.mr));
        if constexpr (F::ID == REALS) {
            using T = typename F::Element;
            const bool long_sums = far_operands() && k > sizes.kc && k >= 8 * m && n <= family.nr;
            const bool far_result = 1.0 * m * n * size > cpu.l2 && m > FEW && n > 4 * family.nr;
            if (waits_for_a()) USE_KERNEL(fetching_strips<T, true>);
            else if (cpu.prefetches_in_kernel && long_sums) USE_KERNEL(fetching_strips<T, false>);
            else if (cpu.prefetches_in_kernel && far_result) USE_KERNEL(fetching_sums<T>);
        }
    }
};

}  // namespace
