// Complex products with few rows, which do not repay packing b to twice its size. These kernels
// read vectors of (re, im) pairs as they lie, and keep two real sums for each complex one.
#pragma once
#include "dots.h"

namespace {

template <class V, size_t... Lane>
INLINE V swap_parts(V x, std::index_sequence<Lane...>) {
    return V{x[Lane ^ 1]...};
}

template <class T>
INLINE Vector<T> conjugate(Vector<T> x) {
    Vector<T> signs = {};
    UNROLLED for (int lane = 0; lane < LANES<T>; lane++) signs[lane] = lane % 2 ? -1 : 1;
    return x * signs;
}

template <class T>
INLINE Vector<T> swap_parts(Vector<T> x) {
    return swap_parts(x, std::make_index_sequence<LANES<T>>{});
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
        UNROLLED for (int v = 0; v < Vectors; v++) b_row[v] = read(b + v * sizeof(V));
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
            const V sum = sums[i][0][v] + swap_parts<T>(conjugate<T>(sums[i][1][v]));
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
void complex_stream(const Tile *whole) {
    Tile tile = copy_of(*whole);
    auto advance = [&](int rows) {
        tile.rows -= rows, tile.a += rows * tile.a_stride, tile.c += rows * tile.c_stride;
    };
    // Two rows of two vectors are barely enough sums. But 2 + 2 rows are quicker than 3 + 1.
    if constexpr (TILE_VECTORS == 2)
        for (; tile.rows == 3 || tile.rows > 4; advance(3)) complex_strip<T, 3>(&tile);
    for (; tile.rows >= 2; advance(2)) complex_strip<T, 2>(&tile);
    if (tile.rows) complex_strip<T, 1>(&tile);
}

// a * b holds the terms of the real part, with every second sign wrong. swap_parts(a) * b holds
// those of the imaginary part.
template <class T>
INLINE void store_complex_sum(char *c, Vector<T> straight, Vector<T> swapped, bool accumulate) {
    store_sum(c, add_lanes<T>(conjugate<T>(straight)), accumulate);
    store_sum(c + sizeof(T), add_lanes<T>(swapped), accumulate);
}

template <class T, int Rows, int Cols>
INLINE void complex_dot_tile(const Tile &tile) {
    using V = Vector<T>;
    V straight[Rows][Cols] = {}, swapped[Rows][Cols] = {};
    const char *ahead = tile.b + 1024;
    for_each_vector<T>(2 * tile.depth, [&](auto read) INLINE_LAMBDA {
        V a[Rows];
        UNROLLED for (int i = 0; i < Rows; i++) a[i] = read(tile.a + i * tile.a_stride);
        UNROLLED for (int j = 0; j < Cols; j++) {
            const V b = hold(read(tile.b + j * tile.b_stride));
            if (Rows == 1) __builtin_prefetch(ahead + j * tile.b_stride);
            UNROLLED for (int i = 0; i < Rows; i++) {
                straight[i][j] = multiply_add(a[i], b, straight[i][j]);
                swapped[i][j] = multiply_add(swap_parts<T>(a[i]), b, swapped[i][j]);
            }
        }
        ahead += sizeof(V);
    });
    UNROLLED for (int i = 0; i < Rows; i++)
        UNROLLED for (int j = 0; j < Cols; j++)
            store_complex_sum<T>(tile.c + i * tile.c_stride + j * 2 * sizeof(T), straight[i][j],
                                 swapped[i][j], tile.accumulate);
}

template <class T, int Rows = 2>
void complex_dots(const Tile *whole) {
    if constexpr (Rows > 1)
        if (whole->rows < Rows) return complex_dots<T, Rows - 1>(whole);
    constexpr int COLS = Rows == 1 ? 4 : TILE_VECTORS;
    Tile tile = *whole;
    auto advance = [&](int cols) {
        tile.b += cols * tile.b_stride, tile.c += cols * 2 * sizeof(T), tile.cols -= cols;
    };
    for (; tile.cols >= COLS; advance(COLS)) complex_dot_tile<T, Rows, COLS>(tile);
    for (; tile.cols > 0; advance(1)) complex_dot_tile<T, Rows, 1>(tile);
}

// As in `dot`, four sums of each kind keep the FMA units busy.
template <class T, bool Prefetch = false>
void complex_dot(const Tile *whole) {
    using V = Vector<T>;
    if (whole->depth <= 4 * LANES<T>) return complex_dots<T, 1>(whole);
    Tile tile = copy_of(*whole);
    V straight[4] = {}, swapped[4] = {};
    for (; tile.depth >= 2 * LANES<T>; tile.depth -= 2 * LANES<T>) {
        if (Prefetch) prefetch_both(tile.a, tile.b);
        UNROLLED for (int u = 0; u < 4; u++, tile.a += sizeof(V), tile.b += sizeof(V)) {
            const V a = hold(load<V>(tile.a)), b = hold(load<V>(tile.b));
            straight[u] = multiply_add(a, b, straight[u]);
            swapped[u] = multiply_add(swap_parts<T>(a), b, swapped[u]);
        }
    }
    store_complex_sum<T>(tile.c, (straight[0] + straight[1]) + (straight[2] + straight[3]),
                         (swapped[0] + swapped[1]) + (swapped[2] + swapped[3]), tile.accumulate);
    tile.accumulate = true;
    if (tile.depth) complex_dots<T, 1>(&tile);
}

}  // namespace
