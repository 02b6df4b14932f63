// A few rows of floats by block-quantized weights. Each weight is dequantized in a register, used
// for every row of the tile, and never stored, so the kernel reads only the codes and their scales.
#pragma once
#include "block_tiles.h"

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

// Any rows and columns. The tile's b is the address of the Operand.
inline void multiply_floats(const Tile *tile) {
    const Records b = records_at(*(const Operand *)tile->b, tile->p, tile->j, tile->cols);
    with_format(b.format, [&](auto bits, auto offsets) {
        in_pieces(*tile, b, cover_with_floats<bits, offsets>);
    });
}

// The kernel reads whole words of b, so each row of a ends in zeros.
inline Block pack_padded_rows(const Operand *a, ptrdiff_t i, ptrdiff_t p, ptrdiff_t rows,
                              ptrdiff_t depth, char *buffer) {
    const ptrdiff_t stride = padded_row_bytes(depth, sizeof(float));
    read_block<float>(*a, i, p, rows, depth, buffer, stride);
    for (ptrdiff_t row = 0; row < rows; row++)
        memset(buffer + row * stride + depth * sizeof(float), 0, CODES_PER_WORD<4> * sizeof(float));
    return {buffer, stride, sizeof(float)};
}

inline Family block_float_family() {
    Family family = {};
    family.sums = DT_FLOAT32, family.cost = 1, family.mr = MR, family.nr = NR<Plain<float>>;
    family.lanes = LANES<float>, family.a_bytes = family.b_bytes = sizeof(float);
    family.pack_rows = pack_padded_rows, family.strips = multiply_floats;
    family.pack_slivers = unpack_slivers, family.tile = microkernel<Plain<float>>;
    return family;
}

}  // namespace
