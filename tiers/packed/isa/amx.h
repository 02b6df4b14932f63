// AMX as a Unit of formats/units.h. The file that includes this has included tiles.h or its model.
#pragma once
#include "../formats/units.h"

namespace {

// Registers 0 to 3 hold 32 x 32 sums, 4 and 5 hold a step of a, and 6 and 7 a step of b.
struct Amx {
    static constexpr ptrdiff_t ROWS = 32, COLS = 32, STEP_BYTES = 64, ABREAST = 16, GROUP_BYTES = 4;
    static constexpr ptrdiff_t REGISTER = 1024, PART = 2 * REGISTER;  // in bytes

    // The shapes of the registers belong to the thread, and other libraries set other ones.
    static void begin() { configure_tiles(); }
    static void end() { release_tiles(); }

    template <class Sum, int C, int A, int B>
    static INLINE void dot() {
        if constexpr (KIND<Sum> == REAL) dot_bfloat16<C, A, B>();
        else dot_int8<C, A, B>();
    }

    // An operand that is not New stays as it was loaded last.
    template <class Sum, bool NewA, bool NewB>
    static INLINE void add(const char *a, const char *b) {
        if (NewB) load_tile_once<6>(b);
        if (NewA) load_tile<4>(a);
        dot<Sum, 0, 4, 6>();
        if (NewA) load_tile<5>(a + REGISTER);
        dot<Sum, 2, 5, 6>();
        if (NewB) load_tile_once<7>(b + REGISTER);
        dot<Sum, 1, 4, 7>();
        dot<Sum, 3, 5, 7>();
    }

    template <int AParts, int BParts, class Sum, class Meanwhile>
    static INLINE void multiply(ptrdiff_t steps, const char *a, const char *b,
                                Sum (&sums)[ROWS][COLS], Meanwhile meanwhile) {
        zero_tile<0>(), zero_tile<1>(), zero_tile<2>(), zero_tile<3>();
        for (ptrdiff_t p = 0; p < steps; p++, a += AParts * PART, b += BParts * PART) {
            // Of nine products of parts, three are below float32's rounding. The others go in the
            // order that loads the least.
            add<Sum, true, true>(a, b + (BParts - 1) * PART);
            if constexpr (BParts == 3) add<Sum, false, true>(a, b + PART);
            if constexpr (AParts == 3) add<Sum, true, false>(a + PART, b);
            if constexpr (BParts == 3) add<Sum, false, true>(a, b);
            if constexpr (AParts == 3) add<Sum, true, false>(a + 2 * PART, b);
            if constexpr (AParts == 3 && BParts == 3) add<Sum, true, false>(a, b);
            meanwhile();
        }
        constexpr ptrdiff_t STRIDE = sizeof sums[0];
        store_tile<0>(&sums[0][0], STRIDE), store_tile<2>(&sums[16][0], STRIDE);
        store_tile<1>(&sums[0][16], STRIDE), store_tile<3>(&sums[16][16], STRIDE);
    }
};

// The costs were measured on an Emerald Rapids.
inline void add_amx_families(Isa *isa) {
    isa->bfloat16 = bfloat16_family<Amx>(0.14), isa->bytes = byte_family<Amx>(0.08);
    isa->three_parts = three_parts_family<Amx>(0.6);
}

}  // namespace
