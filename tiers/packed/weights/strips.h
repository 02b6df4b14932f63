// What the two kernels for block-quantized weights share: cutting a product into tiles.
#pragma once
#include "../paths/row_streams.h"
#include "records.h"

namespace {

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

// One row reads the slivers as the streams of paths/row_streams.h.
constexpr int RECORD_VECTORS = RECORD_COLUMNS / LANES<float>;
using Record = Columns[RECORD_VECTORS];

// These kernels have so much arithmetic that their loads alone would not keep a stream going.
INLINE void prefetch_stream(const char *place) { __builtin_prefetch(place + 1024); }

// Call multiply(record, p, totals) for each record, which holds the steps of k from p on.
template <class Multiply>
INLINE void for_each_record(const Tile &row, const Records &b, Multiply multiply) {
    const ptrdiff_t slivers = (row.cols + RECORD_COLUMNS - 1) / RECORD_COLUMNS;
    const ptrdiff_t length = (slivers + STREAMS - 1) / STREAMS, apart = length * b.sliver_stride;
    for (ptrdiff_t first = 0; first < length; first++) {
        const ptrdiff_t streams = (slivers - first + length - 1) / length;  // The last may be over.
        const char *at = b.data + (b.left / RECORD_COLUMNS + first) * b.sliver_stride;
        Floats totals[STREAMS][1][RECORD_VECTORS] = {};
        for (ptrdiff_t p = 0; p < row.depth; p += b.format.size, at += b.record_bytes)
            NOT_UNROLLED for (ptrdiff_t s = 0; s < streams; s++) {
                Record record;
                UNROLLED for (int v = 0; v < RECORD_VECTORS; v++)
                    record[v] = {at + s * apart, v * LANES<float>};
                multiply(record, p, totals[s][0]);
            }
        for (ptrdiff_t s = 0; s < streams; s++) {
            const ptrdiff_t j = (first + s * length) * RECORD_COLUMNS;
            Tile tile = row;
            tile.c += j * sizeof(float), tile.cols -= j;
            write_sums(tile, totals[s]);
        }
    }
}

// What the paths for weights share. They never make a float copy of the whole of b.
struct Weights : Request {
    static constexpr ptrdiff_t LARGEST_BLOCK = 128;  // kc is a multiple, so that none is cut

    // Read b where it lies. Long runs of k suit the prefetchers, and a panel of a stays in L2.
    void use_records(Plan &plan) const {
        constexpr ptrdiff_t DEEPEST = 4096, TALLEST = 256;
        const ptrdiff_t kc = even_step(k, DEEPEST, LARGEST_BLOCK);
        const ptrdiff_t tallest = round_down(min(cpu.l2 / (kc * size), TALLEST), family.mr);
        const ptrdiff_t mc = even_step(m, tallest, family.mr);
        // The sums of one call are still in L2 when they are finished.
        const ptrdiff_t nc = min(n, round_down(cpu.l2 / 32 / mc, 4 * RECORD_COLUMNS));
        plan.sizes = {mc, nc, mc, kc, nc}, plan.b = {records_in_place, NO_COPY};
    }

    bool streams() const { return m == 1 && cpu.streams_short_types; }

    void complete(Plan &plan) const {
        plan.a = {family.pack_rows, COPY};
        Request::complete(plan, {family.mr, family.nr, 0});
    }
};

}  // namespace
