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
                    Floats *row = sums + i * PANEL_VECTORS;
                    UNROLLED for (int v = 0; v < PANEL_VECTORS; v++)
                        row[v] = multiply_add(element, weights[v], row[v]);
                }
            }
    };
    for_each_tile<Rows>(strip, b, length, multiply);
}

template <bool Offsets>
void cover_with_floats(const Tile &tile, const Records &b) {
    constexpr int TALL = REGISTERS / 4;
    cover(tile, b, widening_for_floats(b.format), TALL,
          {float_strip<Offsets, TALL>, float_strip<Offsets, 3>, float_strip<Offsets, 2>,
           float_strip<Offsets, 1>});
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

// For up to three rows, dequantizing is most of the work, and without an offset this does less of
// that. It leaves a signed code in the top byte of its word, where it counts 2^24 times too much,
// and applies that factor and the scale once, to the sum of a run.
template <class D, bool Offsets, int Rows = 1>
NOINLINE void float_streams(const Tile tile, const Records b) {
    constexpr int SUMS = Rows * STREAM_VECTORS, TURNS = SUMS < 4 ? 2 : 1;
    for_each_run<D, Rows>(tile, b, [&](auto &rows, auto &runs, Floats *totals) INLINE_LAMBDA {
        Numbers numbers[STREAM_VECTORS];
        UNROLLED for (int v = 0; v < STREAM_VECTORS; v++)
            if (Offsets) numbers[v] = runs[v].template numbers<D>(b.format);
        Floats sums[SUMS][2] = {};  // Few sums would wait for each other, so they take turns.
        NOT_UNROLLED for (size_t pair = 0, at = 0; pair < D::LENGTH / 8; pair++)
            UNROLLED for (int step = 0; step < 8; step++, at += sizeof(float))
                UNROLLED for (int v = 0; v < STREAM_VECTORS; v++) {
                    const Words quad = D::quad(runs[v].words(), 2 * pair + step / 4);
                    const Words top = byte_to_top(add_to_bytes(quad, -MIDDLE<D::BITS>), step % 4);
                    const Floats weights = Offsets ? dequantize<true>(numbers[v], quad, step % 4)
                                                   : to_floats((Ints)top);
                    UNROLLED for (int i = 0; i < Rows; i++) {
                        Floats &sum = sums[i * STREAM_VECTORS + v][step % TURNS];
                        sum = multiply_add(broadcast(load<float>(rows[i] + at)), weights, sum);
                    }
                }
        UNROLLED for (int v = 0; v < STREAM_VECTORS; v++) {
            if (!Offsets) numbers[v] = runs[v].template numbers<D>(b.format);  // to spare registers
            UNROLLED for (int t = v; t < SUMS; t += STREAM_VECTORS) {
                const Floats sum = sums[t][0] + sums[t][1];
                totals[t] = Offsets ? totals[t] + sum
                                    : multiply_add(sum * 0x1p-24f, numbers[v].scale, totals[t]);
            }
        }
    });
}

template <class F>
void few_rows_of_floats(const Tile *tile) {
    // A run's sum is up to 2^36 times the largest element of a, and must not overflow.
    int too_large = 0;
    for (ptrdiff_t i = 0; i < tile->rows; i++) {
        const char *row = tile->a + i * tile->a_stride;
        for (ptrdiff_t p = 0; p < tile->depth; p++)
            too_large |= __builtin_fabsf(load<float>(row + p * sizeof(float))) > 0x1p80f;
    }
    if (too_large) return multiply_floats<F>(tile);
    const Records b = records_of(*tile);
    with_decoder(b.format, [&](auto decoder) {
        using D = decltype(decoder);
        if (tile->rows == 1 && !b.format.offset) return float_streams<D, false>(*tile, b);
        if constexpr (IS_PLAIN<D>) {
            if (tile->rows == 1) return float_streams<D, true>(*tile, b);
            if (tile->rows == 2 && !b.format.offset) return float_streams<D, false, 2>(*tile, b);
            if (tile->rows == 3 && !b.format.offset) return float_streams<D, false, 3>(*tile, b);
        }
        multiply_floats<F>(tile);
    });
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
        if (m <= 3) USE_KERNEL(few_rows_of_floats<F>);
        plan.a = {with_decoder(product.block_format,
                               [](auto d) -> PackFn { return pack_padded_rows<d.LENGTH>; }),
                  COPY};
        use_records(plan), complete(plan);
    }
};

}  // namespace
