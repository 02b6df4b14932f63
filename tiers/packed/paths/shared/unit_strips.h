// What the two paths for a matrix unit share: its kernel, and its block sizes.
#pragma once
#include "../../formats/steps.h"

namespace {

// Compute any number of tiles. Each one's sums wait in a buffer, and go to c while the unit works
// on the next. If Shifted, the slivers end in the corrections of formats/signed_bytes.h.
//
// The unit is set up for each call, and not for a whole task. Between two calls Python may run a
// signal handler, which could multiply matrices too and so release it.
template <class U, class Sum, int AParts, int BParts, bool Shifted>
NOINLINE void unit_strips(const Tile *whole) {
    using V = Vector<Sum>;
    const Tile tile = *whole;
    const ptrdiff_t steps = ceil_div(tile.depth * (KIND<Sum> == REAL ? 2 : 1), U::STEP_BYTES);
    const bool only_upper = plan_of(tile).tasks.triangle;
    alignas(64) Sum sums[U::ROWS][U::COLS];
    struct {
        char *c;
        const char *a_end, *b_end;
        ptrdiff_t rows, cols;
    } last = {};

    auto write = [&](ptrdiff_t top, ptrdiff_t bottom) INLINE_LAMBDA {
        for (ptrdiff_t i = top; i < min(bottom, last.rows); i++)
            UNROLLED for (int j = 0; j < U::COLS; j += LANES<Sum>) {
                const ptrdiff_t lanes = min(last.cols - j, LANES<Sum>);
                if (lanes <= 0) break;
                char *to = last.c + i * tile.c_stride + j * sizeof(Sum);
                V x = load<V>(&sums[i][j]);
                UNROLLED for (int term = 0; term < 2 * Shifted; term++)
                    x += load<Sum>(last.a_end + (term * U::ROWS + i) * sizeof(Sum)) *
                         load<V>(last.b_end + (term * U::COLS + j) * sizeof(Sum));
                if (tile.accumulate) x += load_part<Sum>(to, lanes);
                store_part<Sum>(to, x, lanes);
            }
    };

    U::begin();
    for (ptrdiff_t i = 0; i < tile.rows; i += U::ROWS)
        for (ptrdiff_t j = 0; j < tile.cols; j += U::COLS) {
            const char *a = tile.a + i * tile.a_stride, *b = tile.b + j / U::COLS * tile.b_step;
            char *c = tile.c + i * tile.c_stride + j * sizeof(Sum);
            const ptrdiff_t rows = min(U::ROWS, tile.rows - i), cols = min(U::COLS, tile.cols - j);
            if (only_upper && tile.j + j + cols <= tile.i + i) {
                // The mirror will fill these in, but the epilogue reads them first.
                for (ptrdiff_t row = 0; row < rows && !tile.accumulate; row++)
                    memset(c + row * tile.c_stride, 0, cols * sizeof(Sum));
                continue;
            }
            auto meanwhile = [&](ptrdiff_t top, ptrdiff_t bottom) INLINE_LAMBDA {
                write(top, bottom);
                UNROLLED for (int at = 0; at < U::COLS * (int)sizeof(Sum); at += CACHE_LINE)
                    prefetch(c + top * tile.c_stride + at, bottom - top, tile.c_stride);
            };
            U::template multiply<AParts, BParts>(steps, a, b, sums, meanwhile);
            const ptrdiff_t line = steps * U::STEP_BYTES;
            last = {c, a + U::ROWS * line, b + U::COLS * line, rows, cols};
        }
    U::end();
    write(0, U::ROWS);
}

struct UnitStrips : Request {
    static constexpr int REFUSES = FIXED_ORDER;

    // The unit was timed from 32 rows up, and in three parts from 128. Between those, this guesses.
    Why loses_with(ptrdiff_t products_of_parts) const {
        constexpr ptrdiff_t LEAST_SIDE = 32, LEAST_DEPTH = 64;
        if (!cpu.matrix_unit) return "the vector instructions are as quick on this CPU";
        const bool is_thin = min(m, n) < LEAST_SIDE * products_of_parts || k < LEAST_DEPTH;
        return is_thin ? "it is too thin to repay packing for the matrix unit" : nullptr;
    }

    Why mistreats() const { return is_integer() ? nullptr : out_of_range(&call); }

    // The block sizes are those that were quickest on an Emerald Rapids: b takes half of its L2.
    void complete(Plan &plan, ptrdiff_t b_bytes) const {
        constexpr ptrdiff_t TALLEST = 2048, LARGEST_BLOCK = 1 << 20;
        constexpr ptrdiff_t WORK_A_CALL = 1 << 24, MOST_ROWS_A_CALL = 256;  // to repay `begin`
        const ptrdiff_t mr = family.mr, nr = family.nr, deepest = is_integer() ? 2048 : 512;
        const bool in_blocks = product.block_format.bits;
        const ptrdiff_t kc = round_up(even_step(k, deepest, K_UNIT), K_UNIT);
        const ptrdiff_t room = min(cpu.l2 / 2, LARGEST_BLOCK);
        const ptrdiff_t nc = even_step(n, round_down(room / (kc * b_bytes), nr), nr);
        const ptrdiff_t mc = round_up(even_step(m, TALLEST, mr), mr);
        const ptrdiff_t rows = round_down(min(WORK_A_CALL / (kc * nc), MOST_ROWS_A_CALL), mr);
        plan.sizes = {min(rows, mc), nc, mc, kc, nc};
        plan.a.copy = plan.b.copy = COPY;
        Request::complete(plan, in_blocks ? Cuts{mr, nr, 0} : usual_cuts(plan));
    }
};

}  // namespace
