// A strip is a row of tiles. Short tiles are over so soon that one call should run many of them.
#pragma once
#include "../../lesson/microkernel.h"

namespace {

// The caller has just written the tile field by field. A plain copy would read it as whole vectors,
// and such a load waits until all earlier stores have reached the cache.
INLINE Tile copy_of(const Tile &x) {
    static_assert(sizeof x == 16 * sizeof(ptrdiff_t), "a new field must be copied too");
    auto one = [](auto field) INLINE_LAMBDA {
        __asm__("" : "+r"(field));
        return field;
    };
    return {one(x.rows),     one(x.cols),       one(x.depth),    one(x.a),        one(x.b),
            one(x.c),        one(x.a_stride),   one(x.b_stride), one(x.c_stride), one(x.a_step),
            one(x.b_step),   one(x.accumulate), one(x.i),        one(x.j),        one(x.p),
            one(x.context)};
}

// On Zen 5, a run of loads or stores of part of a vector is not prefetched unless we ask.
INLINE void prefetch_for_mask(const char *place) { __builtin_prefetch(place + 1024); }

// The micro-kernel's loop, for a tile of any shape. read(p, v) loads vector v of row p of b.
template <class Op, int Rows, int Vectors, class Read>
INLINE void tile_reading(const Tile &tile, Read read) {
    using T = typename Op::Lane;
    using V = Vector<T>;
    V sums[Rows][Vectors];
    UNROLLED for (int i = 0; i < Rows; i++)
        UNROLLED for (int v = 0; v < Vectors; v++) sums[i][v] = Op::start(tile, i, v);
    const char *a = tile.a;
    for (ptrdiff_t p = 0; p < tile.depth; p++, a += tile.a_step) {
        auto a_element = [&](int i) { return broadcast(load<T>(a + i * tile.a_stride)); };
        if constexpr (Rows <= 2) {  // The shorter side of the tile is the one kept in registers.
            UNROLLED for (int v = 0; v < Vectors; v++) {
                const V b = Rows > 1 ? hold(read(p, v)) : read(p, v);
                UNROLLED for (int i = 0; i < Rows; i++)
                    sums[i][v] = Op::step(a_element(i), b, sums[i][v]);
            }
        } else {
            V b[Vectors];
            UNROLLED for (int v = 0; v < Vectors; v++) b[v] = hold(read(p, v));
            UNROLLED for (int i = 0; i < Rows; i++)
                UNROLLED for (int v = 0; v < Vectors; v++)
                    sums[i][v] = Op::step(a_element(i), b[v], sums[i][v]);
        }
    }
    UNROLLED for (int i = 0; i < Rows; i++)
        UNROLLED for (int v = 0; v < Vectors; v++) {
            char *to = tile.c + i * tile.c_stride + v * sizeof(V);
            store(to, tile.accumulate ? sums[i][v] + load<V>(to) : sums[i][v]);
        }
}

// One or two rows have too few sums to keep the FMA units busy, so their tile is wider.
template <int Rows>
constexpr int SLIVERS = Rows <= 2 ? 4 / Rows : 1;

template <class Op, int Rows = MR>
NOINLINE void strip(const Tile *whole) {
    if constexpr (Rows > 1)
        if (whole->rows < Rows) return strip<Op, Rows - 1>(whole);
    Tile tile = *whole;
    auto advance = [&](int slivers) {
        tile.b += slivers * tile.b_step;
        tile.c += slivers * TILE_VECTORS * VECTOR_BYTES;
        tile.cols -= slivers * NR<Op>;
    };
    constexpr int VECTORS = SLIVERS<Rows> * TILE_VECTORS;
    for (; tile.cols >= SLIVERS<Rows> * NR<Op>; advance(SLIVERS<Rows>))
        tile_reading<Op, Rows, VECTORS>(tile, [&](ptrdiff_t p, int v) INLINE_LAMBDA {
            const char *row = tile.b + v / TILE_VECTORS * tile.b_step + p * tile.b_stride;
            return load<Vector<typename Op::Lane>>(row + v % TILE_VECTORS * VECTOR_BYTES);
        });
    for (; tile.cols > 0; advance(1)) {
        Tile edge = copy_of(tile);
        edge.cols = min(tile.cols, NR<Op>);
        microkernel<Op>(&edge);
    }
}

// A tile that is one vector wide has too few sums as well, so it is taller.
template <int Vectors>
constexpr int ROWS_DOWN = Vectors == 1 ? 8 : MR;

// Take whole tiles off the top of a result that is one sliver wide, with no call between them.
template <class Op, bool Ragged, int Vectors = TILE_VECTORS, int Rows = ROWS_DOWN<Vectors>>
NOINLINE void tiles_down(Tile *whole) {
    if constexpr (Vectors > 1)
        if (whole->cols <= (Vectors - 1) * LANES<typename Op::Lane>)
            return tiles_down<Op, Ragged, Vectors - 1>(whole);
    Tile tile = *whole;
    // 4 + 4 rows are quicker than 6 + 2.
    for (; tile.rows == Rows || tile.rows >= Rows + 3; tile.rows -= Rows) {
        if (Ragged && Vectors == 1)
            UNROLLED for (int i = 0; i < Rows; i++) prefetch_for_mask(tile.c + i * tile.c_stride);
        multiply_tile<Op, Rows, Vectors, Ragged>(tile);
        tile.a += Rows * tile.a_stride, tile.c += Rows * tile.c_stride;
    }
    whole->a = tile.a, whole->c = tile.c, whole->rows = tile.rows;
}

// A shallow tile spends much of its time on storing its sums. With 16 registers, one of four rows
// hides more of that behind the next tile's arithmetic, and was up to 1.2 times as fast on a Zen 3.
constexpr int SHALLOW = 32, SHALLOW_ROWS = REGISTERS == 16 ? 4 : MR;

// Any number of strips.
template <class Op>
NOINLINE void strips(const Tile *whole) {
    const bool is_one_sliver = whole->cols <= NR<Op>;
    if (is_one_sliver && whole->rows <= MR) return microkernel<Op>(whole);
    Tile tile = copy_of(*whole);
    // Very short tiles spend much of their time on being called, unless they are taken downwards.
    if (!is_one_sliver && tile.depth <= 16 && tile.rows > 2 * MR && tile.cols <= 4 * NR<Op>) {
        for (ptrdiff_t left = whole->cols; left > 0; left -= NR<Op>) {
            tile.cols = min(left, NR<Op>);
            strips<Op>(&tile);
            tile.b += tile.b_step, tile.c += TILE_VECTORS * VECTOR_BYTES;
        }
        return;
    }
    // A narrow result gains only on shallower tiles: stacks of 32 x 32 lost 4%.
    const bool is_shallow = tile.depth <= (tile.cols > 4 * NR<Op> ? SHALLOW : SHALLOW * 3 / 4);
    if (is_shallow && tile.cols == NR<Op>) tiles_down<Op, false, TILE_VECTORS, SHALLOW_ROWS>(&tile);
    else if (is_one_sliver && tile.cols % LANES<typename Op::Lane>) tiles_down<Op, true>(&tile);
    else if (is_one_sliver) tiles_down<Op, false>(&tile);
    for (ptrdiff_t left = tile.rows; left > 0; left -= tile.rows) {
        // Rows are shared evenly at the end, since a tile of three or fewer waits for its FMAs.
        tile.rows = left <= MR ? left : left < 2 * MR ? (left + 1) / 2 : MR - (left == 2 * MR + 1);
        if (is_shallow && left > MR) tile.rows = min(tile.rows, SHALLOW_ROWS);
        if (is_one_sliver) microkernel<Op>(&tile);
        else strip<Op>(&tile);
        tile.a += tile.rows * tile.a_stride, tile.c += tile.rows * tile.c_stride;
    }
}

}  // namespace
