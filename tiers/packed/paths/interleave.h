// A few rows by a b of 8 or 16 bits, for the instructions that take several steps of k in a lane.
//
// Packing such a b interleaves its rows, and takes about as long as multiplying 8 rows of a by it.
// So, as in overlap.h, the first tile of each sliver packs it on the way, for the tiles below.
#pragma once
#include "../formats/packers.h"
#include "../plan/request.h"

namespace {

constexpr int FIRST_ROWS = 4;            // The other registers are needed for interleaving.
constexpr ptrdiff_t COPIED_STEPS = 256;  // the most in a sliver's copy, which is on the stack

// The first tile of a sliver of Stored numbers. If it has several rows, it also prefetches what
// lies `ahead` of them. One row reads so quickly that prefetches only get in its way.
template <class F, class Stored, int Rows = FIRST_ROWS>
NOINLINE void first_tile(const Tile *given, ptrdiff_t ahead, char *copy) {
    if constexpr (Rows > 1)
        if (given->rows < Rows) return first_tile<F, Stored, Rows - 1>(given, ahead, copy);
    using V = Vector<typename F::Lane>;
    Tile tile = *given;
    tile.depth /= F::GROUP, tile.a_step = sizeof(typename F::Lane);
    V step[TILE_VECTORS], sums_of_b[TILE_VECTORS] = {};
    struct FromZero : F {  // The correction in quads.h is not known until b has been read.
        static INLINE V start(const Tile &, int, int) { return V{}; }
    };
    tile_reading<FromZero, Rows, TILE_VECTORS>(tile, [&](ptrdiff_t p, int v) INLINE_LAMBDA {
        if (v == 0) {
            const char *rows = tile.b + p * F::GROUP * tile.b_stride;
            UNROLLED for (size_t at = 0; at < F::WIDTH * sizeof(Stored); at += CACHE_LINE)
                UNROLLED for (int row = 0; row < F::GROUP && Rows > 1; row++)
                    __builtin_prefetch(rows + row * tile.b_stride + at + ahead);
            F::template place<Stored>(rows, tile.b_stride, (char *)step);
        }
        if constexpr (F::ID == QUADS) {  // Bytes move into range, and are summed: see quads.h.
            if (std::is_unsigned_v<Stored>) step[v] ^= 128 * F::ones();
            sums_of_b[v] = F::step(F::ones(), step[v], sums_of_b[v]);
        }
        if (Rows == FIRST_ROWS) store(copy + p * SLIVER_STRIDE + v * VECTOR_BYTES, step[v]);
        return step[v];
    });
    if constexpr (F::ID == QUADS)
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++)
            store(copy + tile.depth * SLIVER_STRIDE + v * VECTOR_BYTES, -sums_of_b[v]);
}

// Any number of rows and columns.
template <class F, class Stored>
void interleave(const Tile *whole) {
    const Family &family = *plan_of(*whole).family;
    const Matrix *x = product_of(*whole).matrix;
    // Memory runs down a sliver of a prepacked b, and otherwise on into the next slivers.
    const ptrdiff_t ahead = product_of(*whole).sliver_width ? 2048 : 128;
    alignas(64) char copy[(COPIED_STEPS + 2) * SLIVER_STRIDE];
    for (ptrdiff_t j = 0; j < whole->cols; j += F::WIDTH) {
        Tile tile = copy_of(*whole);
        tile.cols = min(F::WIDTH, whole->cols - j);
        tile.b += j / F::WIDTH * tile.b_step, tile.c += j * sizeof(typename F::Lane);
        Operand sliver = {x[ROLE_B], x[ROLE_B_ZERO]};
        sliver.matrix.data = (char *)tile.b;
        if (x[ROLE_B_ZERO].data) sliver.zero_point.data = address(&x[ROLE_B_ZERO], 0, tile.j + j);

        const bool is_whole = tile.cols == F::WIDTH && tile.depth % F::GROUP == 0;
        if (is_whole) first_tile<F, Stored>(&tile, ahead, copy);
        else family.pack_slivers(&sliver, 0, 0, tile.depth, tile.cols, copy);
        tile.b = copy, tile.b_stride = SLIVER_STRIDE;
        if (is_whole) {
            if constexpr (F::ID == QUADS) {
                // A tile of no depth, at the end of k, adds only the correction.
                Tile end = copy_of(tile);
                end.a += tile.depth, end.b += tile.depth / 4 * SLIVER_STRIDE;
                end.rows = min(tile.rows, FIRST_ROWS), end.depth = 0, end.accumulate = true;
                if (F::has_zb(tile))
                    F::store_zb(&sliver, 0, F::WIDTH, (char *)end.b + SLIVER_STRIDE);
                microkernel<F>(&end);
            }
            tile.a += FIRST_ROWS * tile.a_stride, tile.c += FIRST_ROWS * tile.c_stride;
            tile.rows -= FIRST_ROWS;
        }
        if (tile.rows > 0) family.strips(&tile);
    }
}

struct Interleave : Request {
    static constexpr Why NAME = "interleave";
    static constexpr Why WHY = "packing b takes as long as using it, so the kernel does both";
    static constexpr int FORMATS = PAIRS | QUADS, REFUSES = TRIANGLE;

    Why cannot() const {
        if (b.swapped || b.dtype == DT_BOOL || itemsize(b.dtype) > size)
            return "it cannot read b's dtype";
        if (b.col_stride != itemsize(b.dtype)) return "b is not in contiguous rows";
        if (product.sliver_width && product.sliver_width != family.nr)
            return "b is in slivers of another width";
        const bool must_subtract = product.matrix[ROLE_B_ZERO].data && family.group == 2;
        return must_subtract ? "it cannot subtract a zero point" : nullptr;
    }

    Why loses() const {
        if (n < family.nr || k < DOT_DEPTH) return "b is small";
        return m > SHORT ? "so many rows repay packing b" : nullptr;
    }

    template <class F>
    void offer(Plan &plan) const {
        if constexpr (F::ID != QUADS) USE_KERNEL(interleave<F, uint16_t>);
        if constexpr (F::ID != BFLOAT_PAIRS) {
            if (b.dtype == DT_INT8) USE_KERNEL(interleave<F, int8_t>);
            if (b.dtype == DT_UINT8) USE_KERNEL(interleave<F, uint8_t>);
        }
        plan.a = rows_of_a();
        plan.b = {product.sliver_width ? prepacked_slivers : in_place, NO_COPY};
        // Rows of b that lie apart are slow to read side by side, which only more rows of a hide.
        const ptrdiff_t longest = COPIED_STEPS * F::GROUP;
        const ptrdiff_t kc = product.sliver_width ? longest : m > FIRST_ROWS ? longest / 2 : 32;
        plan.sizes = sizes_for(&family, m, n, even_step(k, kc, 16));
        plan.sizes.mr = plan.sizes.mc, plan.sizes.nr = plan.sizes.nc;
        complete(plan, usual_cuts(plan));
    }
};

}  // namespace
