// Packing from any dtype and strides. The layouts are those of lesson/packing.pxi, which is the
// simple case and the place to start.
//
// A format says how numbers are packed. It has:
//     ID        which paths have kernels for it: see plan/request.h
//     Op        what the micro-kernel does with them: see lesson/microkernel.h
//     Element   the type to which the operands are converted
//     PARTS     how many lanes an Element takes: two, if it is complex
//     GROUP     how many steps of k share a lane
//     WIDTH     the columns in a sliver of b
//     BYTES     what a column of a sliver takes for each GROUP steps
//     place     copies GROUP rows of WIDTH Elements, a stride apart, into a sliver
#pragma once
#include "../paths/shared/strip.h"
#include "convert.h"

namespace {

constexpr ptrdiff_t SLIVER_STRIDE = TILE_VECTORS * VECTOR_BYTES;  // from one step of k to the next

INLINE uint32_t zero_point_at(const Operand *x, ptrdiff_t i, ptrdiff_t j) {
    return x->zero_point.data ? load<uint32_t>(address(&x->zero_point, i, j)) : 0;
}

template <class Format>
Packed convert_rows(const Operand *x, ptrdiff_t i, ptrdiff_t j, ptrdiff_t rows, ptrdiff_t depth,
                char *buffer) {
    using T = typename Format::Element;
    // Short rows are packed with no gaps, so that all of them can be converted as one run.
    const bool tight = Format::GROUP == 1 && depth * sizeof(T) < 4 * CACHE_LINE;
    const ptrdiff_t stride = tight ? depth * sizeof(T) : padded_row_bytes(depth, sizeof(T));
    read_block<T>(*x, i, j, rows, depth, buffer, stride);
    if (depth % Format::GROUP)
        for (ptrdiff_t row = 0; row < rows; row++)
            memset(buffer + row * stride + depth * sizeof(T), 0, Format::GROUP * sizeof(T));
    return {buffer, stride, sizeof(T)};
}

// For the dot kernels: each column of b becomes a packed row.
template <class Format>
Packed convert_columns(const Operand *x, ptrdiff_t i, ptrdiff_t j, ptrdiff_t depth, ptrdiff_t cols,
                   char *buffer) {
    Operand turned = *x;
    for (Matrix *matrix : {&turned.matrix, &turned.zero_point}) {
        const ptrdiff_t stride = matrix->row_stride;
        matrix->row_stride = matrix->col_stride, matrix->col_stride = stride;
    }
    return convert_rows<Format>(&turned, j, i, cols, depth, buffer);
}

// Convert b a piece at a time, small enough for L1, and deal each piece out to its slivers.
template <class Format>
void fill_slivers(const Operand &x, ptrdiff_t i, ptrdiff_t j, ptrdiff_t depth, ptrdiff_t cols,
                  char *buffer, ptrdiff_t sliver_stride) {
    using T = typename Format::Element;
    constexpr ptrdiff_t GROUP = Format::GROUP, WIDTH = Format::WIDTH, PIECE = 8192 / sizeof(T);
    // What needs no conversion goes straight to its place. Bytes keep their zero point.
    const Matrix &b = x.matrix;
    const bool is_ready =
        needs_no_conversion<T>(b) && (!x.zero_point.data || sizeof(T) == 1) && depth % GROUP == 0;
    const bool in_rows = is_ready && b.col_stride == sizeof(T);
    if (GROUP > 1 && is_ready && b.row_stride == sizeof(T) && !x.sliver_width) {
        // A column holds each GROUP side by side already, so they move as whole lanes.
        for (ptrdiff_t col = 0; col < cols; col += WIDTH, buffer += sliver_stride)
            transpose<uint32_t>(address(&b, i, j + col), b.col_stride, depth / GROUP,
                                min(WIDTH, cols - col), buffer, SLIVER_STRIDE);
        return;
    }
    if (in_rows && x.sliver_width == WIDTH) {
        constexpr ptrdiff_t AHEAD = 2048;
        for (ptrdiff_t col = 0; col < cols; col += WIDTH, buffer += sliver_stride) {
            const char *from = address(&b, i, 0) + (j + col) / WIDTH * x.sliver_stride;
            for (ptrdiff_t p = 0; p < depth; p += GROUP, from += GROUP * b.row_stride) {
                prefetch(from + AHEAD, ceil_div(GROUP * WIDTH * sizeof(T), CACHE_LINE), CACHE_LINE);
                Format::place(from, b.row_stride, buffer + p / GROUP * WIDTH * Format::BYTES);
            }
        }
        return;
    }
    ptrdiff_t done = 0;
    if (in_rows && !x.sliver_width && cols >= WIDTH) {
        done = cols - cols % WIDTH;
        const ptrdiff_t ahead = round_up(4096 / (cols * sizeof(T)) + 1, GROUP) * b.row_stride;
        for (ptrdiff_t p = 0; p < depth; p += GROUP)
            for (ptrdiff_t col = 0; col < done; col += WIDTH) {
                const char *from = address(&b, i + p, j + col);
                prefetch(from + ahead, GROUP, b.row_stride);
                Format::place(
                    from, b.row_stride,
                    buffer + col / WIDTH * sliver_stride + p / GROUP * WIDTH * Format::BYTES);
            }
        if (done == cols) return;
    }

    // A piece lies along the source's memory: down one sliver, or across many. A shallow b
    // would make too many tiny pieces of the first kind.
    const bool down = x.sliver_width || (is_column_major(&x.matrix) && depth > 8);
    const ptrdiff_t piece_cols = down ? WIDTH : min(round_up(cols - done, WIDTH), PIECE / 8);
    const ptrdiff_t piece_rows = PIECE / piece_cols / GROUP * GROUP;
    alignas(64) T piece[PIECE];

    for (ptrdiff_t j0 = done; j0 < cols; j0 += piece_cols)
        for (ptrdiff_t p0 = 0; p0 < depth; p0 += piece_rows) {
            const ptrdiff_t rows = min(piece_rows, depth - p0), width = min(piece_cols, cols - j0);
            char *to = buffer + j0 / WIDTH * sliver_stride + p0 / GROUP * WIDTH * Format::BYTES;
            if (down && GROUP == 1 && Format::BYTES == sizeof(T)) {  // A piece is its own sliver.
                read_block<T>(x, i + p0, j + j0, rows, width, to, SLIVER_STRIDE);
                continue;
            }
            read_block<T>(x, i + p0, j + j0, rows, width, (char *)piece, piece_cols * sizeof(T));
            if (rows % GROUP)
                memset(piece + rows * piece_cols, 0,
                       (GROUP - rows % GROUP) * piece_cols * sizeof(T));
            for (ptrdiff_t col = 0; col < width; col += WIDTH, to += sliver_stride)
                for (ptrdiff_t p = 0; p < rows; p += GROUP)
                    Format::place((char *)(piece + p * piece_cols + col), piece_cols * sizeof(T),
                                  to + p / GROUP * WIDTH * Format::BYTES);
        }
}

template <class Format>
Packed convert_slivers(const Operand *x, ptrdiff_t i, ptrdiff_t j, ptrdiff_t depth, ptrdiff_t cols,
                   char *buffer) {
    const ptrdiff_t sliver_stride = (depth / Format::GROUP + 1) * Format::WIDTH * Format::BYTES;
    fill_slivers<Format>(*x, i, j, depth, cols, buffer, sliver_stride);
    return {buffer, SLIVER_STRIDE, sliver_stride};
}

// The loops count elements of k, and the kernels count lanes, each of which holds a GROUP of them.
template <class Format, KernelFn kernel>
void in_groups(const Tile *tile) {
    Tile lanes = copy_of(*tile);
    lanes.depth = ceil_div(tile->depth, Format::GROUP);
    lanes.a_step = sizeof(typename Format::Lane);
    kernel(&lanes);
}

}  // namespace
