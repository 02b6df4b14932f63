// Many tiny products, with one in each lane of a vector.
//
// A 2 x 2 matrix, or a pixel of three colours, would leave most lanes of a tile empty. So we take a
// few hundred items of the batch at a time, and gather element (i, p) of all of them into one
// contiguous array, a plane. The three plain loops then run on planes in the place of numbers.
#pragma once
#include "shared/items.h"
#include "shared/pixels.h"

namespace {

// One matrix of every item, and its planes.
template <class T>
struct Planes {
    static constexpr ptrdiff_t ROOM = 16384 / sizeof(T);
    Matrix x;
    ptrdiff_t rows, cols, step, length;  // `step` leads to the next item, and a plane has `length`
    bool by_columns;                     // the planes are in the order of the matrix's memory
    bool dense;                          // the items fill their memory, with no gaps
    alignas(64) T data[ROOM];

    Planes(const Matrix &x, ptrdiff_t rows, ptrdiff_t cols, ptrdiff_t step, ptrdiff_t length)
        : x(x), rows(rows), cols(cols), step(step), length(length) {
        const ptrdiff_t unit = step / (rows * cols);
        auto spaced = [&](ptrdiff_t down, ptrdiff_t across) {
            return (rows == 1 || x.row_stride == down) && (cols == 1 || x.col_stride == across);
        };
        by_columns = spaced(unit, rows * unit);
        dense = step && step == rows * cols * unit && (by_columns || spaced(cols * unit, unit));
    }

    T *at(ptrdiff_t i, ptrdiff_t j) {
        return data + (by_columns ? j * rows + i : i * cols + j) * length;
    }

    void read(ptrdiff_t first, ptrdiff_t count) {
        if (step == 0 && first > 0) return;  // All items share it, and it has been read.
        const char *from = x.data + first * step;
        if (dense) {
            Matrix items = x;
            items.row_stride = step / (rows * cols), items.col_stride = step;
            read_matrix<T>(items, from, rows * cols, count, (char *)data, length * sizeof(T));
            return;
        }
        for (ptrdiff_t i = 0; i < rows; i++)
            for (ptrdiff_t j = 0; j < cols; j++)
                read_run(x, from + i * x.row_stride + j * x.col_stride, step, count, at(i, j));
    }
};

// Write `count` items of the result, from the item `first` on.
template <class T>
void write_items(Planes<T> &sums, const Product &product, const Axis &axis, ptrdiff_t first,
                 ptrdiff_t count, FinishFn finish) {
    // `finish` works on rows, so it is given a product whose row runs across the items.
    Product line = product;
    const ptrdiff_t size = sums.rows * sums.cols;
    if (sums.dense && !product.matrix[ROLE_C].data && !product.matrix[ROLE_BIAS].data) {
        Matrix &out = line.matrix[ROLE_OUT];
        out.data += first * sums.step, out.col_stride = sums.step / size;
        alignas(64) char items[sizeof sums.data];
        const bool direct = !has_epilogue(&product) && out.col_stride == sizeof(T) &&
                            needs_no_conversion<T>(out);
        const char *planes = (char *)sums.data;
        if (size > 1)
            collect<BitsLike<T>>(planes, sums.length * sizeof(T), size, count,
                                 direct ? out.data : items);
        if (size == 1 && direct) memcpy(out.data, planes, count * sizeof(T));
        if (!direct) finish(&line, 0, 0, 1, count * size, size > 1 ? items : planes, 0);
        return;
    }
    for (ptrdiff_t i = 0; i < sums.rows; i++)
        for (ptrdiff_t j = 0; j < sums.cols; j++) {
            for (int role : {ROLE_OUT, ROLE_C, ROLE_BIAS}) {
                const Matrix &x = product.matrix[role];
                if (!x.data) continue;
                line.matrix[role].data = address(&x, i, j) + first * axis.stride[role];
                line.matrix[role].col_stride = axis.stride[role];
            }
            finish(&line, 0, 0, 1, count, (char *)sums.at(i, j), 0);
        }
}

template <class T>
void across(const Product *product, const Axis *axis, const Plan *plan) {
    const ptrdiff_t m = product->m, n = product->n, k = product->k;
    const ptrdiff_t largest = max(m * n, k * max(m, n));
    const ptrdiff_t length = min(RUN, Planes<T>::ROOM / largest / 16 * 16);
    Planes<T> a(product->matrix[ROLE_A], m, k, axis->stride[ROLE_A], length);
    Planes<T> b(product->matrix[ROLE_B], k, n, axis->stride[ROLE_B], length);
    Planes<T> sums(product->matrix[ROLE_OUT], m, n, axis->stride[ROLE_OUT], length);

    for (ptrdiff_t first = 0; first < axis->size; first += length) {
        const ptrdiff_t count = min(length, axis->size - first);
        a.read(first, count), b.read(first, count);
        for (ptrdiff_t i = 0; i < m; i++)
            for (ptrdiff_t j = 0; j < n; j++)
                for (ptrdiff_t p = 0; p < k; p++) {
                    const T *x = a.at(i, p), *y = b.at(p, j);
                    T *sum = sums.at(i, j);
                    INDEPENDENT for (ptrdiff_t item = 0; item < count; item++)
                        sum[item] = add_product(p ? sum[item] : T{}, x[item], y[item]);
                }
        write_items(sums, *product, *axis, first, count, plan->finish);
    }
}

struct Across : ManyItems {
    static constexpr Why NAME = "across";
    static constexpr Why WHY = "the matrices are so small that each gets one lane of a vector";
    static constexpr ptrdiff_t LONGEST_ROW = 5, MOST_ELEMENTS = 25;  // in any one matrix

