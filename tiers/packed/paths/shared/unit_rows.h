// The rows of memory that a matrix unit's kernel writes and fetches while the unit works.
//
// A step of AMX takes 64 cycles, and issuing its own instructions takes most of those. So the code
// here decides nothing for each row that it could decide for a whole tile.
#pragma once
#include "../../formats/steps.h"

namespace {

// The sums of the last tile, on their way to the result.
template <class U, class Sum, bool Shifted>
struct PendingRows {
    using V = Vector<Sum>;
    static constexpr int VECTORS = U::COLS / LANES<Sum>, BYTES = U::COLS * sizeof(Sum);

    bool rounds;  // whether they become bfloat16s
    ptrdiff_t to_stride, earlier_stride;
    ptrdiff_t sums_ahead;  // from a row of sums to one that should be fetched by now
    ptrdiff_t count;
    const Sum *sums;
    char *to;
    const char *earlier;        // the sums of the earlier blocks of k, or null
    const char *a_end, *b_end;  // if Shifted, the corrections of formats/signed_bytes.h

    // Write the next row.
    template <bool Ragged = false>
    INLINE void write(ptrdiff_t cols = U::COLS) {
        V x[VECTORS];
        UNROLLED for (int v = 0; v < VECTORS; v++) {
            x[v] = load<V>(sums + v * LANES<Sum>);
            UNROLLED for (int term = 0; term < 2 * Shifted; term++)
                x[v] += load<Sum>(a_end + term * U::ROWS * sizeof(Sum)) *
                        load<V>(b_end + term * BYTES + v * VECTOR_BYTES);
        }
        if (earlier) {
            UNROLLED for (int v = 0; v < VECTORS; v++) {
                const char *from = earlier + v * VECTOR_BYTES;
                const ptrdiff_t lanes = min(cols - v * LANES<Sum>, LANES<Sum>);
                if (lanes > 0) x[v] += Ragged ? load_part<Sum>(from, lanes) : load<V>(from);
            }
            if (rounds) fetch<BYTES>(earlier + sums_ahead);
            earlier += earlier_stride;
        }
        if (KIND<Sum> == REAL && rounds) {  // The planner has seen that no sum can be a NaN.
            UNROLLED for (int v = 0; v < VECTORS / 2; v++)
                x[v] = (V)high_halves<false>(to_nearest<16>((Words)x[2 * v]),
                                             to_nearest<16>((Words)x[2 * v + 1]));
            put<Ragged, 2>(x, cols);
        } else {
            put<Ragged, sizeof(Sum)>(x, cols);
        }
        sums += U::COLS, to += to_stride, a_end += sizeof(Sum), count--;
    }

    template <bool Ragged, int Size>
    INLINE void put(const V (&x)[VECTORS], ptrdiff_t cols) {
        if (!Ragged) fetch<U::COLS * Size>(to + (Size == 2 ? 2 * U::COLS : sums_ahead));
        UNROLLED for (int v = 0; v < U::COLS * Size / VECTOR_BYTES; v++) {
            const ptrdiff_t words = min(cols * Size / 4 - v * LANES<Sum>, LANES<Sum>);
            if (!Ragged) store(to + v * VECTOR_BYTES, x[v]);
            else if (words > 0) store_part<Sum>(to + v * VECTOR_BYTES, x[v], words);
        }
        if (Ragged && Size == 2)  // The last one may be half of a word.
            memcpy(to + 2 * (cols - 1), (const char *)x + 2 * (cols - 1), 2);
    }

    // Stores that miss L1 wait for each other, so these lines go all the way there.
    template <int Bytes>
    static INLINE void fetch(const char *row) {
        UNROLLED for (int at = Bytes - 1; at >= 0; at -= CACHE_LINE) __builtin_prefetch(row + at);
    }

    NOINLINE static void write_ragged(PendingRows rows, ptrdiff_t cols) {
        while (rows.count) rows.write<true>(cols);
    }
};

// A block of a, which is fetched into L2 a few cache lines at a time.
struct ComingRows {
    const char *run;  // a row, or a column if memory runs down those
    ptrdiff_t length, stride, runs = 0;
    ptrdiff_t share, done = 0;  // the lines of one `fetch`, and the bytes of this run so far

    ComingRows(const Matrix &a, ptrdiff_t i, ptrdiff_t p, ptrdiff_t rows, ptrdiff_t depth,
               ptrdiff_t fetches) {
        const ptrdiff_t size = itemsize(a.dtype);
        const bool in_rows = a.col_stride == size;
        run = address(&a, i, p), stride = in_rows ? a.row_stride : a.col_stride;
        length = (in_rows ? depth : rows) * size + CACHE_LINE - 1;  // It may begin inside a line.
        if (rows > 0 && (in_rows || a.row_stride == size)) runs = in_rows ? rows : depth;
        share = ceil_div(runs * ceil_div(length, CACHE_LINE), fetches);
    }

    INLINE void fetch() {
        for (ptrdiff_t line = 0; line < share && runs; line++) {
            __builtin_prefetch(run + done, 0, 2);
            if ((done += CACHE_LINE) >= length) done = 0, run += stride, runs--;
        }
    }
};

}  // namespace
