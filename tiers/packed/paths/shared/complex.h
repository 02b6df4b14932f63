// Complex products with few rows, which do not repay packing b to twice its size. These kernels
// read vectors of (re, im) pairs as they lie, and keep two real sums for each complex one.
#pragma once
#include "../../formats/transpose.h"
#include "strip.h"

namespace {

template <class T>
INLINE Vector<T> swap_parts(Vector<T> x) {
    return rearrange<T>(x, [](int lane) { return lane ^ 1; });
}

// This flips bits, and does no arithmetic, which would be slow on a subnormal in an unused lane.
template <class T>
INLINE Vector<T> conjugate(Vector<T> x) {
    Vector<T> signs = {};
    UNROLLED for (int lane = 1; lane < LANES<T>; lane += 2) signs[lane] = -T(0);
    return (Vector<T>)((Words)x ^ (Words)signs);
}

template <class T>
INLINE Vector<T> times_i(Vector<T> x) {
    return swap_parts<T>(conjugate<T>(x));
}

// Run a real kernel on a complex b that is packed as formats/complex.h describes.
template <class T, KernelFn real_kernel>
void as_real(const Tile *tile) {
    Tile real = copy_of(*tile);
    real.depth *= 2, real.cols *= 2, real.a_step = sizeof(T);
    real_kernel(&real);
}

// A tile of c is the sum of a.re * b, plus i times the sum of a.im * b.
// A tile that is one vector wide may have only some of its `lanes`.
template <class T, int Rows, int Vectors>
INLINE void complex_tile(const Tile &tile, ptrdiff_t lanes) {
    using V = Vector<T>;
    auto read = [=](const char *from) {
        return Vectors > 1 ? load<V>(from) : load_part<T>(from, lanes);
    };
    V sums[Rows][2][Vectors] = {};
    const char *a = tile.a, *b = tile.b;
    for (ptrdiff_t p = 0; p < tile.depth; p++, a += tile.a_step, b += tile.b_stride) {
        if (Vectors == 1) prefetch_for_mask(b);
        V b_row[Vectors];
        UNROLLED for (int v = 0; v < Vectors; v++) b_row[v] = hold(read(b + v * sizeof(V)));
        UNROLLED for (int i = 0; i < Rows; i++)
            UNROLLED for (int part = 0; part < 2; part++) {
                const V x = broadcast(load<T>(a + i * tile.a_stride + part * sizeof(T)));
                UNROLLED for (int v = 0; v < Vectors; v++)
                    sums[i][part][v] = multiply_add(x, b_row[v], sums[i][part][v]);
            }
    }
    UNROLLED for (int i = 0; i < Rows; i++)
        UNROLLED for (int v = 0; v < Vectors; v++) {
            char *c = tile.c + i * tile.c_stride + v * sizeof(V);
            const V sum = sums[i][0][v] + times_i<T>(sums[i][1][v]);
            store_part<T>(c, tile.accumulate ? sum + read(c) : sum, lanes);
        }
}

// Rows rows of any width: tiles of Vectors vectors, and then narrower ones.
template <class T, int Rows, int Vectors = Rows == 1 ? 4 : TILE_VECTORS>
NOINLINE void complex_strip(const Tile *whole) {
    constexpr ptrdiff_t COLS = Vectors * LANES<T> / 2;
    Tile tile = *whole;
    for (; tile.cols >= (Vectors > 1 ? COLS : 1); tile.cols -= COLS) {
        complex_tile<T, Rows, Vectors>(tile, Vectors > 1 ? LANES<T> : 2 * min(tile.cols, COLS));
        tile.b += Vectors * VECTOR_BYTES, tile.c += Vectors * VECTOR_BYTES;
    }
    const Tile rest = copy_of(tile);
    if constexpr (Vectors > 1)
        if (rest.cols) complex_strip<T, Rows, Vectors / 2>(&rest);
}

template <class T>
void complex_strips(const Tile *whole) {
    Tile tile = copy_of(*whole);
    auto advance = [&](int rows) {
        tile.rows -= rows, tile.a += rows * tile.a_stride, tile.c += rows * tile.c_stride;
    };
    // Three rows fill the registers. But 2 + 2 rows are quicker than 3 + 1.
    for (; tile.rows == 3 || tile.rows > 4; advance(3)) complex_strip<T, 3>(&tile);
    for (; tile.rows >= 2; advance(2)) complex_strip<T, 2>(&tile);
    if (tile.rows) complex_strip<T, 1>(&tile);
}

// For any rows and columns of a b that lies in plain rows. An element is Parts numbers of type T.
template <class T, int Parts>
void strips_in_place(const Tile *tile) {
    if constexpr (Parts == 2) complex_strips<T>(tile);
    else strips<Plain<T>>(tile);
}

}  // namespace
