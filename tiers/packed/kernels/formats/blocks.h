// Block-quantized weights: unsigned codes of 4 or 8 bits, with a scale for each block along k.
// block_layout.py describes the records in which they lie. A vector of their 32-bit words has
// one column of b in each lane, so the scales are vectors too, and no lanes are ever added up.
#pragma once
#include "packers.h"

#define NOT_UNROLLED _Pragma("GCC unroll 1")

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

INLINE Records records_at(const Operand &b, ptrdiff_t p, ptrdiff_t j, ptrdiff_t cols) {
    return {address(&b.matrix, p / b.block_format.size, 0), j, j + cols, b.matrix.row_stride,
            b.sliver_stride, b.block_format};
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

// For many rows of a: dequantize a piece of b once, into the slivers of the float32 micro-kernel.
inline Block unpack_slivers(const Operand *x, ptrdiff_t p, ptrdiff_t j, ptrdiff_t depth,
                            ptrdiff_t cols, char *buffer) {
    constexpr ptrdiff_t WIDTH = NR<Plain<float>>;
    const ptrdiff_t sliver_stride = (round_up(depth, 8) + 1) * SLIVER_STRIDE;
    with_format(x->block_format, [=](auto bits, auto offsets) {
        constexpr int STEPS = CODES_PER_WORD<bits>;
        for (ptrdiff_t col = 0; col < cols; col += LANES<float>) {
            const Records b = records_at(*x, p, j + col, 1);
            Columns columns = columns_of<1>(b, 1, 0);
            char *to = buffer + col / WIDTH * sliver_stride + col % WIDTH * sizeof(float);
            for (ptrdiff_t left = depth; left > 0; left -= b.format.size) {
                Dequantizer<bits, offsets> dequantize;
                dequantize.read(columns, b.format);
                for (ptrdiff_t word = 0; word * STEPS < min(left, b.format.size); word++) {
                    prefetch(columns.record + 2 * b.sliver_stride + word * WORD_STRIDE, 1, 0);
                    const Words words = columns.words(word);
                    UNROLLED for (int i = 0; i < STEPS; i++, to += SLIVER_STRIDE)
                        store(to, dequantize(words, i));
                }
                columns.record += b.record_bytes;
            }
        }
    });
    return {buffer, SLIVER_STRIDE, sliver_stride};
}

// A Quantized b has no records, so some are made for the integer kernel. Their scales are 1, since
// the epilogue applies the real ones.
struct ByteRecord {
    uint8_t codes[8][RECORD_COLUMNS][4];
    float scale[RECORD_COLUMNS], zero_point[RECORD_COLUMNS];
};

// Fill a record from 32 rows of bytes. Adding `shift` makes signed ones unsigned.
INLINE void fill_record(ByteRecord &__restrict record, const uint8_t *__restrict rows,
                        ptrdiff_t stride, const float *zero_points, uint8_t shift) {
    for (int word = 0; word < 8; word++, rows += 4 * stride)
        NOT_UNROLLED for (int lane = 0; lane < RECORD_COLUMNS; lane++)
            UNROLLED for (int i = 0; i < 4; i++)
                record.codes[word][lane][i] = rows[i * stride + lane] + shift;
    for (int lane = 0; lane < RECORD_COLUMNS; lane++)
        record.scale[lane] = 1, record.zero_point[lane] = zero_points[lane] + shift;
}

// The first cache line of the buffer gets the Records that describe the rest.
inline Block pack_records(const Operand *x, ptrdiff_t p, ptrdiff_t j, ptrdiff_t depth,
                          ptrdiff_t cols, char *buffer) {
    constexpr ptrdiff_t WIDTH = 4 * RECORD_COLUMNS, HEIGHT = 128, BYTES = sizeof(ByteRecord);
    const Matrix &zero = x->zero_point;
    const ptrdiff_t blocks = (depth + 31) / 32;
    const uint8_t shift = x->matrix.dtype == DT_INT8 ? MIDDLE<8> : 0;
    const char offset = shift && !zero.data ? NO_OFFSET : ZERO_POINT;
    const BlockFormat format = {8, 32, DT_FLOAT32, offset, DT_FLOAT32};
    store(buffer, Records{buffer + CACHE_LINE, 0, cols, BYTES, blocks * BYTES, format});

    alignas(64) uint8_t piece[HEIGHT][WIDTH] = {};
    for (ptrdiff_t left = 0; left < cols; left += WIDTH) {
        const ptrdiff_t width = min(WIDTH, cols - left);
        ByteRecord *records = (ByteRecord *)(buffer + CACHE_LINE) + left / RECORD_COLUMNS * blocks;
        float zeros[WIDTH] = {};
        if (zero.data) read_run(zero, address(&zero, 0, j + left), zero.col_stride, width, zeros);
        for (ptrdiff_t top = 0; top < depth; top += HEIGHT) {
            const ptrdiff_t height = min(HEIGHT, depth - top);
            read_block<uint8_t>(*x, p + top, j + left, height, width, (char *)piece, WIDTH);
            for (ptrdiff_t col = 0; col < width; col += RECORD_COLUMNS)
                for (ptrdiff_t row = 0; row < height; row += 32)
                    fill_record(records[col / RECORD_COLUMNS * blocks + (top + row) / 32],
                                (uint8_t *)piece + row * WIDTH + col, WIDTH, zeros + col, shift);
        }
    }
    return {buffer, 0, 0};
}

}  // namespace
