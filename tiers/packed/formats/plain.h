// The plain format: one number in each lane, of the same type as the sums.
#pragma once
#include "family.h"

namespace {

template <class T>
struct PlainFormat {
    static constexpr int ID = KIND<T> == REAL ? REALS : INTEGERS, PARTS = 1;
    using Op = Plain<T>;
    using Element = T;
    static constexpr ptrdiff_t GROUP = 1, BYTES = sizeof(T), WIDTH = NR<Plain<T>>;
    static INLINE void place(const char *row, ptrdiff_t, char *to) {
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++)
            store(to + v * VECTOR_BYTES, load<Words>(row + v * VECTOR_BYTES));
    }
};

template <class T>
Family plain_family(int sums, double cost) {
    Family family = family_of<PlainFormat<T>>(dtype_name(sums), sums, cost);
    family.plain = true, family.tile = microkernel<Plain<T>>, family.strips = strips<Plain<T>>;
    family.whole_tile = sized_kernel<Plain<T>, MR, TILE_VECTORS, false>;
    return family;
}

}  // namespace
