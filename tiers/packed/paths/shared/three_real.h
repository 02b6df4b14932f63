// A complex product from three real ones, in place of four:
//
//     p = a.re b.re     q = a.im b.im     r = (a.re + a.im) (b.re + b.im)
//     c.re = p - q      c.im = r - p - q
//
// Packing makes three planes of each row of a and each sliver of b, one after another: the real
// parts, the imaginary parts, and their sums. A tile runs the micro-kernel once on each plane.
#pragma once
#include "../../formats/transpose.h"
#include "fetching.h"

namespace {

template <class F>
constexpr int PLANES = F::PARTS == 2 ? 3 : 1;

// A plane has room for whole vectors.
INLINE ptrdiff_t plane_depth(ptrdiff_t depth) { return round_up(depth, DEPTH_SLACK); }

// The even lanes of two vectors, or the odd ones.
template <int Odd, class V, size_t... Lane>
INLINE V unzip(V x, V y, std::index_sequence<Lane...>) {
    constexpr size_t N = sizeof...(Lane);
    return V{(Lane < N / 2 ? x : y)[(2 * Lane + Odd) % N]...};
}

// Make a vector of each plane from two vectors of complex numbers.
template <class T>
INLINE void store_planes(char *to, ptrdiff_t apart, Vector<T> x, Vector<T> y) {
    constexpr auto lanes = std::make_index_sequence<LANES<T>>{};
    const Vector<T> real = unzip<0>(x, y, lanes), imag = unzip<1>(x, y, lanes);
    store(to, real), store(to + apart, imag), store(to + 2 * apart, real + imag);
}

template <class T, KernelFn real_tile>
void three_real_tile(const Tile *given) {
    using V = Vector<T>;
    constexpr auto lanes = std::make_index_sequence<LANES<T>>{};
    const Tile tile = copy_of(*given);
    V products[3][MR][TILE_VECTORS];
    Tile plane = copy_of(tile);
    plane.c_stride = sizeof products[0][0], plane.accumulate = false;
    for (int part = 0; part < 3; part++) {
        // Ask for a third of the tile's place in c each time, since all of it would stall the core.
        for (ptrdiff_t i = part; i < tile.rows; i += 3)
            UNROLLED for (int at = 0; at <= 2 * TILE_VECTORS * VECTOR_BYTES; at += CACHE_LINE)
                __builtin_prefetch(tile.c + i * tile.c_stride + at);
        plane.c = (char *)products[part];
        real_tile(&plane);
        plane.a += plane_depth(tile.depth) * sizeof(T);
        plane.b += plane_depth(tile.depth) * tile.b_stride;
    }

    for (ptrdiff_t i = 0; i < tile.rows; i++) {
        char *to = tile.c + i * tile.c_stride;
        ptrdiff_t left = 2 * tile.cols;
        auto write = [&](V x) INLINE_LAMBDA {
            if (left >= LANES<T>) store(to, tile.accumulate ? x + load<V>(to) : x);
            else if (left > 0)
                store_part<T>(to, tile.accumulate ? x + load_part<T>(to, left) : x, left);
            to += sizeof(V), left -= LANES<T>;
        };
        for (int v = 0; left > 0; v++) {
            const V p = products[0][i][v], q = products[1][i][v], r = products[2][i][v];
            write(zip<0>(p - q, r - p - q, lanes)), write(zip<1>(p - q, r - p - q, lanes));
        }
    }
}

}  // namespace
