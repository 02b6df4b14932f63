// A few rows of floats by block-quantized weights. Each weight is dequantized in a register, used
// for every row of the tile, and never stored as a float.
#pragma once
#include "../weights/strips.h"

namespace {

// The kernels read whole runs of b, so each row of a ends in zeros.
template <int Length>
Packed pack_padded_rows(const Operand *a, ptrdiff_t i, ptrdiff_t p, ptrdiff_t rows, ptrdiff_t depth,
                        char *buffer) {
    const ptrdiff_t padded = round_up(depth, Length), stride = padded_row_bytes(padded, 4);
    read_block<float>(*a, i, p, rows, depth, buffer, stride);
    for (ptrdiff_t row = 0; row < rows; row++)
        memset(buffer + row * stride + 4 * depth, 0, 4 * (padded - depth));
    return {buffer, stride, 4 * Length};
}

template <bool Offsets, int Rows>
NOINLINE void float_strip(Tile &strip, const Panel &b) {
    const ptrdiff_t a_stride = strip.a_stride, length = strip.a_step / sizeof(float);
    auto multiply = [&](const char *a, auto &runs, ptrdiff_t left, auto &sums) INLINE_LAMBDA {
        const ptrdiff_t quads = ceil_div(min(left, length), 4);
        NOT_UNROLLED for (ptrdiff_t quad = 0; quad < quads; quad++)
            UNROLLED for (int step = 0; step < 4; step++, a += sizeof(float)) {
                Floats weights[PANEL_VECTORS];
                UNROLLED for (int v = 0; v < PANEL_VECTORS; v++)
                    weights[v] = dequantize<Offsets>(runs[v].numbers, runs[v].quads[quad], step);
                UNROLLED for (int i = 0; i < Rows; i++) {
                    const Floats element = broadcast(load<float>(a + i * a_stride));
                    UNROLLED for (int v = 0; v < PANEL_VECTORS; v++)
                        sums[i][v] = multiply_add(element, weights[v], sums[i][v]);
                }
            }
    };
    for_each_tile<Rows>(strip, b, length, multiply);
}

template <bool Offsets>
void cover_with_floats(const Tile &tile, const Records &b) {
    constexpr int TALL = REGISTERS / 4, MEDIUM = REGISTERS == 32 ? 3 : 2;
    cover(tile, b, widening_for_floats(b.format), TALL,
          {float_strip<Offsets, TALL>, float_strip<Offsets, MEDIUM>, float_strip<Offsets, 1>});
}

// Any rows and columns.
template <class F>
void multiply_floats(const Tile *tile) {
    const Records b = records_of(*tile);
    b.format.offset ? cover_with_floats<true>(*tile, b) : cover_with_floats<false>(*tile, b);
}

#ifndef BYTE_TO_TOP
INLINE Words byte_to_top(Words x, int i) { return x << (24 - 8 * i) & 0xff000000; }
#endif

// One row uses a weight only once, so dequantizing it is most of the work. This does less of that.
// It leaves a signed code in the top byte of its word, where it counts 2^24 times too much, and
// applies that factor and the scale once, to the sum of a run.
template <class D>
NOINLINE void float_streams(const Tile row, const Records b) {
    for_each_run<D>(row, b, [&](auto &runs, ptrdiff_t p, auto &totals) INLINE_LAMBDA {
        NOT_UNROLLED for (int v = 0; v < RECORD_VECTORS; v++) {
            const CodeRun run = {runs[0].record, runs[0].run, v * LANES<float>};
            const char *a = row.a + p * sizeof(float);
            Floats sums[4] = {};
            UNROLLED for (int quad = 0; quad < D::LENGTH / 4; quad++) {
                const Words bytes = add_to_bytes(D::quad(run.words(), quad), -MIDDLE<D::BITS>);
                UNROLLED for (int i = 0; i < 4; i++, a += sizeof(float)) {
                    const Floats codes = to_floats((Ints)byte_to_top(bytes, i));
                    sums[i] = multiply_add(broadcast(load<float>(a)), codes, sums[i]);
                }
            }
            const Floats sum = (sums[0] + sums[1] + (sums[2] + sums[3])) * 0x1p-24f;
            totals[v] = multiply_add(sum, run.numbers<D>(b.format).scale, totals[v]);
        }
    });
}

template <class F>
void one_row_of_floats(const Tile *tile) {
    // A run's sum is up to 2^36 times the largest element of a, and must not overflow.
    int too_large = 0;
    for (ptrdiff_t p = 0; p < tile->depth; p++)
        too_large |= __builtin_fabsf(load<float>(tile->a + p * sizeof(float))) > 0x1p80f;
    if (too_large) return multiply_floats<F>(tile);
    const Records b = records_of(*tile);
    with_decoder(b.format, [&](auto decoder) { float_streams<decltype(decoder)>(*tile, b); });
}

struct Codes : Weights {
    static constexpr Why NAME = "codes";
    static constexpr Why WHY = "b is used too little to unpack, so it is dequantized in registers";
    static constexpr int FORMATS = WEIGHTS, REFUSES = FIXED_ORDER;
    static constexpr ptrdiff_t MOST_ROWS = 32;

    Why loses() const { return m > MOST_ROWS ? "so many rows repay unpacking b" : nullptr; }

    template <class F>
    void offer(Plan &plan) const {
        USE_KERNEL(multiply_floats<F>);
        if (m == 1 && !product.block_format.offset) USE_KERNEL(one_row_of_floats<F>);
        plan.a = {with_decoder(product.block_format,
                               [](auto d) -> PackFn { return pack_padded_rows<d.LENGTH>; }),
                  COPY};
        use_records(plan), complete(plan);
    }
};

}  // namespace
