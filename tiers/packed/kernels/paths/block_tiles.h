// What the two kernels for block-quantized weights share: cutting a product into tiles.
#pragma once
#include "../formats/blocks.h"

namespace {

constexpr int REGISTERS = TILE_VECTORS == 4 ? 32 : 16;

// A kernel for a strip of tiles: exactly this many rows, by any number of columns.
struct Strip {
    int rows;
    void (*run)(const Tile &strip, const Records &b);
};

// Call use(piece, b) for a few slivers at a time, which stay in the cache while it makes passes.
template <class Use>
INLINE void in_pieces(const Tile &whole, Records b, Use use) {
    constexpr ptrdiff_t WIDTH = 4 * RECORD_COLUMNS;
    Tile piece = whole;
    for (ptrdiff_t j = 0; j < whole.cols; j += WIDTH, b.left += WIDTH) {
        piece.c = whole.c + j * sizeof(float), piece.cols = min(WIDTH, whole.cols - j);
        use(piece, b);
    }
}

// Cover any rows with kernels, which are listed from the tallest. All add a sum's terms in the same
// order, so the bits of a result do not depend on how threads share the rows.
INLINE void cover(Tile strip, const Records &b, std::initializer_list<Strip> kernels) {
    for (const Strip &kernel : kernels)
        for (; strip.rows >= kernel.rows; strip.rows -= kernel.rows) {
            kernel.run(strip, b);
            strip.a += kernel.rows * strip.a_stride, strip.c += kernel.rows * strip.c_stride;
        }
}

// The part of b that a tile reads, at one block of k.
template <int Vectors>
struct TileColumns {
    Columns vector[Vectors];
    ptrdiff_t record_bytes, next_tile;

    INLINE TileColumns(const Records &b, ptrdiff_t cols) : record_bytes(b.record_bytes) {
        UNROLLED for (int v = 0; v < Vectors; v++) vector[v] = columns_of<Vectors>(b, cols, v);
        next_tile = max(Vectors * LANES<float> / RECORD_COLUMNS, 1) * b.sliver_stride;
        if (b.left + Vectors * LANES<float> >= b.right) next_tile = 0;  // There is none.
    }
    INLINE const Columns &operator[](int v) const { return vector[v]; }
    INLINE void next_block() {
        UNROLLED for (Columns &columns : vector) columns.record += record_bytes;
    }
    // A sliver is too short for the hardware to learn its pattern, so ask for the same cache line
    // of the next tile's records.
    INLINE void prefetch_line(ptrdiff_t line) const {
        UNROLLED for (int v = 0; v < Vectors; v += RECORD_COLUMNS / LANES<float>)
            __builtin_prefetch(vector[v].record + next_tile + line * CACHE_LINE);
    }
};

// Write those of a tile's sums that the result has.
template <int Rows, int Vectors>
INLINE void write_sums(const Tile &tile, Floats (&sums)[Rows][Vectors]) {
    UNROLLED for (int v = 0; v < Vectors; v++) {
        const ptrdiff_t lanes = min(tile.cols - v * LANES<float>, LANES<float>);
        if (lanes <= 0) return;
        UNROLLED for (int i = 0; i < Rows; i++) {
            char *to = tile.c + i * tile.c_stride + v * VECTOR_BYTES;
            if (tile.accumulate) sums[i][v] += load_part<float>(to, lanes);
            store_part<float>(to, sums[i][v], lanes);
        }
    }
}

// For each tile of a strip, call multiply(columns, sums), and write the sums.
template <int Rows, int Vectors, class Multiply>
INLINE void for_each_tile(Tile strip, Records b, Multiply multiply) {
    constexpr ptrdiff_t WIDTH = Vectors * LANES<float>;
    for (; strip.cols > 0; strip.cols -= WIDTH, strip.c += WIDTH * sizeof(float), b.left += WIDTH) {
        Floats sums[Rows][Vectors] = {};
        multiply(TileColumns<Vectors>(b, strip.cols), sums);
        write_sums(strip, sums);
    }
}

}  // namespace
