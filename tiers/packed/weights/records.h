// Block-quantized weights: unsigned codes of 4 or 8 bits, with a scale for each block along k.
// block_layout.py describes the records in which they lie. A vector of their 32-bit words has
// one column of b in each lane, so the scales are vectors too, and no lanes are ever added up.
#pragma once
#include "../formats/packers.h"

namespace {

using Floats = Vector<float>;
using Ints = Vector<int32_t>;

INLINE Floats to_floats(Ints x) { return __builtin_convertvector(x, Floats); }

constexpr ptrdiff_t RECORD_COLUMNS = 16, WORD_STRIDE = 4 * RECORD_COLUMNS;

template <int Bits>
constexpr int CODES_PER_WORD = 32 / Bits;
// The zero point of a block that has no offset.
template <int Bits>
constexpr int MIDDLE = 1 << (Bits - 1);
// Flipping the top bit of each code in a word gives code - MIDDLE as a signed number.
template <int Bits>
constexpr uint32_t TOP_BITS = Bits == 8 ? 0x80808080 : 0x88888888;

// The records of b from some block of k on. A tile begins at their column `left`, and no tile of
// this call goes past `right`.
struct Records {
    const char *data;
    ptrdiff_t left, right, record_bytes, sliver_stride;
    BlockFormat format;
};

// The packing function that reads records where they lie: from the sliver that holds column j.
inline Packed records_in_place(const Operand *b, ptrdiff_t p, ptrdiff_t j, ptrdiff_t, ptrdiff_t,
                               char *) {
    const char *first = address(&b->matrix, p / b->block_format.size, 0);
    return {first + j / RECORD_COLUMNS * b->sliver_stride, b->matrix.row_stride, b->sliver_stride};
}

INLINE const Product &product_of(const Tile &x) { return *((KernelContext *)x.context)->product; }
INLINE const Plan &plan_of(const Tile &x) { return *((KernelContext *)x.context)->plan; }

INLINE Records records_of(const Tile &tile, BlockFormat format) {
    const ptrdiff_t left = tile.j % RECORD_COLUMNS;
    return {tile.b, left, left + tile.cols, tile.b_stride, tile.b_step, format};
}

// One vector's worth of the columns of a record.
struct Columns {
    const char *record;
    ptrdiff_t lane;  // of the first of them

    INLINE Words words(ptrdiff_t index) const {
        return load<Words>(record + index * WORD_STRIDE + 4 * lane);
    }
    INLINE Floats scale(const BlockFormat &format) const {
        return numbers(after_words(format), format.scale_dtype);
    }
    INLINE Floats offset(const BlockFormat &format) const {
        const char *first = after_words(format) + RECORD_COLUMNS * itemsize(format.scale_dtype);
        return format.offset_dtype == DT_UINT8 ? halves_of_bytes(first)
                                               : numbers(first, format.offset_dtype);
    }

    INLINE const char *after_words(const BlockFormat &format) const {
        return record + RECORD_COLUMNS / 8 * format.size * format.bits;
    }
    INLINE Floats numbers(const char *first, int dtype) const {
        if (dtype == DT_BFLOAT16) return load_widened<float, BFloat>(first + 2 * lane);
        if (dtype == DT_FLOAT16) return load_widened<float, Half>(first + 2 * lane);
        return load<Floats>(first + 4 * lane);
    }
    // Zero points of 4 bits: the even columns' in one word, and the odd columns' in the next.
    INLINE Floats halves_of_bytes(const char *first) const {
        Words shifts = {};
        UNROLLED for (int i = 0; i < LANES<float>; i++) shifts[i] = i / 2 * 4;
        const Words both = (Words)broadcast(load<uint64_t>(first));
        return to_floats((Ints)(both >> (shifts + (uint32_t)(2 * lane)) & 15));
    }
};

// Vector v of a tile of `cols` columns. One past the right edge repeats one that is there.
template <int Vectors>
INLINE Columns columns_of(const Records &b, ptrdiff_t cols, int v) {
    constexpr size_t WIDTH = Vectors * LANES<float>, ALL = RECORD_COLUMNS;
    const size_t col = v * LANES<float>;
    // A tile of whole slivers needs one address for each, and its lanes are known beforehand.
    if constexpr (WIDTH % ALL == 0 && NR<Plain<float>> % ALL == 0) {
        const size_t sliver = b.left / ALL + (col < ALL ? 0 : min(col, cols - 1) / ALL);
        return {b.data + sliver * b.sliver_stride, ptrdiff_t(col % ALL)};
    }
    const size_t at = b.left + min(col, cols - 1) / LANES<float> * LANES<float>;
    return {b.data + at / ALL * b.sliver_stride, ptrdiff_t(at % ALL)};
}

// Turns the codes of one block into the very floats that dequantize() gives.
template <int Bits, bool Offsets>
struct Dequantizer {
    Floats scale, zero_point, minimum;

    INLINE void read(const Columns &columns, const BlockFormat &format) {
        scale = columns.scale(format);
        if (!Offsets) return;
        const Floats offset = columns.offset(format);
        zero_point = format.offset == ZERO_POINT ? offset : Floats{};
        minimum = format.offset == MINIMUM ? offset : Floats{};
    }

    // Element i of each word.
    INLINE Floats operator()(Words words, int i) const {
        const int at = Bits == 8 ? 8 * i : 8 * (i % 4) + 4 * (i / 4);
        if constexpr (Offsets) {
            const Ints code = (Ints)(words >> at & ((1 << Bits) - 1));
            return multiply_add(to_floats(code) - zero_point, scale, minimum);
        }
#ifdef LOOK_UP_SIXTEEN
        constexpr Floats CENTRED = {-8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7};
        if constexpr (Bits == 4) return look_up(CENTRED, words >> at) * scale;
#endif
        const Words flipped = words ^ TOP_BITS<Bits>;  // Two shifts then isolate a signed code.
        return to_floats((Ints)(flipped << (32 - Bits - at)) >> (32 - Bits)) * scale;
    }
};

// Call use(bits, offsets) with the format's two properties as constants of the compiler.
template <class Use>
INLINE void with_format(const BlockFormat &format, Use use) {
    auto with_bits = [&](auto bits) INLINE_LAMBDA {
        format.offset ? use(bits, std::true_type{}) : use(bits, std::false_type{});
    };
    if (format.bits == 4) with_bits(std::integral_constant<int, 4>{});
    else with_bits(std::integral_constant<int, 8>{});
}

}  // namespace
