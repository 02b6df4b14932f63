// Kernels for one or two rows, which take only as long as b takes to arrive.
//
// A stream is a run of memory that is read in order. The CPU notices one, and fetches ahead along
// it, but only so far, and it needs some kilobytes to get going. So b arrives soonest as a few long
// streams. These kernels cut it into quarters, and read one line of each quarter at a time:
//
//     lines of b    0 1 2 | 3 4 5 | 6 7 8 | 9 10 11      are read as 0 3 6 9, 1 4 7 10, 2 5 8 11
//
// A line is whatever b stores in one piece: a row, a column or a sliver.
#pragma once
#include "../formats/convert.h"
#include "thin_complex.h"

namespace {

// A table has these kernels where they were measured to win. With AVX-512 they lose on narrow
// weights and tie on a single dot product, and they have not been timed with shorter vectors.
constexpr bool READS_STREAMS = VECTOR_BYTES >= 32, STREAMS_EVERYTHING = VECTOR_BYTES == 32;
constexpr int STREAMS = 4;

// One row by a row-major b. An element is Parts numbers of type T: two, if it is complex. `other`
// is a kernel for the last few steps of k.
template <class T, int Parts, KernelFn other>
void row_streams(const Tile *whole) {
    using V = Vector<T>;
    Tile tile = copy_of(*whole);
    const ptrdiff_t length = tile.depth / STREAMS;
    const ptrdiff_t a_apart = length * tile.a_step, b_apart = length * tile.b_stride;
    // The sums of a last vector that is only partly there stay in a register.
    const ptrdiff_t end = tile.cols * Parts / LANES<T> * VECTOR_BYTES;
    const ptrdiff_t last_lanes = tile.cols * Parts % LANES<T>;
    V last = tile.accumulate && last_lanes ? load_part<T>(tile.c + end, last_lanes) : V{};
    if (!tile.accumulate) memset(tile.c, 0, end);

    for (ptrdiff_t p = 0; p < length; p++, tile.a += tile.a_step, tile.b += tile.b_stride) {
        V a[STREAMS][Parts];
        UNROLLED for (int s = 0; s < STREAMS; s++)
            UNROLLED for (int part = 0; part < Parts; part++)
                a[s][part] = broadcast(load<T>(tile.a + s * a_apart + part * sizeof(T)));
        auto sum_of = [&](auto read) INLINE_LAMBDA {
            V sums[Parts] = {};
            UNROLLED for (int s = 0; s < STREAMS; s++) {
                V b = read(tile.b + s * b_apart);
                if (Parts == 2) b = hold(b);
                UNROLLED for (int part = 0; part < Parts; part++)
                    sums[part] = s ? multiply_add(a[s][part], b, sums[part]) : a[s][part] * b;
            }
            return Parts == 1 ? sums[0] : sums[0] + swap_parts<T>(conjugate<T>(sums[Parts - 1]));
        };
        _Pragma("GCC unroll 2") for (ptrdiff_t at = 0; at < end; at += VECTOR_BYTES) {
            const V sum = sum_of([=](const char *row) { return load<V>(row + at); });
            store(tile.c + at, load<V>(tile.c + at) + sum);
        }
        if (last_lanes)
            last += sum_of([=](const char *row) { return load_part<T>(row + end, last_lanes); });
    }
    store_part<T>(tile.c + end, last, last_lanes);

    Tile rest = copy_of(tile);
    rest.a += (STREAMS - 1) * a_apart, rest.b += (STREAMS - 1) * b_apart;
    rest.depth -= STREAMS * length, rest.accumulate = true;
    if (rest.depth) other(&rest);
}

// Dot products of one row with Cols columns, which are `apart` columns from each other. Each has
// two vectors of sums: for every second vector of a real column, or as in thin_complex.h.
template <class T, int Parts, int Cols>
INLINE void dots_apart(const Tile &tile, ptrdiff_t apart) {
    using V = Vector<T>;
    V sums[2][Cols] = {};
    auto step = [&](int turn, auto read) INLINE_LAMBDA {
        const V a = hold(read(tile.a));
        UNROLLED for (int j = 0; j < Cols; j++) {
            V b = read(tile.b + j * apart * tile.b_stride);
            if (Parts == 1) sums[turn][j] = multiply_add(a, b, sums[turn][j]);
            if (Parts == 1) continue;
            b = hold(b);
            sums[0][j] = multiply_add(a, b, sums[0][j]);
            sums[1][j] = multiply_add(swap_parts<T>(a), b, sums[1][j]);
        }
    };
    const ptrdiff_t lanes = tile.depth * Parts;
    ptrdiff_t p = 0;
    for (; p + 2 * LANES<T> <= lanes;)
        UNROLLED for (int turn = 0; turn < 2; turn++, p += LANES<T>)
            step(turn, [=](const char *x) { return load<V>(x + p * sizeof(T)); });
    for (; p < lanes; p += LANES<T>) {
        const ptrdiff_t count = min(lanes - p, LANES<T>);
        step(0, [=](const char *x) { return load_part<T>(x + p * sizeof(T), count); });
    }

    UNROLLED for (int part = 0; part < Parts; part++) {
        auto column = [&](int j) INLINE_LAMBDA {
            if (Parts == 1) return sums[0][j % Cols] + sums[1][j % Cols];
            return part ? sums[1][j % Cols] : conjugate<T>(sums[0][j % Cols]);
        };
        const V totals = add_lanes_of_four<T>({column(0), column(1), column(2), column(3)});
        UNROLLED for (int j = 0; j < Cols; j++)
            store_sum<T>(tile.c + (j * apart * Parts + part) * sizeof(T), totals[j],
                         tile.accumulate);
    }
}

// One row by a b whose columns are contiguous.
template <class T, int Parts, int Cols = STREAMS>
NOINLINE void column_streams(const Tile *whole) {
    Tile tile = copy_of(*whole);
    const ptrdiff_t length = tile.cols / Cols;
    auto advance = [&](ptrdiff_t cols) {
        tile.b += cols * tile.b_stride, tile.c += cols * Parts * sizeof(T), tile.cols -= cols;
    };
    for (ptrdiff_t left = length; left > 0; left--, advance(1))
        dots_apart<T, Parts, Cols>(tile, length);
    advance((Cols - 1) * length);
    const Tile rest = copy_of(tile);
    if constexpr (Cols > 1)
        if (rest.cols) column_streams<T, Parts, Cols - 1>(&rest);
}

// One dot product, whose four streams are the halves of a and of b. `other` takes what is left.
template <class T, int Parts, KernelFn other>
void dot_streams(const Tile *whole) {
    using V = Vector<T>;
    constexpr ptrdiff_t UNIT = 4 * LANES<T> / Parts;  // two vectors from each half
    Tile tile = copy_of(*whole);
    const ptrdiff_t half = tile.depth / UNIT * 2 * VECTOR_BYTES;
    V sums[Parts][4] = {};
    for (ptrdiff_t at = 0; at < half; at += 2 * VECTOR_BYTES)
        UNROLLED for (int u = 0; u < 4; u++) {
            const ptrdiff_t place = at + u / 2 * half + u % 2 * VECTOR_BYTES;
            const V a = hold(load<V>(tile.a + place)), b = hold(load<V>(tile.b + place));
            UNROLLED for (int part = 0; part < Parts; part++)
                sums[part][u] = multiply_add(part ? swap_parts<T>(a) : a, b, sums[part][u]);
        }
    auto total = [](const V(&x)[4]) INLINE_LAMBDA { return (x[0] + x[1]) + (x[2] + x[3]); };
    if constexpr (Parts == 1) store_sum(tile.c, add_lanes<T>(total(sums[0])), tile.accumulate);
    else store_complex_sum<T>(tile.c, total(sums[0]), total(sums[1]), tile.accumulate);

    tile.a += 2 * half, tile.b += 2 * half, tile.depth %= UNIT, tile.accumulate = true;
    const Tile rest = copy_of(tile);
    if (rest.depth) other(&rest);
}

// One or two rows by a prepacked b of Stored numbers. Its last sliver is padded, so all are whole.
template <class T, class Stored, int Rows = 2>
NOINLINE void sliver_streams(const Tile *whole) {
    if constexpr (Rows > 1)
        if (whole->rows < Rows) return sliver_streams<T, Stored, Rows - 1>(whole);
    constexpr ptrdiff_t WIDTH = NR<Plain<T>>, COUNT = STREAMS / Rows;  // so that the sums fit
    constexpr ptrdiff_t STRIDE = WIDTH * sizeof(Stored);
    const Tile tile = *whole;
    const ptrdiff_t slivers = (tile.cols + WIDTH - 1) / WIDTH;
    const ptrdiff_t length = (slivers + COUNT - 1) / COUNT;
    for (ptrdiff_t first = 0; first < length; first++) {
        // A stream that has ended repeats the last sliver.
        const char *a = tile.a, *b[COUNT];
        UNROLLED for (int s = 0; s < COUNT; s++)
            b[s] = tile.b + min(first + s * length, slivers - 1) * tile.b_step;
        Vector<T> sums[Rows][COUNT][TILE_VECTORS] = {};
        for (ptrdiff_t at = 0; at < tile.depth * STRIDE; at += STRIDE, a += tile.a_step)
            UNROLLED for (int s = 0; s < COUNT; s++)
                UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
                    const auto x = load_widened<T, Stored>(b[s] + at + v * STRIDE / TILE_VECTORS);
                    UNROLLED for (int i = 0; i < Rows; i++)
                        sums[i][s][v] = multiply_add(broadcast(load<T>(a + i * tile.a_stride)), x,
                                                     sums[i][s][v]);
                }

        UNROLLED for (int s = 0; s < COUNT; s++)
            UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
                const ptrdiff_t j = (first + s * length) * WIDTH + v * LANES<T>;
                const ptrdiff_t lanes = min(tile.cols - j, LANES<T>);
                if (lanes <= 0) break;
                UNROLLED for (int i = 0; i < Rows; i++) {
                    char *to = tile.c + i * tile.c_stride + j * sizeof(T);
                    if (tile.accumulate) sums[i][s][v] += load_part<T>(to, lanes);
                    store_part<T>(to, sums[i][s][v], lanes);
                }
            }
    }
}

template <class T, int Parts, KernelFn other_rows, KernelFn other_dot>
void add_streams(Family &family) {
    family.row_streams = row_streams<T, Parts, other_rows>;
    family.column_streams = column_streams<T, Parts>;
    if constexpr (STREAMS_EVERYTHING) family.far_dot = dot_streams<T, Parts, other_dot>;
}

}  // namespace
