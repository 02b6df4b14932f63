// bfloat16, two steps of k at a time, packed as pairs.h packs short integers. The instruction set
// has defined add_bfloat_products, which adds both products to a float32.
#pragma once
#include "pairs.h"

namespace {

struct BFloatPairs : Pairs {
    static constexpr int ID = BFLOAT_PAIRS;
    using Op = BFloatPairs;
    using Lane = float;

    static INLINE Floats start(const Tile &, int, int) { return Floats{}; }
    static INLINE Floats step(Floats a, Floats b, Floats sum) {
        return add_bfloat_products(a, b, sum);
    }
};

inline Family bfloat_pair_family() {
    Family family = family_of<BFloatPairs>("bfloat16 pairs", DT_FLOAT32, 0.5);
    family.tile = in_groups<BFloatPairs, microkernel<BFloatPairs>>;
    family.strips = in_groups<BFloatPairs, strips<BFloatPairs>>;
    family.takes = 1 << DT_BFLOAT16;
    return family;
}

}  // namespace
