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
// each row of a and each column of b, and a tile's sums start from their product.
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

    static INLINE Words ones() { return broadcast(0x01010101u); }

    // Two rounds of zipping interleave four rows. That is quick only within runs of 16 bytes, so
    // the words of each row are first dealt out to those runs.
    template <class Stored = Element>
    static INLINE void place(const char *rows, ptrdiff_t stride, char *to) {
        using Bytes = Vector<uint8_t>;
        constexpr auto lanes = std::make_index_sequence<VECTOR_BYTES>{};
        auto dealt = [](size_t word) { return word % 4 * (VECTOR_BYTES / 16) + word / 4; };
        Bytes x[4];
        UNROLLED for (int p = 0; p < 4; p++)
            x[p] = (Bytes)rearrange<Lane>(load<Vector<Lane, WIDTH>>(rows + p * stride), dealt);
        UNROLLED for (int round = 0; round < 2; round++) {
            const Bytes y[] = {zip<0, 16>(x[0], x[2], lanes), zip<1, 16>(x[0], x[2], lanes),
                               zip<0, 16>(x[1], x[3], lanes), zip<1, 16>(x[1], x[3], lanes)};
            UNROLLED for (int p = 0; p < 4; p++) x[p] = y[p];
        }
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++) store(to + v * VECTOR_BYTES, x[v]);
    }

    // What the bytes of b are moved by, to make them signed.
    static INLINE uint32_t shift_of(const Matrix &b) { return b.dtype == DT_INT8 ? 0 : 128; }

    // Whether zb may be other than 0. If not, the correction's second step is left out.
    static INLINE bool has_zb(const Tile &tile) {
        const Matrix *x = product_of(tile).matrix;
        return shift_of(x[ROLE_B]) || x[ROLE_B_ZERO].data;
    }

    // Write that step of the sliver which begins at column j.
    static void store_zb(const Operand *b, ptrdiff_t j, ptrdiff_t cols, char *to) {
        const uint32_t shift = shift_of(b->matrix);
        for (ptrdiff_t lane = 0; lane < min(cols, WIDTH); lane++)
            store<uint32_t>(to + 4 * lane, shift - zero_point_at(b, 0, j + lane));
    }

    // The correction of vector v of row i.
    static INLINE Words start(const Tile &tile, int i, int v) {
        const char *a = tile.a + i * tile.a_stride + 4 * tile.depth;
        const char *b = tile.b + v / TILE_VECTORS * tile.b_step + tile.depth * SLIVER_STRIDE;
        b += v % TILE_VECTORS * VECTOR_BYTES;
        const Words first = load<Lane>(a) * load<Words>(b);
        return has_zb(tile) ? first + load<Lane>(a + 4) * load<Words>(b + SLIVER_STRIDE) : first;
    }
};

inline Packed pack_quad_rows(const Operand *x, ptrdiff_t i, ptrdiff_t j, ptrdiff_t rows,
                            ptrdiff_t depth, char *buffer) {
    const bool is_ready = x->matrix.dtype != DT_BOOL && x->matrix.col_stride == 1 && depth % 4 == 0;
    const Packed block = is_ready ? Packed{buffer, padded_row_bytes(depth, 1), 1}
                                  : convert_rows<Quads>(x, i, j, rows, depth, buffer);
    const int shift = 128 * (is_signed(x->matrix.dtype) - std::is_signed_v<QuadByte>);
    for (ptrdiff_t row = 0; row < rows; row++) {
        uint8_t *bytes = (uint8_t *)buffer + row * block.stride;
        const char *from = is_ready ? address(&x->matrix, i + row, j) : (char *)bytes;
        Words sums = {};
        ptrdiff_t p = 0;
        for (; p + VECTOR_BYTES <= depth; p += VECTOR_BYTES) {
            const Words quads = load<Words>(from + p) ^ Quads::ones() * uint8_t(shift);
            store(bytes + p, quads);
            // Signed bytes go second. Arm's instruction also reads only one lane of the first.
            sums = std::is_signed_v<QuadByte> ? add_quad_products(Quads::ones(), quads, sums)
                                              : add_quad_products(quads, Quads::ones(), sums);
        }
        uint32_t sum = add_lanes<uint32_t>(sums), zero = zero_point_at(x, i + row, 0) + shift;
        for (; p < depth; p++) sum += QuadByte(bytes[p] = from[p] ^ shift);
        store(bytes + round_up(depth, 4), zero);
        store<uint32_t>(bytes + round_up(depth, 4) + 4, sum - depth * zero);
    }
    return block;
}

inline Packed pack_quad_slivers(const Operand *x, ptrdiff_t i, ptrdiff_t j, ptrdiff_t depth,
                               ptrdiff_t cols, char *buffer) {
    const ptrdiff_t steps = (depth + 3) / 4, sliver_stride = (steps + 2) * SLIVER_STRIDE;
    fill_slivers<Quads>(*x, i, j, depth, cols, buffer, sliver_stride);
    const uint32_t shift = Quads::shift_of(x->matrix);
    const Words ones = Quads::ones();
    // The bytes past the end of k are 0, and must stay so.
    const Words last_ones = ones >> (int)(8 * (4 * steps - depth));

    for (ptrdiff_t col = 0; col < cols; col += Quads::WIDTH) {
        char *at = buffer + col / Quads::WIDTH * sliver_stride;
        Words sums[TILE_VECTORS] = {};
        for (ptrdiff_t step = 1; step <= steps; step++)
            UNROLLED for (Words &sum : sums) {
                if (shift) store(at, load<Words>(at) ^ (step < steps ? ones : last_ones) * shift);
                sum = add_quad_products(ones, load<Words>(at), sum), at += VECTOR_BYTES;
            }
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++) store(at + v * VECTOR_BYTES, -sums[v]);
        Quads::store_zb(x, j + col, cols - col, at + SLIVER_STRIDE);
    }
    return {buffer, SLIVER_STRIDE, sliver_stride};
}

inline Family quad_family() {
    Family family = family_of<Quads>("quads", DT_UINT32, 0.5);
    family.takes = 1 << DT_BOOL | 1 << DT_INT8 | 1 << DT_UINT8, family.native = 0;
    family.least_cols = 16;
    family.tile = in_groups<Quads, microkernel<Quads>>;
    family.strips = in_groups<Quads, strips<Quads>>;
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
