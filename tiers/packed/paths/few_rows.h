// A few rows by a b that is read where it lies, from start to end. A few of its rows are read side
// by side, and added to all the sums.
#pragma once
#include "../plan/request.h"
#include "shared/complex.h"

namespace {

struct FewRows : Request {
    static constexpr Why NAME = "few rows";
    static constexpr Why WHY = "b is used too little to pack, so its rows are read in order";
    static constexpr int FORMATS = USUAL_FORMATS, REFUSES = FIXED_ORDER | PREPACKED;

    // Only a complex b is worth converting to plain rows, since packing would double it.
    Why cannot() const {
        return b_in_rows() || is_complex() ? nullptr : "b is not in rows of the kernel's dtype";
    }

    Why loses() const {
        if (is_complex()) return loses_on_complex();
        if (m > FEW) return "so many rows repay packing b";
        if (collides(b) && m > FEW / 2) return "the rows of b would evict each other";
        return k == 1 || b_is_compact() ? "b is small" : nullptr;
    }

    // Packing doubles a complex b. More rows can do without that, if their tiles are large or b
    // waits in L2.
    Why loses_on_complex() const {
        constexpr ptrdiff_t MOST_FROM_L2 = 32, FEW_RESULTS = 32, SMALL_ITEM = 16;
        constexpr ptrdiff_t MOST_FROM_AFAR = REGISTERS == 32 ? FEW : FEW / 2;
        if (REGISTERS == 32 && b_in_rows() && n >= family.nr && m <= SHORT) return nullptr;
        const bool is_near = b_in_rows() && b_bytes() <= cpu.l2 && !collides(b);
        if (m > (is_near ? MOST_FROM_L2 : MOST_FROM_AFAR)) return "so many rows repay packing b";
        const bool is_small = m * n <= FEW_RESULTS || (batch.rank && m <= SMALL_ITEM && is_near);
        return is_small || m <= max(k, 3) ? nullptr : "short complex sums are slow to finish";
    }

    // How many rows of b to read side by side.
    ptrdiff_t depth() const {
        constexpr ptrdiff_t FEWER = 16, USUAL = 32, DEEP = 128;
        constexpr ptrdiff_t LONG_ROW = 512, IN_L1_SETS = 6;  // bytes, and rows that share a set
        const ptrdiff_t stride = llabs(b.row_stride);
        // The sums of several rows are slow to read and write, which repays a few evictions.
        if (cpu.colliding_rows && collides(b)) return cpu.colliding_rows + (m > 2 ? 2 : 0);
        if (cpu.far_rows && b_bytes() > cpu.l3 / 8) return cpu.far_rows;
        if (is_complex()) return collides(b) ? FEWER : stride > LONG_ROW ? USUAL : DEEP;
        if (n * size <= 2 * LONG_ROW && !collides(b)) return DEEP;
        if (stride <= LONG_ROW || 1.0 * k * stride <= cpu.l2) return USUAL;
        // b is not in L2. Read no more rows than the prefetcher can follow and L1 can hold.
        return !collides(b) ? FEWER : m <= 2 ? FEWER / 2 : IN_L1_SETS;
    }

    template <class F>
    void offer(Plan &plan) const {
        USE_KERNEL(strips_in_place<typename F::Op::Lane, F::PARTS>);
        plan.a = elements_of_a(), plan.b = {in_place, NO_COPY};
        // The sums are read and written every few steps, so they must stay in a cache.
        ptrdiff_t kc = depth(), nc = round_down(cpu.l2 / 4 / (m * size), family.nr);
        if (!b_in_rows()) {  // It is converted to plain rows, a piece that fits in L1 at a time.
            const bool long_rows = n > 32 && !(k <= 16 && is_column_major(&b));
            plan.b = {family.pack_rows, COPY_IN_ROWS}, kc = long_rows ? 8 : 32, nc = 8 * family.nr;
        }
        plan.sums_apart = m > 2 && k > kc && collides(out);  // Its rows would evict each other.
        nc = even_step(n, nc, family.nr);
        plan.sizes = {m, nc, m, min(k, kc), nc};
        complete(plan, usual_cuts(plan));
    }
};

}  // namespace
