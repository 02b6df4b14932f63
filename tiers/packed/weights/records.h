// Reading block-quantized weights. block_layout.py describes their records, runs and planes.
//
// A vector of a record's 32-bit words has one column of b in each lane, so the scales are vectors
// too, and no lanes are ever added up. A quad is a vector whose words hold four neighbouring steps
// of k, a byte each. A decoder makes quads of a run's words, and the kernels know only quads.
#pragma once
#include "../formats/packers.h"

namespace {

using Floats = Vector<float>;
using Ints = Vector<int32_t>;

INLINE Floats to_floats(Ints x) { return __builtin_convertvector(x, Floats); }
INLINE Words add_to_bytes(Words x, uint8_t y) { return (Words)((Vector<uint8_t>)x + y); }

#ifndef LOOK_UP_BYTES
NOINLINE Words look_up(const uint8_t (&table)[16], Words index) {
    uint8_t bytes[VECTOR_BYTES];
    store(bytes, index);
    for (uint8_t &byte : bytes) byte = table[byte];
    return load<Words>(bytes);
}
#endif

constexpr ptrdiff_t RECORD_COLUMNS = 16, WORD_STRIDE = 4 * RECORD_COLUMNS;

// The code that stands for 0 in a block that has no offset.
template <int Bits>
constexpr int MIDDLE = 1 << (Bits - 1);

// A quad's part of a plane that has Width bits of each code. They end up from bit `to` of a byte.
template <int Width>
INLINE Words from_plane(const char *plane, size_t quad, int to) {
    const Words word = load<Words>(plane + quad * Width / 8 * WORD_STRIDE);
    const int from = quad * Width % 8;
    const uint32_t mask = 0x01010101u * ((1 << Width) - 1) << to;
    return word >> (int)max(from - to, 0) << (int)max(to - from, 0) & mask;
}

// A decoder's run has LENGTH codes in WORDS words, and gives unsigned bytes of BITS bits.
template <int Bits, int Length>
struct InPlanes {
    static constexpr int BITS = Bits, LENGTH = Length, WORDS = Length * Bits / 32;
    static INLINE Words quad(const char *words, size_t i) {
        if constexpr (Bits == 4 || Bits == 8) return from_plane<Bits>(words, i, 0);
        else
            return from_plane<4>(words, i, 0) |
                   from_plane<Bits - 4>(words + Length / 8 * WORD_STRIDE, i, 4);
    }
};

template <int Bits, int... Levels>
struct LookedUp : InPlanes<4, 32> {
    static constexpr int BITS = Bits;
    static constexpr uint8_t BYTES[16] = {Levels + MIDDLE<Bits>...};
    static INLINE Words quad(const char *words, size_t i) {
        return look_up(BYTES, InPlanes::quad(words, i));
    }
};
using Iq4 = LookedUp<8, -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113>;
using Fp4 = LookedUp<5, 0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12>;

// The commonest decoders have a few more kernels. Each takes time to compile.
template <class D>
constexpr bool IS_PLAIN = std::is_same_v<D, InPlanes<4, 32>> || std::is_same_v<D, InPlanes<8, 32>>;

// Return use(decoder), for the decoder of this format.
template <class Use>
INLINE auto with_decoder(const BlockFormat &format, Use use) {
    if (format.table) return format.table == IQ4_TABLE ? use(Iq4{}) : use(Fp4{});
    if (format.bits == 5) return use(InPlanes<5, 32>{});
    if (format.bits == 6) return use(InPlanes<6, 16>{});
    const bool is_short = format.size == 16;
    if (format.bits == 4) return is_short ? use(InPlanes<4, 16>{}) : use(InPlanes<4, 32>{});
    return is_short ? use(InPlanes<8, 16>{}) : use(InPlanes<8, 32>{});
}

// An unsigned byte of a quad stands for (byte - zero_point) * scale + minimum.
struct Numbers {
    Floats scale, zero_point, minimum;

    INLINE Floats operator()(Floats byte) const {
        return multiply_add(byte - zero_point, scale, minimum);
    }
    // What a run of the middle code adds up to.
    template <class D>
    INLINE Floats middle_run() const {
        return (*this)(broadcast<float>(MIDDLE<D::BITS>)) * float(D::LENGTH);
    }
};

// One run of one vector's worth of columns, the first of which is the sliver's column `lane`.
struct CodeRun {
    const char *record, *run;
    ptrdiff_t lane;

    INLINE const char *words() const { return run + 4 * lane; }

    // Without an offset, only the scale is set.
    template <class D>
    INLINE Numbers numbers(const BlockFormat &format) const {
        const char *factors = run + D::WORDS * WORD_STRIDE + lane;
        Numbers x = {floats(record, format.scale_dtype)};
        if (format.factors) x.scale *= load_widened<float, int8_t>(factors);
        if (!format.offset) return x;
        const char *offsets = record + RECORD_COLUMNS * itemsize(format.scale_dtype);
        if (format.offset == ZERO_POINT) x.zero_point = floats(offsets, format.offset_dtype);
        else x.minimum = floats(offsets, format.offset_dtype);
        if (format.factors == 2) x.minimum *= load_widened<float, int8_t>(factors + RECORD_COLUMNS);
        return x;
    }
    INLINE Floats floats(const char *first, int dtype) const {
        if (dtype == DT_FLOAT16) return load_widened<float, Half>(first + 2 * lane);
        if (dtype == DT_BFLOAT16) return load_widened<float, BFloat>(first + 2 * lane);
        if (dtype == DT_INT8) return load_widened<float, int8_t>(first + lane);
        return load<Floats>(first + 4 * lane);
    }
};

// The records of b, from the start of some block and of some sliver.
struct Records {
    const char *data;
    ptrdiff_t record_bytes, sliver_stride;
    BlockFormat format;
    int block_bits = __builtin_ctz(format.size);
    ptrdiff_t first_run = RECORD_COLUMNS * (itemsize(format.scale_dtype) +
                                            (format.offset ? itemsize(format.offset_dtype) : 0));

    // The run that begins at step p of k, from column j on.
    template <class D>
    INLINE CodeRun run(size_t p, size_t j) const {
        const char *record = data + (p >> block_bits) * record_bytes;
        record += j / RECORD_COLUMNS * sliver_stride;
        const size_t run_bytes = D::WORDS * WORD_STRIDE + format.factors * RECORD_COLUMNS;
        const char *run = record + first_run + (p & (format.size - 1)) / D::LENGTH * run_bytes;
        return {record, run, ptrdiff_t(j % RECORD_COLUMNS)};
    }

    // About how far `steps` of k lead along a sliver.
    INLINE ptrdiff_t bytes_of(ptrdiff_t steps) const { return steps * record_bytes >> block_bits; }
};

// The packing function that reads records where they lie. p begins a block, and j a sliver.
inline Packed records_in_place(const Operand *b, ptrdiff_t p, ptrdiff_t j, ptrdiff_t, ptrdiff_t,
                               char *) {
    const char *first = address(&b->matrix, p / b->block_format.size, 0);
    return {first + j / RECORD_COLUMNS * b->sliver_stride, b->matrix.row_stride, b->sliver_stride};
}

}  // namespace
