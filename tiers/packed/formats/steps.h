// Packing for a matrix unit, which units.h describes. A line is a row of a or a column of b, and a
// sliver is the lines of one tile. It holds step after step, padded with zeros to whole ones.
// A step of a is its rows, one after another. In a step of b, the columns are interleaved:
//
//     group 0 of columns 0 to ABREAST - 1,  group 1 of them,  ...,  and then the next columns
//
// A float32 is packed as one or three bfloat16 parts, and a step then holds part after part.
#pragma once
#include "../paths/unpacked.h"

namespace {

// Return the nearest bfloat16, and leave the remainder in x. The third leaves none.
INLINE uint16_t take_part(float &x) {
    const uint32_t nearest = (bits_of(x) + 0x8000) & 0xffff0000;
    x -= float_of(nearest);
    return nearest >> 16;
}

template <class T>
INLINE T take_part(T &x) {
    return x;
}

// T is float, uint16_t for the bits of a bfloat16, or uint8_t for a byte of either sign.
template <class U, class T, int Parts = 1>
struct Steps {
    using Part = std::conditional_t<sizeof(T) == 1, uint8_t, uint16_t>;
    static constexpr ptrdiff_t DEPTH = U::STEP_BYTES / sizeof(Part);  // the elements in a step
    static constexpr ptrdiff_t GROUP = U::GROUP_BYTES / sizeof(Part);
    static constexpr ptrdiff_t A_PART = U::ROWS * U::STEP_BYTES, B_PART = U::COLS * U::STEP_BYTES;
    // What cannot be read where it lies is first converted, in pieces that stay in L1.
    static constexpr ptrdiff_t PIECE = 128 * 64;

    // What each line takes in a sliver. `signed_bytes.h` appends two words to a line of bytes.
    static ptrdiff_t line_bytes(ptrdiff_t depth) {
        return ceil_div(depth, DEPTH) * Parts * U::STEP_BYTES + (sizeof(T) == 1 ? 8 : 0);
    }

    static bool is_ready(const Operand &x, ptrdiff_t stride) {
        return needs_no_conversion<T>(x.matrix) && stride == sizeof(T) && !x.sliver_width;
    }

    // Read a block into rows of `width` elements, and pad it to `height` of those.
    static NOINLINE void read_piece(const Operand &x, ptrdiff_t i, ptrdiff_t j, ptrdiff_t rows,
                                    ptrdiff_t cols, T *piece, ptrdiff_t height, ptrdiff_t width) {
        // The only unit that takes blocks has 64 columns in a piece, as a float32 sliver has.
        if (Parts == 3 && x.block_format.bits) unpack_slivers(&x, i, j, rows, cols, (char *)piece);
        else read_block<T>(x, i, j, rows, cols, (char *)piece, width * sizeof(T));
        const int zero = sizeof(T) == 1 && x.matrix.dtype == DT_UINT8 ? 128 : 0;  // once shifted
        for (ptrdiff_t row = 0; row < rows && cols < width; row++)
            memset(piece + row * width + cols, zero, (width - cols) * sizeof(T));
        memset(piece + rows * width, zero, (height - rows) * width * sizeof(T));
    }

    // Whole steps of the rows of one sliver.
    static NOINLINE void place_rows(const char *__restrict from, ptrdiff_t stride, ptrdiff_t depth,
                                    char *__restrict to) {
        for (ptrdiff_t i = 0; i < U::ROWS; i++, from += stride, to += U::STEP_BYTES)
            for (ptrdiff_t step = 0; step < depth / DEPTH; step++) {
                Part parts[Parts][DEPTH];
                NOT_UNROLLED for (int p = 0; p < DEPTH; p++) {
                    T x = load<T>(from + (step * DEPTH + p) * sizeof(T));
                    UNROLLED for (int s = 0; s < Parts; s++) parts[s][p] = take_part(x);
                }
                UNROLLED for (int s = 0; s < Parts; s++)
                    memcpy(to + (step * Parts + s) * A_PART, parts[s], U::STEP_BYTES);
            }
    }

    static Packed pack_a(const Operand *a, ptrdiff_t i, ptrdiff_t p, ptrdiff_t rows,
                         ptrdiff_t depth, char *buffer) {
        const ptrdiff_t line = line_bytes(depth);
        alignas(64) T piece[PIECE];
        for (ptrdiff_t top = 0; top < rows; top += U::ROWS) {
            char *to = buffer + top * line;
            ptrdiff_t done = 0;
            if (is_ready(*a, a->matrix.col_stride) && top + U::ROWS <= rows) {
                done = depth / DEPTH * DEPTH;
                place_rows(address(&a->matrix, i + top, p), a->matrix.row_stride, done, to);
            }
            for (ptrdiff_t count; done < depth; done += count) {
                count = min(round_down(PIECE / U::ROWS, DEPTH), depth - done);
                const ptrdiff_t width = round_up(count, DEPTH);
                read_piece(*a, i + top, p + done, min(U::ROWS, rows - top), count, piece, U::ROWS,
                           width);
                place_rows((char *)piece, width * sizeof(T), width,
                           to + done / DEPTH * Parts * A_PART);
            }
        }
        return {buffer, line, 0};
    }

