// 8-bit integers, four steps of k at a time, for CPUs with VNNI or Arm's sdot. The instruction set
// has defined add_quad_products. Its bytes of b are signed, and those of a unsigned unless it has
// defined SIGNED_QUADS.
//
// Other signs are moved into range by 128, which is only a change of zero point. The zero points
// then come out of the sum over k:
//
//     sum (a - za)(b - zb)  =  sum a b  -  za * sum b  -  (sum a - k za) * zb
//
// The last two terms are themselves a product of depth 2. So packing appends two 32-bit numbers to
// each row of a and each column of b, and the plain 32-bit kernel adds their product.
#pragma once
#include "pairs.h"
#include "weights.h"

namespace {

#ifdef SIGNED_QUADS
using QuadByte = int8_t;
#else
using QuadByte = uint8_t;
#endif

struct Quads {
    static constexpr int ID = QUADS;
    using Op = Quads;
    using Lane = uint32_t;
    using Element = uint8_t;
    static constexpr ptrdiff_t GROUP = 4, BYTES = 4, WIDTH = NR<Plain<uint32_t>>;

    static INLINE Words step(Words a, Words b, Words sum) { return add_quad_products(a, b, sum); }

    static INLINE void place(const char *__restrict rows, ptrdiff_t stride, char *__restrict to) {
        for (ptrdiff_t j = 0; j < WIDTH; j++)
            UNROLLED for (int p = 0; p < 4; p++) to[4 * j + p] = rows[p * stride + j];
    }
};

inline Packed pack_quad_rows(const Operand *x, ptrdiff_t i, ptrdiff_t j, ptrdiff_t rows,
                            ptrdiff_t depth, char *buffer) {
    const Packed block = convert_rows<Quads>(x, i, j, rows, depth, buffer);
    const int shift = 128 * (is_signed(x->matrix.dtype) - std::is_signed_v<QuadByte>);
    for (ptrdiff_t row = 0; row < rows; row++) {
        uint8_t *bytes = (uint8_t *)buffer + row * block.stride;
        uint32_t sum = 0, zero = zero_point_at(x, i + row, 0) + shift;
        for (ptrdiff_t p = 0; p < depth; p++) sum += QuadByte(bytes[p] ^= shift);
        store(bytes + round_up(depth, 4), zero);
        store<uint32_t>(bytes + round_up(depth, 4) + 4, sum - depth * zero);
    }
    return block;
}

inline Packed pack_quad_slivers(const Operand *x, ptrdiff_t i, ptrdiff_t j, ptrdiff_t depth,
                               ptrdiff_t cols, char *buffer) {
    const ptrdiff_t steps = (depth + 3) / 4, sliver_stride = (steps + 2) * SLIVER_STRIDE;
    fill_slivers<Quads>(*x, i, j, depth, cols, buffer, sliver_stride);
    const uint32_t shift = x->matrix.dtype == DT_INT8 ? 0 : 128;
    const Words ones = broadcast(0x01010101u);
    // The bytes past the end of k are 0, and must stay so.
    const Words last_ones = ones >> (int)(8 * (4 * steps - depth));

    for (ptrdiff_t col = 0; col < cols; col += LANES<uint32_t>) {
        char *at = buffer + col / Quads::WIDTH * sliver_stride + col % Quads::WIDTH * 4;
        Words sums = {}, zeros = {};
        for (ptrdiff_t step = 1; step <= steps; step++, at += SLIVER_STRIDE) {
            const Words quads = load<Words>(at) ^ (step < steps ? ones : last_ones) * shift;
            sums = add_quad_products(ones, quads, sums);
            store(at, quads);
        }
        for (ptrdiff_t lane = 0; lane < min(LANES<uint32_t>, cols - col); lane++)
            zeros[lane] = zero_point_at(x, 0, j + col + lane) - shift;
        store(at, -sums);
        store(at + SLIVER_STRIDE, -zeros);
    }
    return {buffer, SLIVER_STRIDE, sliver_stride};
}

inline void quad_kernel(const Tile *tile) {
    in_groups<Quads, microkernel<Quads>>(tile);
    const ptrdiff_t steps = (tile->depth + 3) / 4;
    Tile correction = *tile;
    correction.a += 4 * steps, correction.b += steps * tile->b_stride;
    correction.depth = 2, correction.a_step = 4, correction.accumulate = true;
    microkernel<Plain<uint32_t>>(&correction);
}

inline Family quad_family() {
    Family family = family_of<Quads>("quads", DT_UINT32, 0.5);
    family.takes = 1 << DT_BOOL | 1 << DT_INT8 | 1 << DT_UINT8, family.native = 0;
    family.least_rows = 16;  // Packing also sums the bytes. This number is a guess.
    family.tile = quad_kernel;
    family.pack_rows = pack_quad_rows, family.pack_slivers = pack_quad_slivers;
    return family;
}

// The Dot of paths/rounded.h. Its sums have 32 bits.
struct QuadDot {
    static constexpr int BITS = 8, SIGNED = std::is_signed_v<QuadByte>;
    static constexpr int UNROLL = VECTOR_BYTES == 16 ? 2 : 8;  // More would spill on Arm.
    static INLINE uint32_t correction(uint32_t x, uint32_t y) { return -MIDDLE<8> * (x + y); }
    template <int Bits>
    static INLINE Words start(Words x) {
        return (Words)((Ints)x >> (8 - Bits));
    }
    static INLINE Words step(Words codes, Words a, Words sums) {
        return SIGNED ? add_quad_products(a, codes, sums) : add_quad_products(codes, a, sums);
    }
    static INLINE Words end(Words sums, uint32_t, Words) { return sums; }
};

inline void add_quads(Isa *isa) {
    isa->cheaper[isa->cheaper_count++] = quad_family();
    isa->rounded_weights = rounded_family<QuadDot>(0.4);
}

// VNNI also multiplies and adds pairs in one instruction, so those get cheaper too.
inline void add_vnni(Isa *isa) {
    isa->cheaper[isa->cheaper_count++] = pair_family(0.75);
    add_quads(isa);
}

}  // namespace
