// The micro-kernel computes one tile: a few rows and columns of the result, whose sums stay in
// registers for a whole pass over k. It is written once, and compiled for each instruction set.
// `multiply_tile` is the lesson. What follows it only picks the right size of that function.
//
// A vector is a register of several numbers, each in its own lane, and one instruction works on all
// of them. `vector.h` has those types. `Tile`, in `contract.h`, holds the addresses and sizes.
#pragma once
#include "vector.h"

namespace {

// A tile is MR rows of TILE_VECTORS vectors. AVX2 has 16 registers, so it takes 6 x 2 vectors of
// sums, and has room left for two of b and one of a. With 32 registers it is twice as wide.
// A fused multiply-add (FMA) is a * b + sum in one instruction. It takes four cycles and two can
// start in each cycle, so eight that do not wait for each other are enough to keep the core busy.
constexpr int MR = 6, TILE_VECTORS = REGISTERS / 8;

// An Op names the type of a lane, what a vector of sums starts from, and what one step along k does
// to it. On a first reading, take Op to be Plain<float>. The others, in formats/, have short types.
template <class T>
struct Plain {
    using Lane = T;
    static INLINE Vector<T> start(const Tile &, int, int) { return Vector<T>{}; }
    static INLINE Vector<T> step(Vector<T> a, Vector<T> b, Vector<T> sum) {
        return multiply_add(a, b, sum);
    }
};

// The columns of a tile.
template <class Op>
constexpr ptrdiff_t NR = TILE_VECTORS * LANES<typename Op::Lane>;

// c = a @ b, or c += a @ b, where a is Rows x depth and each row of b and c is Vectors vectors.
// The sizes are template arguments, so that the loops over them unroll into straight-line code.
// A Ragged tile lies at the right edge of the result, where its last vector is only partly there.
template <class Op, int Rows, int Vectors, bool Ragged>
INLINE void multiply_tile(const Tile &tile) {
    using T = typename Op::Lane;
    using V = Vector<T>;
    const ptrdiff_t a_stride = tile.a_stride, b_stride = tile.b_stride, c_stride = tile.c_stride;
    const ptrdiff_t last_lanes = tile.cols - (Vectors - 1) * LANES<T>;
    const char *a = tile.a, *b = tile.b;
    char *c = tile.c;

    auto read = [=](const char *from, int v) {
        return Ragged && v == Vectors - 1 ? load_part<T>(from, last_lanes) : load<V>(from);
    };

    V sums[Rows][Vectors];
    UNROLLED for (int i = 0; i < Rows; i++)
        UNROLLED for (int v = 0; v < Vectors; v++) sums[i][v] = Op::start(tile, i, v);

    // Each step adds the outer product of a column of a and a row of b: Rows + Vectors loads
    // feed Rows * Vectors multiply-adds. `hold` keeps a vector in its register.
    for (ptrdiff_t p = tile.depth; p > 0; p--, a += tile.a_step, b += b_stride) {
        V b_row[Vectors];
        UNROLLED for (int v = 0; v < Vectors; v++) b_row[v] = hold(read(b + v * sizeof(V), v));
        UNROLLED for (int i = 0; i < Rows; i++) {
            V a_element = broadcast(load<T>(a + i * a_stride));
            UNROLLED for (int v = 0; v < Vectors; v++)
                sums[i][v] = Op::step(a_element, b_row[v], sums[i][v]);
        }
    }

    // A long k takes several calls. The first stores its sums, and the others add to them.
    const bool accumulate = tile.accumulate;
    UNROLLED for (int i = 0; i < Rows; i++)
        UNROLLED for (int v = 0; v < Vectors; v++) {
            char *to = c + i * c_stride + v * sizeof(V);
            V value = accumulate ? sums[i][v] + read(to, v) : sums[i][v];
            if (Ragged && v == Vectors - 1) store_part<T>(to, value, last_lanes);
            else store(to, value);
        }
}

template <class Op, int Rows, int Vectors, bool Ragged>
NOINLINE void sized_kernel(const Tile *tile) {
    multiply_tile<Op, Rows, Vectors, Ragged>(*tile);
}

// Tiles at the edges of the result are smaller. Count down to the code for this tile's size.
template <class Op, int Rows = MR, int Vectors = TILE_VECTORS>
INLINE void find_kernel(const Tile *tile) {
    if constexpr (Vectors > 1)
        if (tile->cols <= (Vectors - 1) * LANES<typename Op::Lane>)
            return find_kernel<Op, Rows, Vectors - 1>(tile);
    if constexpr (Rows > 1)
        if (tile->rows < Rows) return find_kernel<Op, Rows - 1, Vectors>(tile);
    if constexpr (Vectors == TILE_VECTORS)
        if (tile->cols == NR<Op>) return sized_kernel<Op, Rows, Vectors, false>(tile);
    sized_kernel<Op, Rows, Vectors, true>(tile);
}

template <class Op>
NOINLINE void microkernel(const Tile *tile) {
    find_kernel<Op>(tile);
}

}  // namespace
