// The micro-kernel with prefetches, for a CPU that does not fetch far enough ahead by itself.
//
// A Skylake core waits for b even when that is in L2, and the burst of prefetches in run/tasks.cpp
// stalls it. These kernels ask for a few cache lines at a time, between their multiply-adds.
// Their sums are the micro-kernel's, bit for bit. There they ran large products up to 1.1 times as
// fast, long sums with a narrow result 1.1 to 1.3 times, and short sums up to 1.35 times.
// A Zen 5 gains 3 to 8% on the largest products.
// A Zen 3 needs them only for a tall a that lies beyond L3, where they gain up to 2 times.
#pragma once
#include "../../plan/request.h"
#include "strip.h"

namespace {

// `multiply_tile`, for an a with contiguous rows. It fetches `count` of those, `a_ahead` bytes on.
template <class T, int Rows, int Vectors, bool Ragged>
NOINLINE void multiply_fetching(const Tile *tile, ptrdiff_t a_ahead, ptrdiff_t count = Rows) {
    using V = Vector<T>;
    constexpr ptrdiff_t STEPS_PER_LINE = CACHE_LINE / sizeof(T), B_AHEAD = 1024;
    const ptrdiff_t a_stride = tile->a_stride, b_stride = tile->b_stride;
    const ptrdiff_t last_lanes = tile->cols - (Vectors - 1) * LANES<T>;
    const char *a = tile->a, *b = tile->b;
    auto read = [=](const char *from, int v) INLINE_LAMBDA {
        return Ragged && v == Vectors - 1 ? load_part<T>(from, last_lanes) : load<V>(from);
    };

    V sums[Rows][Vectors] = {};
    // Two loops, since a test in every step of one loop cost more than the prefetches gained.
    for (ptrdiff_t left = tile->depth, row = 0; left > 0; left -= STEPS_PER_LINE, row++) {
        NOT_UNROLLED for (ptrdiff_t i = 0; i < count; i++)
            prefetch(a + a_ahead + i * a_stride, 1, 0);
        if (row < Rows)
            prefetch(tile->c + row * tile->c_stride + CACHE_LINE - 1, Vectors, CACHE_LINE);
        const char *const end = a + min(left, STEPS_PER_LINE) * sizeof(T);
        for (; a < end; a += sizeof(T), b += b_stride) {
            V b_row[Vectors];
            UNROLLED for (int v = 0; v < Vectors; v++) {
                b_row[v] = read(b + v * sizeof(V), v);
                __builtin_prefetch(b + v * sizeof(V) + B_AHEAD);
            }
            UNROLLED for (int i = 0; i < Rows; i++) {
                const V a_element = broadcast(load<T>(a + i * a_stride));
                UNROLLED for (int v = 0; v < Vectors; v++)
                    sums[i][v] = multiply_add(a_element, b_row[v], sums[i][v]);
            }
        }
    }

    char *const c = tile->c;
    const ptrdiff_t c_stride = tile->c_stride;
    const bool accumulate = tile->accumulate;
    UNROLLED for (int i = 0; i < Rows; i++)
        UNROLLED for (int v = 0; v < Vectors; v++) {
            char *to = c + i * c_stride + v * sizeof(V);
            const V value = accumulate ? sums[i][v] + read(to, v) : sums[i][v];
            if (Ragged && v == Vectors - 1) store_part<T>(to, value, last_lanes);
            else store(to, value);
        }
}

// One tile of a large product. The tiles of a strip share the fetching of the next strip's rows.
template <class T>
void fetching_tile(const Tile *tile) {
    if (tile->rows < MR || tile->cols < NR<Plain<T>> || tile->a_step != sizeof(T))
        return microkernel<Plain<T>>(tile);
    const BlockSizes &sizes = plan_of(*tile).sizes;
    const ptrdiff_t count = ceil_div(MR * sizes.nr, sizes.nc);
    const ptrdiff_t row = tile->j / sizes.nr * count % MR;
    multiply_fetching<T, MR, TILE_VECTORS, false>(tile, (MR + row) * tile->a_stride, count);
}

// `strips`, for a result one sliver wide. What comes next lies below in a Tall a, and otherwise
// further along its rows.
template <class T, bool Tall, int Vectors = TILE_VECTORS>
void fetching_strips(const Tile *whole) {
    if constexpr (Vectors > 1)
        if (whole->cols <= (Vectors - 1) * LANES<T>)
            return fetching_strips<T, Tall, Vectors - 1>(whole);
    constexpr int ROWS = ROWS_DOWN<Vectors>;  // The tiles are those of `tiles_down`.
    Tile tile = copy_of(*whole);
    if (tile.a_step == sizeof(T))
        for (; tile.rows == ROWS || tile.rows >= ROWS + 3; tile.rows -= ROWS) {
            const ptrdiff_t ahead = Tall ? ROWS * tile.a_stride : 8 * CACHE_LINE;
            multiply_fetching<T, ROWS, Vectors, true>(&tile, ahead);
            tile.a += ROWS * tile.a_stride, tile.c += ROWS * tile.c_stride;
        }
    if (tile.rows) strips<Plain<T>>(&tile);
}

// `strips`, for short sums and a large result. Each tile first asks for the place of its sums.
template <class T>
void fetching_sums(const Tile *whole) {
    constexpr ptrdiff_t WIDTH = NR<Plain<T>>, BYTES = WIDTH * sizeof(T);
    Tile rest = copy_of(*whole);
    for (; rest.rows >= MR; rest.rows -= MR) {
        Tile tile = copy_of(rest);
        for (tile.rows = MR; tile.cols >= WIDTH; tile.cols -= WIDTH) {
            UNROLLED for (int i = 0; i < MR; i++)
                UNROLLED for (int at = CACHE_LINE - 1; at < BYTES; at += CACHE_LINE)
                    __builtin_prefetch(tile.c + i * tile.c_stride + at);
            multiply_tile<Plain<T>, MR, TILE_VECTORS, false>(tile);
            tile.b += tile.b_step, tile.c += BYTES;
        }
        if (tile.cols) {
            const Tile edge = copy_of(tile);
            microkernel<Plain<T>>(&edge);
        }
        rest.a += MR * rest.a_stride, rest.c += MR * rest.c_stride;
    }
    if (rest.rows) strips<Plain<T>>(&rest);
}

}  // namespace
