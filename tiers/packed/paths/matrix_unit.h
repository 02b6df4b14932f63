// bfloat16s or bytes on a matrix unit: see formats/units.h.
#pragma once
#include "../formats/signed_bytes.h"
#include "shared/unit_strips.h"

namespace {

struct MatrixUnit : UnitStrips {
    static constexpr Why NAME = "matrix unit";
    static constexpr Why WHY = "one instruction multiplies two small matrices of this dtype";
    static constexpr int FORMATS = UNIT_STEPS;

    Why loses() const { return loses_with(1); }

    template <class F>
    void offer(Plan &plan) const {
        using U = typename F::Unit;
        using Sum = typename F::Sum;
        using Layout = Steps<U, std::conditional_t<KIND<Sum> == REAL, uint16_t, uint8_t>>;
        keep_bits(plan, ROLE_A), keep_bits(plan, ROLE_B);
        USE_KERNEL(unit_strips<U, Sum, 1, 1, false>);
        plan.a.pack = Layout::pack_a, plan.b.pack = Layout::pack_b;
        if constexpr (KIND<Sum> == INTEGER)
            if (needs_shift(ROLE_A, ROLE_A_ZERO) || needs_shift(ROLE_B, ROLE_B_ZERO)) {
                USE_KERNEL(unit_strips<U, Sum, 1, 1, true>);
                plan.a.pack = pack_shifted<U, false>, plan.b.pack = pack_shifted<U, true>;
            }
        complete(plan, size);
    }

    bool needs_shift(int role, int zero_point) const {
        return product.matrix[role].dtype == DT_UINT8 || product.matrix[zero_point].data;
    }
};

}  // namespace
