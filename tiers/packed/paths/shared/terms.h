// Packing a sum of matrices, and adding a tile to several, for schemes that trade multiplications
// for additions. Neither the sums nor the products are ever stored whole.
#pragma once
#include "../../formats/packers.h"

namespace {

constexpr ptrdiff_t PIECE_BYTES = 8192;  // of what is added up at once, in L1

// A matrix in a sum, which counts as 0 beyond its rows and columns. In a complex result, each part
// has its own sign.
struct Term {
    Matrix x;
    ptrdiff_t rows, cols;
    int sign[2];
    bool is_new;  // nothing has been written to this piece of the result yet
};

struct Terms : Operand {
    int count;
    Term term[16];
    ptrdiff_t left, right;  // the task's columns
    const Term *begin() const { return term; }
    const Term *end() const { return term + count; }
};

// to += sign * from, for n numbers. It asks for those that lie `ahead` bytes further on.
template <class T>
INLINE void add_run(char *to, const char *from, ptrdiff_t n, int sign, ptrdiff_t ahead) {
    using V = Vector<T>;
    auto add = [=](V sum, V x) { return sign > 0 ? sum + x : sum - x; };
    for (; n >= LANES<T>; n -= LANES<T>, to += sizeof(V), from += sizeof(V)) {
        __builtin_prefetch(from + ahead, 0, 2);
        store(to, add(load<V>(to), load<V>(from)));
    }
    if (n) store(to, add(load<V>(to), load_part<T>(from, n)));
}

// Add up one piece of the terms, into rows that are `width` apart and end in zeros.
template <class T>
NOINLINE void add_up(const Terms &terms, Region piece, T *sum, ptrdiff_t width) {
    alignas(64) char converted[PIECE_BYTES];
    memset(sum, 0, PIECE_BYTES);
    for (const Term &term : terms) {
        const ptrdiff_t rows = min(piece.bottom, term.rows) - piece.top;
        const ptrdiff_t cols = min(piece.right, term.cols) - piece.left;
        if (rows <= 0 || cols <= 0) continue;
        const char *from = address(&term.x, piece.top, piece.left);
        ptrdiff_t stride = term.x.row_stride, ahead = rows * stride;
        if (term.x.col_stride != sizeof(T) || !needs_no_conversion<T>(term.x)) {
            read_matrix<T>(term.x, from, rows, cols, converted, width * sizeof(T));
            from = converted, stride = width * sizeof(T), ahead = 0;
        }
        for (ptrdiff_t i = 0; i < rows; i++)
            add_run<T>((char *)(sum + i * width), from + i * stride, cols, term.sign[0], ahead);
    }
}

// Add up the block at (i, j), a piece at a time. Call use(row, col, numbers, count) for each row of
// each piece, where row and col count from the block's corner.
template <class T, class Use>
INLINE void for_each_sum(const Terms &terms, ptrdiff_t i, ptrdiff_t j, ptrdiff_t rows,
                         ptrdiff_t cols, Use use) {
    alignas(64) T sum[PIECE_BYTES / sizeof(T)];
    // A piece lies along the source's memory: it is one sliver wide, or two rows tall.
    const ptrdiff_t width =
        is_column_major(&terms.term[0].x) ? NR<Plain<T>> : PIECE_BYTES / 2 / sizeof(T);
    const ptrdiff_t height = PIECE_BYTES / sizeof(T) / width;
    for (ptrdiff_t left = 0; left < cols; left += width)
        for (ptrdiff_t top = 0; top < rows; top += height) {
            const ptrdiff_t m = min(height, rows - top), n = min(width, cols - left);
            add_up<T>(terms, {i + top, i + top + m, j + left, j + left + n}, sum, width);
            for (ptrdiff_t row = 0; row < m; row++) use(top + row, left, sum + row * width, n);
        }
}

template <class T>
Packed pack_sum_of_rows(const Operand *a, ptrdiff_t i, ptrdiff_t p, ptrdiff_t rows, ptrdiff_t depth,
                        char *buffer) {
    const ptrdiff_t stride = padded_row_bytes(depth, sizeof(T));
    for_each_sum<T>(*(const Terms *)a, i, p, rows, depth,
                    [=](ptrdiff_t row, ptrdiff_t col, T *x, ptrdiff_t n) {
                        memcpy(buffer + row * stride + col * sizeof(T), x, n * sizeof(T));
                    });
    memset(buffer + rows * stride, 0, (round_up(rows, MR) - rows) * stride);
    return {buffer, stride, sizeof(T)};
}

// A block of b has short rows, which are slow to read from memory, and there are several terms to
// read. So the first block packs all of the task's columns, and the others wait in L3.
template <class T>
Packed pack_sum_of_slivers(const Operand *b, ptrdiff_t p, ptrdiff_t j, ptrdiff_t depth, ptrdiff_t,
                           char *buffer) {
    constexpr ptrdiff_t WIDTH = NR<Plain<T>>;
    const Terms &terms = *(const Terms *)b;
    const ptrdiff_t left = terms.left, step = (depth + 1) * SLIVER_STRIDE;
    if (j == left)
        for_each_sum<T>(terms, p, j, depth, terms.right - j,
                        [=](ptrdiff_t row, ptrdiff_t col, T *x, ptrdiff_t n) {
                            for (ptrdiff_t at = 0; at < n; at += WIDTH)
                                memcpy(buffer + (col + at) / WIDTH * step + row * SLIVER_STRIDE,
                                       x + at, SLIVER_STRIDE);
                        });
    return {buffer + (j - left) / WIDTH * step, SLIVER_STRIDE, step};
}

// Add a tile's sums to one piece of the result, whose element is Parts numbers of type T.
template <class T, int Parts, bool Whole>
INLINE void add_tile(const Tile &tile, const Vector<T> (&sums)[MR][TILE_VECTORS],
                     const Term &term) {
    using V = Vector<T>;
    constexpr auto lanes = std::make_index_sequence<LANES<T>>{};
    const V signs = zip<0>(broadcast<T>(term.sign[0]), broadcast<T>(term.sign[Parts - 1]), lanes);
    const ptrdiff_t rows = Whole ? MR : min(tile.rows, term.rows - tile.i),
                    stride = term.x.row_stride;
    const bool adds = tile.accumulate || !term.is_new;
    char *c = address(&term.x, tile.i, tile.j);
    ptrdiff_t left = Parts * min(tile.cols, term.cols - tile.j);
    for (int v = 0; v < Parts * TILE_VECTORS && left > 0;
         v++, left -= LANES<T>, c += VECTOR_BYTES) {
        // All loads come first. One that follows a store a multiple of 4096 bytes away must wait.
        V old[MR] = {};
        UNROLLED for (int i = 0; i < MR; i++)
            if (adds && i < rows)
                old[i] = Whole ? load<V>(c + i * stride)
                               : load_part<T>(c + i * stride, min(left, LANES<T>));
        UNROLLED for (int i = 0; i < MR; i++) {
            V x = sums[i][v / Parts];
            if (Parts == 2) x = v % 2 ? zip<1>(x, x, lanes) : zip<0>(x, x, lanes);
            x = multiply_add(x, signs, old[i]);
            if (Whole) store(c + i * stride, x);
            else if (i < rows) store_part<T>(c + i * stride, x, min(left, LANES<T>));
        }
    }
}

// The micro-kernel, whose sums go to each piece of the result that the context names. Those are far
// away, so it asks for one of their rows after every few steps of k.
template <class T, int Parts>
void tile_to_terms(const Tile *given) {
    using V = Vector<T>;
    constexpr ptrdiff_t STEPS = 32, LINES = Parts * SLIVER_STRIDE / CACHE_LINE + 1;
    const Terms &results = *(const Terms *)((const KernelContext *)given->context)->more;
    const Tile tile = copy_of(*given);
    const char *a = tile.a, *b = tile.b;  // Packing has filled their edges with zeros.
    V sums[MR][TILE_VECTORS] = {}, done[MR][TILE_VECTORS];
    for (ptrdiff_t left = tile.depth, row = 0, steps; left > 0; left -= steps, row++) {
        const bool asks = row < results.count * MR;
        if (asks) {
            const Matrix &c = results.term[row / MR].x;
            prefetch(address(&c, tile.i + row % MR, tile.j), LINES, CACHE_LINE);
        }
        steps = asks ? min(left, STEPS) : left;
        _Pragma("GCC unroll 4") for (ptrdiff_t p = 0; p < steps; p++) {
            V b_row[TILE_VECTORS];
            UNROLLED for (int v = 0; v < TILE_VECTORS; v++)
                b_row[v] = hold(load<V>(b + v * sizeof(V)));
            UNROLLED for (int i = 0; i < MR; i++) {
                const V x = broadcast(load<T>(a + i * tile.a_stride));
                UNROLLED for (int v = 0; v < TILE_VECTORS; v++)
                    sums[i][v] = multiply_add(x, b_row[v], sums[i][v]);
            }
            a += sizeof(T), b += SLIVER_STRIDE;
        }
    }
    UNROLLED for (int i = 0; i < MR; i++)
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++) done[i][v] = sums[i][v];
    for (const Term &term : results) {
        const bool is_whole = min(tile.rows, term.rows - tile.i) == MR &&
                              min(tile.cols, term.cols - tile.j) == NR<Plain<T>>;
        is_whole ? add_tile<T, Parts, true>(tile, done, term)
                 : add_tile<T, Parts, false>(tile, done, term);
    }
}

}  // namespace
