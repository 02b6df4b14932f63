// The lesson: pack b, and run the micro-kernel. This path takes any call that reaches it.
#pragma once
#include "shared/tiles.h"

namespace {

struct PackedTiles : Tiles {
    static constexpr Why NAME = "packed";
    static constexpr Why WHY =
        "b is used often enough to repay packing, or cannot be read as it lies";

    template <class F>
    void offer(Plan &plan) const {
        constexpr ptrdiff_t SHALLOWER = 12, BLOCKS_TO_REPAY_A = 12;
        plan.sizes = usual_sizes(), plan.b = {family.pack_slivers, COPY};
        if (m <= SHORT && n > plan.sizes.nc && !call.fixed_order && !is_column_major(&b)) {
            // Packing is much of the time, and is quickest on the long rows of a shallow block.
            const ptrdiff_t kc = even_step(k, round_down(depth_for_l1(&family) / SHALLOWER, 4), 4);
            plan.sizes = sizes_for(&family, m, n, kc);
            plan.sizes.nc = round_down(plan.sizes.nc * 2 / 3, family.nr);
        } else if (b_is_ready() && !product.sliver_width) {
            plan.b.pack = pack_slivers;
        }
        use_tiles<F>(plan);
        share_work(&plan, usual_cuts(plan));
        // A panel of a that meets many blocks of b repays packing, even if it lies ready.
        if (!plan.a.copy && widest(&plan.tasks) > BLOCKS_TO_REPAY_A * plan.sizes.nc)
            plan.a = {a.col_stride == size ? pack_rows : family.pack_rows, COPY};
        size_buffers(&plan);
    }
};

}  // namespace
