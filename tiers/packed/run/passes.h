// Simple passes over memory, which a path makes before or after the five loops.
#pragma once
#include "../paths/unpacked.h"

namespace {

// to += from, for `bytes` bytes of sums. A complex number is two of T.
template <class T>
void add_sums(char *__restrict to, const char *__restrict from, ptrdiff_t bytes) {
    for (ptrdiff_t at = 0; at < bytes; at += sizeof(T))
        store(to + at, load<T>(to + at) + load<T>(from + at));
}

// Return how many bits hold every integer of x, apart from its sign. Past `enough`, stop looking.
inline int count_bits(const Matrix *x, ptrdiff_t rows, ptrdiff_t cols, int enough) {
    ptrdiff_t down = x->row_stride, across = x->col_stride;
    if (is_column_major(x)) std::swap(down, across), std::swap(rows, cols);
    uint64_t seen = 0, run[RUN];
    for (ptrdiff_t i = 0; i < (down ? rows : 1) && !(seen >> enough); i++)
        for (ptrdiff_t j = 0; j < (across ? cols : 1); j += RUN) {
            const ptrdiff_t n = min(RUN, cols - j);
            const char *from = x->data + i * down + j * across;
            if (across != 8 || !needs_no_conversion<uint64_t>(*x))
                read_run(*x, from, across, n, run), from = (char *)run;
            for (ptrdiff_t at = 0; at < n; at++) {
                const int64_t value = load<int64_t>(from + 8 * at);
                seen |= value < 0 ? ~value : value;
            }
        }
    return seen ? 64 - __builtin_clzll(seen) : 0;
}

// Widen `found` to hold a run of float32s or bfloat16s. Without the sign, their bits begin with
// the exponent, and are ordered as their sizes are.
template <class Bits>
void note_exponents(const char *from, ptrdiff_t count, Exponents &found) {
    constexpr int SHIFT = 8 * sizeof(Bits) - 9;
    Bits most = 0, below_least = ~0;  // Subtracting 1 moves the zeros to the top, out of the way.
    auto note = [&](ptrdiff_t at) INLINE_LAMBDA {
        const Bits size = load<Bits>(from + at * sizeof(Bits)) & Bits(~0) >> 1, below = size - 1;
        most = size > most ? size : most, below_least = below < below_least ? below : below_least;
    };
    // Four runs side by side arrive sooner from far memory than one does.
    const ptrdiff_t run = count / 4;
    for (ptrdiff_t at = 0; at < run; at++)
        UNROLLED for (int r = 0; r < 4; r++) note(r * run + at);
    NOT_UNROLLED for (ptrdiff_t at = 4 * run; at < count; at++) note(at);
    found.most = max(found.most, max(most >> SHIFT, 1));
    if (most) found.least = min(found.least, (below_least + 1) >> SHIFT);
}

// Widen `found` to hold some rows of a matrix of floats, or columns of block-quantized weights.
inline void find_exponents(const Operand *x, ptrdiff_t first, ptrdiff_t lines, ptrdiff_t length,
                           Exponents *found) {
    constexpr ptrdiff_t WIDTH = NR<Plain<float>>, DEPTH = 128;
    alignas(64) float piece[DEPTH * WIDTH];
    if (x->block_format.bits) {
        for (ptrdiff_t j = 0; j < lines; j += WIDTH)
            for (ptrdiff_t p = 0; p < length; p += DEPTH) {
                const ptrdiff_t depth = min(DEPTH, length - p), width = min(WIDTH, lines - j);
                unpack_slivers(x, p, first + j, depth, width, (char *)piece);
                const ptrdiff_t runs = width == WIDTH ? 1 : depth, count = depth * width / runs;
                for (ptrdiff_t run = 0; run < runs; run++)
                    note_exponents<uint32_t>((char *)(piece + run * WIDTH), count, *found);
            }
        return;
    }
    const Matrix &matrix = x->matrix;
    const ptrdiff_t down = matrix.row_stride, across = matrix.col_stride;
    if (down == length * across) length *= lines, lines = 1;
    const int as_it_lies = across == itemsize(matrix.dtype) && !matrix.swapped ? matrix.dtype : -1;
    for (const char *row = address(&matrix, first, 0); lines > 0; lines--, row += down) {
        if (as_it_lies == DT_FLOAT32) note_exponents<uint32_t>(row, length, *found);
        else if (as_it_lies == DT_COMPLEX64) note_exponents<uint32_t>(row, 2 * length, *found);
        else if (as_it_lies == DT_BFLOAT16) note_exponents<uint16_t>(row, length, *found);
        else
            for (ptrdiff_t j = 0, parts = 1 + (kind(matrix.dtype) == COMPLEX); j < length;
                 j += RUN) {
                const ptrdiff_t count = min(RUN, length - j);
                if (parts == 1) read_run(matrix, row + j * across, across, count, piece);
                else read_run(matrix, row + j * across, across, count, (Complex<float> *)piece);
                note_exponents<uint32_t>((char *)piece, parts * count, *found);
            }
    }
}

}  // namespace
