// bfloat16s or bytes on a matrix unit: see formats/units.h.
#pragma once
#include "../formats/signed_bytes.h"
#include "shared/unit_strips.h"

namespace {

struct MatrixUnit : UnitStrips {
    static constexpr Why NAME = "matrix unit";
    static constexpr Why WHY = "one instruction multiplies two small matrices of this dtype";
    static constexpr int FORMATS = UNIT_STEPS;

    // A tile that is two thirds empty still beats the vector units.
    Why loses() const {
        constexpr ptrdiff_t LEAST_SUMS = 512, LEAST_DEPTH = 16, LEAST_WORK = 1 << 17;
        // The vector kernels are slow on columns of bytes, which the unit packs quickly.
        const ptrdiff_t least_side = is_integer() && is_column_major(&b) ? 4 : 10;
        return loses_unless(min(m, n) >= least_side && m * n >= LEAST_SUMS && k >= LEAST_DEPTH &&
                            1.0 * m * n * k >= LEAST_WORK);
    }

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
        complete(plan, size, size);
    }

    bool needs_shift(int role, int zero_point) const {
        return product.matrix[role].dtype == DT_UINT8 || product.matrix[zero_point].data;
    }
};

}  // namespace
