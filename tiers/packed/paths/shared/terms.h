// Packing a sum of matrices, and adding a product to several, for schemes that trade
// multiplications for additions. Both wait for memory, so both go along its rows.
#pragma once
#include "../../formats/packers.h"
#include "three_real.h"

namespace {

// A matrix in a sum, which counts as 0 beyond its rows and columns.
struct Term {
    Matrix x;
    ptrdiff_t rows, cols;
    int sign;
    int piece;  // its number among the pieces of the whole matrix
};

constexpr int MOST_TERMS = 4;

struct Terms : Operand {
    int count;
    Term term[MOST_TERMS];
    ptrdiff_t left, right;  // the task's columns
    const Term *begin() const { return term; }
    const Term *end() const { return term + count; }
};

// Terms are added a patch at a time, which is small enough to be copied into L1 if need be.
constexpr ptrdiff_t PATCH_BYTES = 8192;

// Where a patch of a term can be read as contiguous rows, and how far on to prefetch.
struct Patch {
    const char *data;
    ptrdiff_t stride, ahead;
};

template <class Element>
NOINLINE Patch patch_of(const Term &term, Region at, char *copy) {
    const ptrdiff_t height = at.bottom - at.top, width = at.right - at.left;
    const ptrdiff_t rows = min(height, term.rows - at.top), cols = min(width, term.cols - at.left);
    const bool is_whole = rows == height && cols == width;
    const char *from = address(&term.x, at.top, at.left);
    if (is_whole && term.x.col_stride == sizeof(Element) && needs_no_conversion<Element>(term.x))
        return {from, term.x.row_stride, height * term.x.row_stride};
    const ptrdiff_t stride = width * sizeof(Element);
    if (!is_whole) memset(copy, 0, PATCH_BYTES);
    if (rows > 0 && cols > 0) read_matrix<Element>(term.x, from, rows, cols, copy, stride);
    return {copy, stride, 0};
}

// Add up the block at (i, j), and store each vector of sums at place(row, col). Those count from
// the block's corner. Rows are rounded up to whole steps, which are a cache line of sums at most.
// Complex sums are stored as three planes, `apart` bytes apart.
template <class F, class Place>
INLINE void add_up(const Terms &terms, ptrdiff_t i, ptrdiff_t j, ptrdiff_t rows, ptrdiff_t cols,
                   Place place, ptrdiff_t apart) {
    using T = typename F::Op::Lane;
    using Element = typename F::Element;
    using V = Vector<T>;
    constexpr ptrdiff_t VECTORS = VECTOR_BYTES < CACHE_LINE ? 2 : 1, STEP = VECTORS * LANES<T>;
    constexpr ptrdiff_t PATCH = PATCH_BYTES / sizeof(Element);
    alignas(64) char copies[MOST_TERMS][PATCH_BYTES];
    Patch patches[MOST_TERMS];
    V signs[MOST_TERMS];
    const int count = terms.count;
    for (int t = 0; t < count; t++) signs[t] = broadcast<T>(terms.term[t].sign);
    // A patch lies along the source's memory: it is one sliver wide, or as wide as can be.
    cols = round_up(cols, STEP);
    const ptrdiff_t width = is_column_major(&terms.term[0].x) ? NR<Plain<T>> : min(cols, PATCH);
    for (ptrdiff_t left = 0; left < cols; left += width)
        for (ptrdiff_t top = 0; top < rows; top += PATCH / width) {
            const ptrdiff_t m = min(PATCH / width, rows - top), n = min(width, cols - left);
            const Region at = {i + top, i + top + m, j + left, j + left + n};
            for (int t = 0; t < count; t++)
                patches[t] = patch_of<Element>(terms.term[t], at, copies[t]);
            for (ptrdiff_t row = 0; row < m; row++)
                for (ptrdiff_t col = 0; col < n; col += STEP) {
                    V sum[F::PARTS * VECTORS] = {};
                    NOT_UNROLLED for (int t = 0; t < count; t++) {
                        const Patch &x = patches[t];
                        const char *from = x.data + row * x.stride + col * sizeof(Element);
                        prefetch(from + x.ahead, F::PARTS, CACHE_LINE);
                        UNROLLED for (int v = 0; v < F::PARTS * VECTORS; v++)
                            sum[v] = multiply_add(load<V>(from + v * sizeof(V)), signs[t], sum[v]);
                    }
                    char *to = place(top + row, left + col);
                    UNROLLED for (int v = 0; v < VECTORS; v++, to += sizeof(V))
                        if constexpr (F::PARTS == 1) store(to, sum[v]);
                        else store_planes<T>(to, apart, sum[2 * v], sum[2 * v + 1]);
                }
        }
}

template <class F, class T = typename F::Op::Lane>
Packed pack_sum_of_rows(const Operand *a, ptrdiff_t i, ptrdiff_t p, ptrdiff_t rows, ptrdiff_t depth,
                        char *buffer) {
    const ptrdiff_t stride = padded_row_bytes(PLANES<F> * plane_depth(depth), sizeof(T));
    auto place = [=](size_t row, size_t col) { return buffer + row * stride + col * sizeof(T); };
    add_up<F>(*(const Terms *)a, i, p, rows, depth, place, plane_depth(depth) * sizeof(T));
    return {buffer, stride, sizeof(T)};
}

// A block of b has short rows, which are slow to read from memory, and there are several terms to
// read. So the first block packs all of the task's columns, and the others wait in L3.
template <class F, class T = typename F::Op::Lane>
Packed pack_sum_of_slivers(const Operand *b, ptrdiff_t p, ptrdiff_t j, ptrdiff_t depth, ptrdiff_t,
                           char *buffer) {
    constexpr size_t WIDTH = NR<Plain<T>>;
    const Terms &terms = *(const Terms *)b;
    const ptrdiff_t apart = plane_depth(depth) * SLIVER_STRIDE;
    const ptrdiff_t step = PLANES<F> * apart + SLIVER_STRIDE;
    auto place = [=](size_t row, size_t col) {
        return buffer + col / WIDTH * step + row * SLIVER_STRIDE + col % WIDTH * sizeof(T);
    };
    if (j == terms.left) add_up<F>(terms, p, j, depth, terms.right - j, place, apart);
    return {place(0, j - terms.left), SLIVER_STRIDE, step};
}

// Add the sums of `part` of a small product to each term, or store them in one that `written` has
// no bit for. An element is Parts numbers of type T.
template <class T, int Parts>
void add_to_terms(const Terms &terms, Region part, const char *sums, ptrdiff_t stride,
                  uint32_t &written) {
    using V = Vector<T>;
    for (ptrdiff_t i = part.top; i < part.bottom; i++, sums += stride)
        for (const Term &term : terms) {
            if (i >= term.rows) continue;
            const V sign = broadcast<T>(term.sign);
            const bool adds = written >> term.piece & 1;
            const ptrdiff_t next_row = term.x.row_stride;
            const char *from = sums;
            char *to = address(&term.x, i, part.left);
            ptrdiff_t left = Parts * (min(part.right, term.cols) - part.left);
            for (; left >= LANES<T>; left -= LANES<T>, from += sizeof(V), to += sizeof(V)) {
                __builtin_prefetch(to + next_row, 0, 2);
                store(to, multiply_add(load<V>(from), sign, adds ? load<V>(to) : V{}));
            }
            if (left <= 0) continue;
            const V last = multiply_add(load<V>(from), sign, adds ? load_part<T>(to, left) : V{});
            store_part<T>(to, last, left);
        }
    for (const Term &term : terms) written |= 1u << term.piece;
}

}  // namespace
