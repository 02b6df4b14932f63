// A batch of small matrices, for each of which packing and finishing would take longer than the
// arithmetic. A run of items is converted together, multiplied one by one, and finished together.
#pragma once
#include "dots.h"
#include "shared/items.h"

namespace {

constexpr ptrdiff_t ITEM_BYTES = 8192;  // the most in any one matrix, as sums

// One matrix of each item, as contiguous rows of Ts.
template <class T>
struct Items {
    static constexpr ptrdiff_t ROOM = ITEM_BYTES / sizeof(T);
    Matrix x;
    ptrdiff_t rows, cols, step;  // `step` leads to the next item
    bool ready;                  // the kernels can use it where it lies
    bool one_run;                // all its elements, item after item, are evenly spaced
    alignas(64) T copy[ROOM];

    Items(const Matrix &given, ptrdiff_t rows, ptrdiff_t cols, ptrdiff_t step)
        : x(given), rows(rows), cols(cols), step(step) {
        if (cols == 1) x.col_stride = rows > 1 ? x.row_stride : step;
        ready = needs_no_conversion<T>(x) && (cols == 1 || x.col_stride == sizeof(T));
        one_run = (rows == 1 || x.row_stride == cols * x.col_stride) &&
                  step == rows * cols * x.col_stride;
    }

    // Where the items from `first` on will be. The Packed's `step` leads to the next item.
    Packed place(ptrdiff_t first) {
        if (ready) return {x.data + first * step, x.row_stride, step};
        const ptrdiff_t row = cols * sizeof(T);
        return {(char *)copy, row, step ? rows * row : 0};
    }

