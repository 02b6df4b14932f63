// Short integers, two steps of k at a time. A 32-bit lane holds two int16s, and one instruction
// multiplies both and adds them to the lane's sum. That is exact modulo 2^32: nothing saturates.
// The instruction set has defined add_pair_products.
#pragma once
#include "family.h"

namespace {

// Short integers as 16 bits each. An instruction set may have a quicker overload.
template <class Row>
INLINE Vector<uint16_t> to_shorts(Row x) {
    return __builtin_convertvector(x, Vector<uint16_t>);
}

struct Pairs : Plain<uint32_t> {
    static constexpr int ID = PAIRS, PARTS = 1;
    using Op = Pairs;
    using Element = uint16_t;
    static constexpr ptrdiff_t GROUP = 2, BYTES = 4, WIDTH = NR<Plain<uint32_t>>;

    static INLINE Words step(Words a, Words b, Words sum) { return add_pair_products(a, b, sum); }

    template <class Stored = Element>
    static INLINE void place(const char *rows, ptrdiff_t stride, char *to) {
        using Row = Vector<Stored, LANES<Element> * sizeof(Stored)>;
        constexpr auto lanes = std::make_index_sequence<LANES<Element>>{};
        UNROLLED for (int v = 0; v < TILE_VECTORS; v += 2, rows += sizeof(Row)) {
            const auto x = hold(to_shorts(load<Row>(rows)));
            const auto y = hold(to_shorts(load<Row>(rows + stride)));
            store(to + v * VECTOR_BYTES, zip<0>(x, y, lanes));
            store(to + (v + 1) * VECTOR_BYTES, zip<1>(x, y, lanes));
        }
    }
};

inline Family pair_family(double cost) {
    Family family = family_of<Pairs>("pairs", DT_UINT32, cost);
    family.tile = in_groups<Pairs, microkernel<Pairs>>;
    family.strips = in_groups<Pairs, strips<Pairs>>;
    family.takes = 1 << DT_BOOL | 1 << DT_INT8 | 1 << DT_UINT8 | 1 << DT_INT16;
    family.low_bytes = 2;  // The low 16 bits of a product depend only on those of its factors.
    return family;
}

}  // namespace
