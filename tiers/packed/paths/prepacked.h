// The micro-kernel, on a b that `prepack` has put in slivers.
#pragma once
#include "shared/tiles.h"

namespace {

struct Prepacked : Tiles {
    static constexpr Why NAME = "prepacked", WHY = "b is in slivers already";

    Why cannot() const { return product.sliver_width ? nullptr : "b is not prepacked"; }

    template <class F>
    void offer(Plan &plan) const {
        constexpr ptrdiff_t DEPTH_IN_L1 = 128;
        plan.sizes = usual_sizes(), plan.b = {family.pack_slivers, COPY};
        if (b_is_ready() && product.sliver_width == family.nr)
            plan.b = {prepacked_slivers, NO_COPY};
        else if (m <= family.mr && !call.fixed_order)  // The copy is used once, so keep it in L1.
            plan.sizes.kc = min(k, DEPTH_IN_L1), plan.sizes.nc = min(n, 2 * family.nr);
        use_tiles<F>(plan);
        complete(plan, usual_cuts(plan));
    }
};

}  // namespace