    Packed read(ptrdiff_t first, ptrdiff_t count) {
        const Packed block = place(first);
        const char *from = x.data + first * step;
        if (ready || (step == 0 && first > 0)) return block;
        if (one_run && step) read_long_run(x, from, x.col_stride, count * rows * cols, copy);
        else
            for (ptrdiff_t item = 0; item < (step ? count : 1); item++, from += step)
                read_matrix<T>(x, from, rows, cols, (char *)copy + item * block.step, block.stride);
        return block;
    }
};

// The commonest size of all, that of a transform in three dimensions, with a row in one vector.
template <class T>
INLINE void four_by_four(const Tile &tile) {
    using Row = Vector<T, 4 * sizeof(T)>;
    Row b[4];
    UNROLLED for (int p = 0; p < 4; p++) b[p] = load<Row>(tile.b + p * tile.b_stride);
    UNROLLED for (int i = 0; i < 4; i++) {
        Row sum = {};
        UNROLLED for (int p = 0; p < 4; p++)
            sum += load<T>(tile.a + i * tile.a_stride + p * sizeof(T)) * b[p];
        store(tile.c + i * tile.c_stride, sum);
    }
}

template <class T>
void finish_items(Product item, const Axis &axis, const Items<T> &out, ptrdiff_t first,
                  ptrdiff_t count, FinishFn finish) {
    Matrix *x = item.matrix;
    auto advance = [&](ptrdiff_t items) {
        for (int role : {ROLE_OUT, ROLE_C, ROLE_BIAS})
            if (x[role].data) x[role].data += items * axis.stride[role];
    };
    advance(first);
    const ptrdiff_t size = item.m * item.n;
    if (out.one_run && !x[ROLE_C].data && !x[ROLE_BIAS].data) {
        x[ROLE_OUT].col_stride = out.x.col_stride;
        return finish(&item, 0, 0, 1, count * size, (char *)out.copy, 0);
    }
    for (ptrdiff_t i = 0; i < count; i++, advance(1))
        finish(&item, 0, 0, item.m, item.n, (char *)(out.copy + i * size), item.n * sizeof(T));
}

template <class F>
void items(const Product *product, const Axis *axis, const Plan *plan) {
    using T = typename F::Element;
    using Part = typename F::Op::Lane;  // of a complex number
    const ptrdiff_t m = product->m, n = product->n, k = product->k;
    const Matrix *x = product->matrix;
    // Dot products take the single column of b, and that of the result, as rows.
    const bool as_dots = n == 1 && (m == 1 || k >= 16 || IS_COMPLEX<T>);
    auto items_of = [&](int role, ptrdiff_t rows, ptrdiff_t cols) {
        Matrix matrix = x[role];
        if (as_dots && role != ROLE_A) matrix.col_stride = matrix.row_stride, std::swap(rows, cols);
        return Items<T>(matrix, rows, cols, axis->stride[role]);
    };
    auto a = items_of(ROLE_A, m, k), b = items_of(ROLE_B, k, n), out = items_of(ROLE_OUT, m, n);
    out.ready &= !has_epilogue(product);

    const KernelFn kernel = as_dots ? dots<F, 1> : strips_in_place<Part, F::PARTS>;
    const ptrdiff_t most = Items<T>::ROOM / max(m * n, k * max(m, n));
    for (ptrdiff_t first = 0; first < axis->size; first += most) {
        const ptrdiff_t count = min(most, axis->size - first);
        Packed left = a.read(first, count), right = b.read(first, count);
        if (as_dots) std::swap(left, right);  // The rows of a are their "columns".
        const Packed sums = out.place(first);
        Tile tile = {out.rows, out.cols, k, left.data, right.data, (char *)sums.data};
        tile.a_stride = left.stride, tile.b_stride = right.stride, tile.c_stride = sums.stride;
        tile.a_step = sizeof(T), tile.b_step = TILE_VECTORS * VECTOR_BYTES;
        auto for_each_item = [&](Tile item, auto multiply) INLINE_LAMBDA {
            for (ptrdiff_t i = 0; i < count; i++) {
                multiply(item);
                item.a += left.step, item.b += right.step, item.c += sums.step;
            }
        };
        // The two commonest kinds of item are inlined, since a call would take longer than they do.
        if (!IS_COMPLEX<T> && m == 4 && n == 4 && k == 4)
            for_each_item(tile, [](const Tile &item) INLINE_LAMBDA { four_by_four<Part>(item); });
        else if (m * n == 1)
            for_each_item(tile, [](const Tile &x) INLINE_LAMBDA { dot_tile<F, 1, 1, false>(x); });
        else for_each_item(tile, [=](const Tile &item) { kernel(&item); });
        if (!out.ready) finish_items(*product, *axis, out, first, count, plan->finish);
    }
}

struct Tiny : ManyItems {
    static constexpr Why NAME = "tiny";
    static constexpr Why WHY =
        "many small products run back to back, with no packing and no blocking";

    Why cannot() const {
        if (batch.rank == 0) return "there is no batch";
        const double largest = 1.0 * max(m, n) * max(min(m, n), k);
        return largest * size > ITEM_BYTES ? "the matrices are too large" : nullptr;
    }

    Why loses() const {
        // The later paths take as long to convert a few items, unless those are integers.
        if (batch.count < ENOUGH_ITEMS && !is_integer()) return "there are few items";
        const bool is_inlined = m * n == 1 || (m == 4 && n == 4 && k == 4);
        const bool short_dots = is_complex() && n == 1 && k < DOT_DEPTH && !is_column_major(&a);
        if (lies_ready() && !is_inlined && !short_dots && !needs_small_copy())
            return "there is nothing to convert or to finish";
        return n == 2 && k > LONG_TILE ? "dot products are quicker" : nullptr;
    }

    // Whether the later paths would spend most of an item's time on copying it.
    bool needs_small_copy() const {
        const bool suits_dots = m <= 3, suits_narrow = m >= 6 && 2 * n <= family.lanes;
        return m <= SHORT && k <= DOT_DEPTH && is_column_major(&b) &&
               (is_column_major(&a) || !(suits_dots || suits_narrow));
    }

    template <class F>
    void offer(Plan &plan) const {
        put_long_axis_last(plan.batch);
        USE_ITEMS_KERNEL(items<F>);
        complete(plan);
    }
};

}  // namespace