    // Whole steps of whole slivers, from memory that runs along the rows of b.
    static NOINLINE void interleave(const char *__restrict from, ptrdiff_t stride, ptrdiff_t depth,
                                    ptrdiff_t cols, char *__restrict to, ptrdiff_t sliver_stride) {
        constexpr ptrdiff_t ROW_BYTES = U::ABREAST * U::GROUP_BYTES;
        // Bytes are shuffled 32 at a time, and a wider move would wait for two of those stores.
        constexpr ptrdiff_t MOVE = sizeof(T) == 1 ? 32 : ROW_BYTES;
        for (size_t p = 0; p < (size_t)depth; p += GROUP, from += GROUP * stride) {
            char *row = to + p / DEPTH * Parts * B_PART + p % DEPTH / GROUP * ROW_BYTES;
            for (ptrdiff_t left = 0; left < cols; left += U::COLS, row += sliver_stride) {
                Part parts[Parts][U::COLS * GROUP];
                NOT_UNROLLED for (int j = 0; j < U::COLS; j++)
                    UNROLLED for (int g = 0; g < GROUP; g++) {
                        T x = load<T>(from + g * stride + (left + j) * sizeof(T));
                        UNROLLED for (int s = 0; s < Parts; s++)
                            parts[s][j * GROUP + g] = take_part(x);
                    }
                UNROLLED for (int s = 0; s < Parts; s++)
                    UNROLLED for (int at = 0; at < U::COLS * U::GROUP_BYTES; at += MOVE) {
                        const ptrdiff_t left_of_it = at / ROW_BYTES * U::ABREAST * U::STEP_BYTES;
                        memcpy(row + s * B_PART + left_of_it + at % ROW_BYTES,
                               (char *)parts[s] + at, MOVE);
                    }
            }
        }
    }

    // The same from memory that runs down the columns, where each group lies together already.
    static void transpose_groups(const char *from, ptrdiff_t stride, ptrdiff_t depth,
                                 ptrdiff_t cols, char *to, ptrdiff_t sliver_stride) {
        using Group = std::conditional_t<U::GROUP_BYTES == 4, uint32_t, uint64_t>;
        // If a sliver's columns are all abreast, all its steps are one matrix of groups.
        const ptrdiff_t run = U::ABREAST == U::COLS ? depth : DEPTH;
        for (ptrdiff_t j = 0; j < cols; j += U::ABREAST) {
            char *first = to + j / U::COLS * sliver_stride + j % U::COLS * U::STEP_BYTES;
            for (ptrdiff_t p = 0; p < depth; p += run)
                transpose<Group>(from + j * stride + p * sizeof(T), stride, run / GROUP, U::ABREAST,
                                 first + p / DEPTH * B_PART, U::ABREAST * sizeof(Group));
        }
    }

    static Packed pack_b(const Operand *b, ptrdiff_t p, ptrdiff_t j, ptrdiff_t depth,
                         ptrdiff_t cols, char *buffer) {
        const Matrix &x = b->matrix;
        const ptrdiff_t stride = U::COLS * line_bytes(depth);
        const char *first = b->sliver_width ? nullptr : address(&x, p, j);
        ptrdiff_t done_depth = depth / DEPTH * DEPTH, done_cols = cols / U::COLS * U::COLS;
        if (is_ready(*b, x.col_stride))
            interleave(first, x.row_stride, done_depth, done_cols, buffer, stride);
        else if (is_ready(*b, x.row_stride) && KIND<T> == INTEGER)
            transpose_groups(first, x.col_stride, done_depth, done_cols, buffer, stride);
        else done_cols = 0;

        // A piece lies along the source's memory.
        const bool down = b->sliver_width || is_column_major(&x);
        const ptrdiff_t height = down || done_cols ? 128 : max(DEPTH, 32);
        const ptrdiff_t width = PIECE / height / U::COLS * U::COLS;
        alignas(64) T piece[PIECE];
        for (ptrdiff_t left = 0, count; left < cols; left += count) {
            count = min(width, (left < done_cols ? done_cols : cols) - left);
            for (ptrdiff_t top = left < done_cols ? done_depth : 0; top < depth; top += height) {
                const ptrdiff_t rows = min(height, depth - top), padded = round_up(rows, DEPTH);
                read_piece(*b, p + top, j + left, rows, count, piece, padded, width);
                interleave((char *)piece, width * sizeof(T), padded, count,
                           buffer + left / U::COLS * stride + top / DEPTH * Parts * B_PART, stride);
            }
        }
        return {buffer, 0, stride};
    }
};

}  // namespace
