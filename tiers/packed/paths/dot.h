// One row by one column.
#pragma once
#include "dots.h"

namespace {

// One sum would be a single chain of FMAs, each waiting for the last. Here there are four, and the
// halves of a and of b are the four streams of row_streams.h.
template <class F>
void dot(const Tile *whole) {
    using T = typename F::Op::Lane;
    using V = Vector<T>;
    constexpr ptrdiff_t UNIT = 4 * VECTOR_BYTES / sizeof(typename F::Element);
    if (whole->depth < UNIT) return dots<F, 1>(whole);
    Tile tile = copy_of(*whole);
    const ptrdiff_t half = tile.depth / UNIT * 2 * VECTOR_BYTES;
    V sums[4][F::PARTS] = {}, total[F::PARTS];
    for (ptrdiff_t at = 0; at < half; at += 2 * VECTOR_BYTES)
        UNROLLED for (int u = 0; u < 4; u++) {
            const ptrdiff_t place = at + u / 2 * half + u % 2 * VECTOR_BYTES;
            dot_step<F>(hold(load<V>(tile.a + place)), hold(load<V>(tile.b + place)), sums[u]);
        }
    UNROLLED for (int part = 0; part < F::PARTS; part++)
        total[part] = (sums[0][part] + sums[1][part]) + (sums[2][part] + sums[3][part]);
    store_dot<T>(tile.c, total, tile.accumulate);

    tile.a += 2 * half, tile.b += 2 * half, tile.depth %= UNIT, tile.accumulate = true;
    if (tile.depth) dot_tiles<F, 1, 1>(&tile);
}

// Gathering scattered numbers into vectors would take longer than multiplying them one at a time.
template <class T>
void strided_dot(const Tile *given) {
    const Tile tile = *given;
    auto add = [&](T sum, ptrdiff_t p) {
        return add_product(sum, load<T>(tile.a + p * tile.a_step),
                           load<T>(tile.b + p * tile.b_stride));
    };
    T sums[4] = {};
    ptrdiff_t p = 0;
    for (; p + 4 <= tile.depth; p += 4)
        UNROLLED for (int u = 0; u < 4; u++) sums[u] = add(sums[u], p + u);
    for (; p < tile.depth; p++) sums[0] = add(sums[0], p);
    store_sum(tile.c, (sums[0] + sums[1]) + (sums[2] + sums[3]), tile.accumulate);
}

struct Dot : Dots {
    static constexpr Why NAME = "dot", WHY = "the result is one number";

    Why cannot() const { return m == 1 && n == 1 ? nullptr : "the result is more than one number"; }

    template <class F>
    void offer(Plan &plan) const {
        USE_KERNEL(dot<F>);
        plan.a = rows_of_a(), plan.b = columns_of_b<F>();
        if constexpr (F::ID & USUAL_FORMATS)
            if ((plan.a.copy || plan.b.copy) && is_native(a) && is_native(b))
                USE_KERNEL(strided_dot<typename F::Element>), plan.a = plan.b = {in_place, NO_COPY};
        // Only a copy is read twice, and must stay in L1.
        const ptrdiff_t room = plan.a.copy || plan.b.copy ? cpu.l1 / 2 : 4 * cpu.l1;
        plan.sizes = {1, 1, 1, even_step(k, round_down(room / size, K_UNIT), K_UNIT), 1};
        complete(plan, usual_cuts(plan));
    }
};

}  // namespace
