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

// The high 16 bits of each word: those of x and then those of y, or, if Zipped, the two in turn.
template <bool Zipped, class V, size_t... Lane>
INLINE V high_halves(V x, V y, std::index_sequence<Lane...>) {
    constexpr size_t N = sizeof...(Lane);
    if constexpr (Zipped) return V{(Lane % 2 ? y : x)[Lane | 1]...};
    else return V{(Lane < N / 2 ? x : y)[2 * Lane % N + 1]...};
}

template <bool Zipped>
INLINE Words high_halves(Words x, Words y) {
    using V = Vector<uint16_t>;
    return (Words)high_halves<Zipped>((V)x, (V)y, std::make_index_sequence<LANES<uint16_t>>{});
}

// Store two vectors of floats as a vector of bfloat16s for each part. A part is the nearest
// bfloat16 to what the earlier parts have left, and the last one leaves nothing.
template <int Parts, bool Zipped>
INLINE void store_parts(const char *first, const char *second, char *to, ptrdiff_t stride) {
    Vector<float> x[] = {load<Vector<float>>(first), load<Vector<float>>(second)};
    UNROLLED for (int s = 0; s < Parts; s++) {
        Words nearest[2];
        UNROLLED for (int v = 0; v < 2; v++) {
            nearest[v] = s + 1 < Parts ? ((Words)x[v] + 0x8000) & 0xffff0000 : (Words)x[v];
            x[v] -= (Vector<float>)nearest[v];
        }
        store(to + s * stride, high_halves<Zipped>(nearest[0], nearest[1]));
    }
}

// T is float, uint16_t for the bits of a bfloat16, or uint8_t for a byte of either sign.
template <class U, class T, int Parts = 1>
struct Steps {
    using Part = std::conditional_t<sizeof(T) == 1, uint8_t, uint16_t>;
    static constexpr ptrdiff_t DEPTH = U::STEP_BYTES / sizeof(Part);  // the elements in a step
    static constexpr ptrdiff_t GROUP = U::GROUP_BYTES / sizeof(Part);
    static constexpr ptrdiff_t A_PART = U::ROWS * U::STEP_BYTES, B_PART = U::COLS * U::STEP_BYTES;
    static constexpr ptrdiff_t ROW_BYTES = U::ABREAST * U::GROUP_BYTES;  // of groups side by side
    // What cannot be read where it lies is first converted, in pieces that stay in L1.
    static constexpr ptrdiff_t PIECE = 128 * 64;

    // What each line takes in a sliver. Two more words keep the slivers from starting in the same
    // cache set, and are the place of the corrections in signed_bytes.h.
    static ptrdiff_t line_bytes(ptrdiff_t depth) {
        return ceil_div(depth, DEPTH) * Parts * U::STEP_BYTES + 8;
    }

    static bool is_ready(const Operand &x, ptrdiff_t stride) {
        return needs_no_conversion<T>(x.matrix) && stride == sizeof(T) && !x.block_format.bits;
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
                const char *row = from + step * DEPTH * sizeof(T);
                char *place = to + step * Parts * A_PART;
                if constexpr (KIND<T> == INTEGER) memcpy(place, row, U::STEP_BYTES);
                else store_parts<Parts, false>(row, row + VECTOR_BYTES, place, A_PART);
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

    // One group of each column of a sliver, from GROUP rows of b.
    static INLINE void place_groups(const char *__restrict from, ptrdiff_t stride,
                                    char *__restrict to) {
        // Bytes are shuffled 32 at a time, and a wider move would wait for two of those stores.
        constexpr ptrdiff_t MOVE = sizeof(T) == 1 ? 32 : ROW_BYTES;
        Part groups[U::COLS * GROUP];
        if constexpr (KIND<T> == INTEGER) {
            NOT_UNROLLED for (int j = 0; j < U::COLS; j++)
                UNROLLED for (int g = 0; g < GROUP; g++)
                    groups[j * GROUP + g] = load<T>(from + g * stride + j * sizeof(T));
        }
        UNROLLED for (int at = 0; at < U::COLS * U::GROUP_BYTES; at += MOVE) {
            char *place = to + at / ROW_BYTES * U::ABREAST * U::STEP_BYTES + at % ROW_BYTES;
            // Stores that miss L1 wait for each other, so ask for the place of the next groups.
            UNROLLED for (int s = 0; s < Parts; s++)
                __builtin_prefetch(place + s * B_PART + CACHE_LINE);
            if constexpr (KIND<T> == INTEGER) memcpy(place, (char *)groups + at, MOVE);
            else store_parts<Parts, true>(from + at, from + stride + at, place, B_PART);
        }
    }

    // Whole steps of whole slivers, from memory that runs along the rows of b.
    static NOINLINE void interleave(const char *from, ptrdiff_t stride, ptrdiff_t depth,
                                    ptrdiff_t cols, char *to, ptrdiff_t sliver_stride) {
        for (size_t p = 0; p < (size_t)depth; p += GROUP, from += GROUP * stride) {
            char *row = to + p / DEPTH * Parts * B_PART + p % DEPTH / GROUP * ROW_BYTES;
            for (ptrdiff_t left = 0; left < cols; left += U::COLS, row += sliver_stride)
                place_groups(from + left * sizeof(T), stride, row);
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
        ptrdiff_t done_depth = depth / DEPTH * DEPTH, done_cols = cols / U::COLS * U::COLS;
        // The rows of a prepacked b are only as long as its own slivers are wide.
        const ptrdiff_t run = b->sliver_width ? b->sliver_width : j + cols;
        if (is_ready(*b, x.col_stride) && b->sliver_width % U::COLS == 0)
            for (ptrdiff_t left = 0, count; left < done_cols; left += count) {
                const ptrdiff_t index = (j + left) / run, col = (j + left) % run;
                count = min(run - col, done_cols - left);
                interleave(address(&x, p, col) + index * b->sliver_stride, x.row_stride, done_depth,
                           count, buffer + left / U::COLS * stride, stride);
            }
        else if (is_ready(*b, x.row_stride) && !b->sliver_width && KIND<T> == INTEGER)
            transpose_groups(address(&x, p, j), x.col_stride, done_depth, done_cols, buffer,
                             stride);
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