    // A tall product of very short rows, such as an image by a colour matrix, is a batch of those.
    bool is_long() const { return max(m, n) >= 4 * ENOUGH_ITEMS; }

    Why cannot() const {
        if (!is_long() && batch.rank == 0) return "there is no batch";
        const ptrdiff_t shorter = min(m, n), longer = is_long() ? 1 : max(m, n);
        const double largest =
            __builtin_fmax(1.0 * shorter * longer, 1.0 * k * max(shorter, longer));
        return largest > MOST_ELEMENTS ? "the matrices are too large" : nullptr;
    }

    Why loses() const {
        if (is_long()) return suits_long_product() ? nullptr : "a tile's lanes are as well filled";
        if (batch.count < ENOUGH_ITEMS) return "the items would not fill a vector";
        constexpr ptrdiff_t TWO_LINES = 2 * CACHE_LINE, THREE_CUBED = 27;
        if (m * n == 1 && k > 4 && llabs(a.col_stride) < TWO_LINES)
            return "dot products of this length are quicker one by one";
        const bool is_ready = in_rows(a) && in_rows(b) && in_rows(out) && !has_epilogue(&product);
        const bool suits_tiles = m * n * k >= THREE_CUBED && family.plain && is_ready;
        return suits_tiles ? "with nothing to convert, a tile for each item is quicker" : nullptr;
    }

    bool suits_long_product() const {
        if (min(m, n) > LONGEST_ROW && !is_integer()) return false;
        if (is_complex()) return false;  // Each is several real products, which fill a tile better.
        // If the long axis is contiguous, the lanes of the ordinary kernels already run along it.
        if (n > m ? in_rows(b) : is_native(a) && a.row_stride == size) return false;
        // With nothing to convert, only the kernel of pixels.h beats the ordinary ones.
        if (lies_ready()) return k <= 4 && (min(m, n) == 1 || (n == k && size == 4));
        return n > m || max(k, n) <= 4 || !in_rows(a);
    }

    template <class F>
    void offer(Plan &plan) const {
        if (is_long() && n > m) transpose_product(&plan.product, &plan.batch);
        if (is_long()) unfold(&plan.product, &plan.batch);
        else put_long_axis_last(plan.batch);
        USE_ITEMS_KERNEL(across<typename F::Element>);
        if constexpr (F::ID == REALS)
            if (are_pixels(product, batch.axes[batch.rank - 1]))
                USE_ITEMS_KERNEL(pixels<typename F::Element>);
        complete(plan);
    }
};

}  // namespace
