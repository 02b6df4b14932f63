// float32 on a matrix unit for bfloat16. A float32 is exactly the sum of three bfloat16 parts, each
// the rounded remainder of those before it. So a product is nine products of parts, and the three
// smallest, which add up to about 2^-23 of a term at most, are left out. AMX sums 32 terms before
// it adds them to the total, so from k = 64 on the error is smaller than the micro-kernel's.
//
// A bfloat16 or a byte is one part, and then there are three products, and none is left out.
#pragma once
#include "shared/unit_strips.h"

namespace {

struct ThreeParts : UnitStrips {
    static constexpr Why NAME = "three parts";
    static constexpr Why WHY = "a float32 is three bfloat16s, which the matrix unit multiplies";
    static constexpr int FORMATS = THREE_PARTS;

    static bool is_one_part(const Matrix &x) {
        return x.dtype == DT_BFLOAT16 || itemsize(x.dtype) == 1;
    }
    bool splits_b() const { return !is_one_part(b) || product.block_format.bits; }
    bool splits_a() const { return !is_one_part(a) || !splits_b(); }

    // A sum and its mirror image add their parts in different orders.
    Why cannot() const {
        const bool is_unequal = call.symmetric && !takes_triangle(&call);
        return is_unequal ? "the result would not be exactly symmetric" : nullptr;
    }

    // The time to pack an element, and to find its range if that is not known.
    static double preparing(const Matrix &x, bool splits) {
        const bool is_known = x.exponents.most || (kind(x.dtype) == INTEGER && !splits);
        return (splits ? 20 : 8) + (is_known ? 0 : 8);
    }

    // Estimate its time, in the vector kernel's multiply-adds.
    Why loses() const {
        constexpr double PRODUCT = 1.0 / 15;  // of two parts
        constexpr double MARGIN = 0.9;        // The unit suffers more from a busy neighbour.
        constexpr ptrdiff_t LEAST_DEPTH = 64;
        const double tiles = 1.0 * round_up(m, 32) * round_up(n, 32) * round_up(k, 32);
        const int products = splits_a() && splits_b() ? 6 : 3;
        const double lines = m * preparing(a, splits_a()) + n * preparing(b, splits_b());
        const double time = PRODUCT * products * tiles + k * lines;
        return loses_unless(k >= LEAST_DEPTH && time < MARGIN * m * n * k);
    }

    template <class F>
    void offer(Plan &plan) const {
        using U = typename F::Unit;
        using Three = Steps<U, float, 3>;
        using Bits = Steps<U, uint16_t>;
        using Widened = Steps<U, float, 1>;
        plan.a.pack = Three::pack_a, plan.b.pack = Three::pack_b;
        if (!splits_a()) {
            USE_KERNEL(unit_strips<U, float, 1, 3, false>);
            plan.a.pack = a.dtype == DT_BFLOAT16 ? Bits::pack_a : Widened::pack_a;
        } else if (!splits_b()) {
            USE_KERNEL(unit_strips<U, float, 3, 1, false>);
            plan.b.pack = b.dtype == DT_BFLOAT16 ? Bits::pack_b : Widened::pack_b;
        } else {
            USE_KERNEL(unit_strips<U, float, 3, 3, false>);
        }
        const ptrdiff_t a_bytes = splits_a() ? 6 : 2, b_bytes = splits_b() ? 6 : 2;
        if (plan.a.pack == Bits::pack_a) keep_bits(plan, ROLE_A);
        if (plan.b.pack == Bits::pack_b) keep_bits(plan, ROLE_B);
        complete(plan, a_bytes, b_bytes);
    }
};

}  // namespace
