// What the two paths for a matrix unit share: its kernel, and its block sizes.
#pragma once
#include "unit_rows.h"

namespace {

// Compute any number of tiles. Each one's sums wait in a buffer, and go to the result while the
// unit works on the next.
//
// The unit is set up for each call, and not for a whole task. Between two calls Python may run a
// signal handler, which could multiply matrices too and so release it.
template <class U, class Sum, int AParts, int BParts, bool Shifted>
NOINLINE void unit_strips(const Tile *whole) {
    const Tile tile = *whole;
    const KernelContext &context = *(const KernelContext *)tile.context;
    const Plan &plan = *context.plan;
    const Matrix *x = context.product->matrix;
    const Operand all_of_a = {x[ROLE_A], x[ROLE_A_ZERO]};
    const bool packs_a = plan.a.copy == COPY_IN_KERNEL;
    const ptrdiff_t steps = ceil_div(tile.depth * (KIND<Sum> == REAL ? 2 : 1), U::STEP_BYTES);
    const ptrdiff_t line = steps * U::STEP_BYTES, share = ceil_div(U::ROWS, steps);

    alignas(64) Sum sums[U::ROWS][U::COLS];
    const bool rounds = plan.kernel_rounds && tile.p + tile.depth == plan.product.k;
    // Sums that only this kernel reads lie tile after tile, and so stream through the caches.
    constexpr ptrdiff_t ROW = sizeof sums[0];
    const ptrdiff_t c_stride = plan.kernel_rounds ? ROW : tile.c_stride;
    const ptrdiff_t c_step = plan.kernel_rounds ? sizeof sums : ROW;
    PendingRows<U, Sum, Shifted> last = {rounds, rounds ? x[ROLE_OUT].row_stride : c_stride,
                                         c_stride, plan.kernel_rounds ? 8 * ROW : ROW};

    U::begin();
    for (ptrdiff_t i = 0; i < tile.rows; i += U::ROWS) {
        const ptrdiff_t top = tile.i + i, rows = min(U::ROWS, tile.rows - i);
        const char *a = packs_a ? context.a_buffer : tile.a + i * tile.a_stride;
        if (packs_a) {
            while (Shifted && last.count) last.write();  // They need the end of the last sliver.
            plan.a.pack(&all_of_a, top, tile.p, rows, tile.depth, context.a_buffer);
        }
        ComingRows next(x[ROLE_A], top + rows, tile.p,
                        packs_a ? min(U::ROWS, plan.product.m - top - rows) : 0, tile.depth,
                        ceil_div(tile.cols, U::COLS) * steps);

        for (ptrdiff_t j = 0; j < tile.cols; j += U::COLS) {
            const char *b = tile.b + j / U::COLS * tile.b_step;
            char *c = tile.c + i * tile.c_stride + j / U::COLS * c_step;
            const ptrdiff_t cols = min(U::COLS, tile.cols - j);
            if (plan.tasks.triangle && tile.j + j + cols <= top) {
                // The mirror will fill these in, but the epilogue reads them first.
                for (ptrdiff_t row = 0; row < rows && !tile.accumulate; row++)
                    memset(c + row * c_stride, 0, cols * sizeof(Sum));
                continue;
            }
            U::template multiply<AParts, BParts>(steps, a, b, sums, [&]() INLINE_LAMBDA {
                NOT_UNROLLED for (ptrdiff_t n = min(share, last.count); n > 0; n--) last.write();
                next.fetch();
            });
            last.sums = sums[0], last.earlier = tile.accumulate ? c : nullptr;
            last.to = rounds ? address(&x[ROLE_OUT], top, tile.j + j) : c, last.count = rows;
            last.a_end = a + U::ROWS * line, last.b_end = b + U::COLS * line;
            if (cols < U::COLS) last.write_ragged(last, cols), last.count = 0;
        }
    }
    U::end();
    while (last.count) last.write();
}

struct UnitStrips : Request {
    static constexpr int REFUSES = FIXED_ORDER;

    Why loses_unless(bool repays) const {
        if (!cpu.matrix_unit) return "the vector instructions are as quick on this CPU";
        return repays ? nullptr : "it is too small or too thin to repay packing for the unit";
    }

    Why mistreats() const { return is_integer() ? nullptr : out_of_range(&call); }

    // A sliver of a stays in L1, and a block of b in L2. Both sizes are of a packed element.
    void complete(Plan &plan, ptrdiff_t a_bytes, ptrdiff_t b_bytes) const {
        constexpr ptrdiff_t ROW_BYTES = 1024, LARGEST_BLOCK = 1 << 20, TALLEST_PANEL = 2048;
        constexpr ptrdiff_t WORK_A_CALL = 1 << 24, MOST_ROWS_A_CALL = 256;  // to repay `begin`
        const ptrdiff_t mr = family.mr, nr = family.nr;
        const ptrdiff_t deepest = round_down(ROW_BYTES / a_bytes, 4 * K_UNIT);
        const ptrdiff_t kc = round_up(even_step(k, deepest, K_UNIT), K_UNIT);
        ptrdiff_t widest = min(cpu.l2 / 2, LARGEST_BLOCK) / (kc * b_bytes);
        // With few rows, packing b is most of the time, and is quicker into a small block.
        if (m <= 2 * SHORT) widest = min(widest, 256);
        const ptrdiff_t nc = even_step(n, round_down(widest, nr), nr);
        const ptrdiff_t rows = round_down(min(WORK_A_CALL / (kc * nc), MOST_ROWS_A_CALL), mr);

        // To pack rows again for each block of b is quicker than to keep a panel beyond L2.
        const bool in_rows = a.col_stride == itemsize(a.dtype) && !a.swapped;
        const bool keeps_panel = n > nc && (m * kc * a_bytes <= cpu.l2 / 4 || !in_rows);
        const ptrdiff_t mc = round_up(keeps_panel ? even_step(m, TALLEST_PANEL, mr) : m, mr);
        plan.sizes = {min(rows, mc), nc, mc, kc, nc};
        plan.a.copy = keeps_panel ? COPY : COPY_IN_KERNEL, plan.b.copy = COPY;
        share_work(&plan, product.block_format.bits ? Cuts{mr, nr, 0} : usual_cuts(plan));
        plan.kernel_rounds = out.dtype == DT_BFLOAT16 && out.col_stride == 2 && !out.swapped &&
                             !has_epilogue(&product) && !plan.part_bytes;
        size_buffers(&plan);
    }
};

}  // namespace
