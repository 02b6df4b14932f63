// One row by a row-major b, which is read where it lies, from start to end.
//
// This takes only as long as b takes to arrive. That is quickest if a few rows of b are read side
// by side, each in order, in loads that do not straddle two cache lines.
#pragma once
#include "thin_complex.h"

namespace {

// Add Depth rows of b to c. An element is Parts numbers of type T: two, if it is complex.
template <class T, int Parts, int Depth>
INLINE void add_rows(const Tile &tile) {
    using V = Vector<T>;
    V a[Depth][Parts];
    UNROLLED for (int p = 0; p < Depth; p++)
        UNROLLED for (int part = 0; part < Parts; part++)
            a[p][part] = broadcast(load<T>(tile.a + p * tile.a_step + part * sizeof(T)));

    auto sum_at = [&](auto read) INLINE_LAMBDA {
        V sums[Parts] = {};
        UNROLLED for (int p = 0; p < Depth; p++) {
            const V b = hold(read(tile.b + p * tile.b_stride));
            UNROLLED for (int part = 0; part < Parts; part++)
                sums[part] = multiply_add(a[p][part], b, sums[part]);
        }
        if constexpr (Parts == 2) sums[0] += swap_parts<T>(conjugate<T>(sums[1]));
        return tile.accumulate ? sums[0] + read(tile.c) : sums[0];
    };
    auto add_some = [&](ptrdiff_t j, ptrdiff_t count) INLINE_LAMBDA {
        auto read = [=](const char *row) { return load_part<T>(row + j * sizeof(T), count); };
        if (count) store_part<T>(tile.c + j * sizeof(T), sum_at(read), count);
    };
    const ptrdiff_t lanes = tile.cols * Parts;
    ptrdiff_t j = min(-(uintptr_t)tile.b % VECTOR_BYTES / (Parts * sizeof(T)) * Parts, lanes);
    add_some(0, j);
    for (; j + LANES<T> <= lanes; j += LANES<T>)
        store(tile.c + j * sizeof(T),
              sum_at([=](const char *row) { return load<V>(row + j * sizeof(T)); }));
    add_some(j, lanes - j);
}

// `other` is a kernel for the last few steps of k.
template <class T, int Parts, KernelFn other>
void one_row(const Tile *whole) {
    Tile tile = *whole;
    // The elements of a for this many steps fit in registers.
    constexpr int DEPTH = TILE_VECTORS == 4 ? 8 : 8 / Parts;
    for (; tile.depth >= DEPTH; tile.depth -= DEPTH, tile.accumulate = true) {
        add_rows<T, Parts, DEPTH>(tile);
        tile.a += DEPTH * tile.a_step, tile.b += DEPTH * tile.b_stride;
    }
    const Tile rest = copy_of(tile);
    if (rest.depth) other(&rest);
}

}  // namespace
