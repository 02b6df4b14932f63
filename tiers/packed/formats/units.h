// The families of a matrix unit, which multiplies small matrices of bfloat16s or of signed bytes in
// one instruction. Its file in isa/ defines a Unit, which has:
//
//     ROWS, COLS    its tile
//     STEP_BYTES    what it reads of each row of a, and of each column of b, in one step along k
//     GROUP_BYTES   how many of those bytes of a column lie together
//     ABREAST       how many columns have such groups side by side
//     begin, end    prepare the thread for it, and undo that
//     multiply      computes a tile's sums. It calls a function once for each step, so that
//                   vector work can overlap its own.
//
// steps.h packs for it, and paths/shared/unit_strips.h is the kernel around it.
#pragma once
#include "../plan/planner.h"

namespace {

template <class U, class S, int Id>
struct UnitFormat {
    static constexpr int ID = Id;
    using Unit = U;
    using Sum = S;
};

template <class F>
Family unit_family(const char *name, unsigned takes, int bytes, double cost) {
    Family family = {name, KIND<typename F::Sum> == REAL ? DT_FLOAT32 : DT_UINT32, takes};
    family.mr = F::Unit::ROWS, family.nr = F::Unit::COLS, family.lanes = LANES<float>;
    family.a_bytes = family.b_bytes = bytes, family.cost = cost;
    give_paths<F>(family);
    return family;
}

template <class U>
Family bfloat16_family(double cost) {
    return unit_family<UnitFormat<U, float, UNIT_STEPS>>("bfloat16", 1 << DT_BFLOAT16, 2, cost);
}

template <class U>
Family byte_family(double cost) {
    constexpr unsigned BYTES = 1 << DT_BOOL | 1 << DT_INT8 | 1 << DT_UINT8;
    return unit_family<UnitFormat<U, uint32_t, UNIT_STEPS>>("bytes", BYTES, 1, cost);
}

template <class U>
Family three_parts_family(double cost) {
    return unit_family<UnitFormat<U, float, THREE_PARTS>>("bfloat16 parts", ~0u, 6, cost);
}

}  // namespace
