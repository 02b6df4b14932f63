// A few rows of floats by block-quantized weights. Each weight is dequantized in a register, used
// for every row of the tile, and never stored, so the kernel reads only the codes and their scales.
#pragma once
#include "../weights/strips.h"

namespace {

// Four sums hide much of an FMA's latency. More rows, or offsets, leave registers for fewer.
constexpr int float_vectors(int rows, bool offsets) {
    if (REGISTERS == 32) return rows <= 2 ? 4 : rows == 8 && offsets ? 1 : 2;
    return offsets ? (rows == 1 ? 2 : 1) : rows == 1 ? 4 : 2;
}

template <int Bits, bool Offsets, int Rows>
NOINLINE void float_strip(const Tile &strip, const Records &b) {
    constexpr int VECTORS = float_vectors(Rows, Offsets), STEPS = CODES_PER_WORD<Bits>;
    const BlockFormat format = b.format;
    const ptrdiff_t a_stride = strip.a_stride;
    for_each_tile<Rows, VECTORS>(strip, b, [&](auto columns, auto &sums) INLINE_LAMBDA {
        const char *a = strip.a;
        for (ptrdiff_t left = strip.depth; left > 0; left -= format.size, columns.next_block()) {
            Dequantizer<Bits, Offsets> dequantize[VECTORS];
            UNROLLED for (int v = 0; v < VECTORS; v++) dequantize[v].read(columns[v], format);
            const ptrdiff_t count = (min(left, format.size) + STEPS - 1) / STEPS;
            columns.prefetch_line(count);  // the scales

            for (ptrdiff_t word = 0; word < count; word++) {
                columns.prefetch_line(word);
                Words words[VECTORS];
                UNROLLED for (int v = 0; v < VECTORS; v++) words[v] = columns[v].words(word);
                UNROLLED for (int step = 0; step < STEPS; step++, a += sizeof(float)) {
                    Floats weights[VECTORS];
                    UNROLLED for (int v = 0; v < VECTORS; v++)
                        weights[v] = dequantize[v](words[v], step);
                    UNROLLED for (int i = 0; i < Rows; i++) {
                        const Floats element = broadcast(load<float>(a + i * a_stride));
                        UNROLLED for (int v = 0; v < VECTORS; v++)
                            sums[i][v] = multiply_add(element, weights[v], sums[i][v]);
                    }
                }
            }
        }
    });
}

template <int Bits, bool Offsets>
void cover_with_floats(const Tile &tile, const Records &b) {
    constexpr int TALL = REGISTERS == 32 || Offsets ? 4 : 3;
    constexpr int TALLEST = REGISTERS == 32 ? 8 : TALL;
    cover(tile, b,
          {{TALLEST, float_strip<Bits, Offsets, TALLEST>},
           {TALL, float_strip<Bits, Offsets, TALL>},
           {2, float_strip<Bits, Offsets, 2>},
           {1, float_strip<Bits, Offsets, 1>}});
}

// Any rows and columns.
template <class F>
void multiply_floats(const Tile *tile) {
    const Records b = records_of(*tile, product_of(*tile).block_format);
    with_format(b.format, [&](auto bits, auto offsets) {
        in_pieces(*tile, b, cover_with_floats<bits, offsets>);
    });
}

#ifdef BYTE_TO_TOP
// One row uses a weight only once, so dequantizing it is most of the work. This does less of that.
// It leaves a signed code in the top bits of its word, where it counts 2^24 or 2^28 times too much,
// and applies that factor and the scale once, to the sum of a block.
template <int Bits>
NOINLINE void float_streams(const Tile row, const Records records) {
    constexpr int STEPS = CODES_PER_WORD<Bits>;
    const BlockFormat format = records.format;
    for_each_record(row, records, [&](const Record &b, ptrdiff_t p, auto &totals) INLINE_LAMBDA {
        const ptrdiff_t count = (min(row.depth - p, format.size) + STEPS - 1) / STEPS;
        const char *a = row.a + p * sizeof(float);
        Floats sums[RECORD_VECTORS][2] = {};
        for (ptrdiff_t word = 0; word < count; word++) {
            prefetch_stream(b[0].record + word * CACHE_LINE);
            UNROLLED for (int step = 0; step < STEPS; step++, a += sizeof(float))
                UNROLLED for (int v = 0; v < RECORD_VECTORS; v++) {
                    Words bytes = b[v].words(word) ^ TOP_BITS<Bits>;
                    if (Bits == 4) bytes = (step < 4 ? bytes << 4 : bytes) & 0xf0f0f0f0;
                    const Floats codes = to_floats((Ints)byte_to_top(bytes, step % 4));
                    Floats &sum = sums[v][step % 2];
                    sum = multiply_add(broadcast(load<float>(a)), codes, sum);
                }
        }
        prefetch_stream(b[0].record + count * CACHE_LINE);  // the scales
        UNROLLED for (int v = 0; v < RECORD_VECTORS; v++) {
            const Floats sum = (sums[v][0] + sums[v][1]) * (1.f / (1 << (32 - Bits)));
            totals[v] = multiply_add(sum, b[v].scale(format), totals[v]);
        }
    });
}

template <class F>
void one_row_of_floats(const Tile *tile) {
    const Records b = records_of(*tile, product_of(*tile).block_format);
    // A block's sum is up to 2^38 times the largest element of a, and must not overflow.
    int too_large = 0;
    for (ptrdiff_t p = 0; p < tile->depth; p++)
        too_large |= __builtin_fabsf(load<float>(tile->a + p * sizeof(float))) > 0x1p80f;
    if (too_large || b.format.offset) multiply_floats<F>(tile);
    else if (b.format.bits == 4) float_streams<4>(*tile, b);
    else float_streams<8>(*tile, b);
}
#endif

struct Codes : Weights {
    static constexpr Why NAME = "codes";
    static constexpr Why WHY = "b is used too little to unpack, so it is dequantized in registers";
    static constexpr int FORMATS = WEIGHTS, REFUSES = FIXED_ORDER;
    static constexpr ptrdiff_t MOST_ROWS = 32;

    Why loses() const { return m > MOST_ROWS ? "so many rows repay unpacking b" : nullptr; }

    template <class F>
    void offer(Plan &plan) const {
        USE_KERNEL(multiply_floats<F>);
#ifdef BYTE_TO_TOP
        if (streams()) USE_KERNEL(one_row_of_floats<F>);
#endif
        use_records(plan), complete(plan);
    }
};

}  // namespace
