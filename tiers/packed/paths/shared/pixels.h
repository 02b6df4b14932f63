// Many rows of 2 to 4 numbers by one small matrix, as pixels by a colour matrix or points by a
// direction. It is the commonest case of across.h, and with constant sizes it needs no planes.
#pragma once
#include "../../formats/convert.h"

namespace {

// One vector of sums, from three vectors of RGBRGB. As 3 is odd, each colour lies in other lanes in
// each of the three, so blending brings it into one vector, which is then put in order.
template <class T>
INLINE Vector<T> weigh_triples(const char *from, const T (&weights)[3]) {
    Vector<std::make_signed_t<BitsLike<T>>> colour = {};  // of each lane of the first vector
    UNROLLED for (int lane = 0; lane < LANES<T>; lane++) colour[lane] = lane % 3;
    Vector<T> x[3], sum = {};
    UNROLLED for (int v = 0; v < 3; v++) x[v] = hold(load<Vector<T>>(from + v * VECTOR_BYTES));
    auto add = [&](auto p) INLINE_LAMBDA {
        const Vector<T> blended =
            colour == (int)p ? x[0] : colour == (int)((p + 2 * LANES<T>) % 3) ? x[1] : x[2];
        sum += rearrange<T>(blended, [=](int pixel) { return 3 * pixel + p; }) * weights[p];
    };
    add(std::integral_constant<int, 0>{}), add(std::integral_constant<int, 1>{});
    add(std::integral_constant<int, 2>{});
    return sum;
}

template <class T, int K, int N>
NOINLINE void multiply_pixels(const char *from, const char *b, char *to, ptrdiff_t count) {
    T weights[K * N];
    memcpy(weights, b, sizeof weights);
    auto multiply = [&](ptrdiff_t start, ptrdiff_t stop) INLINE_LAMBDA {
        if constexpr (K == 3 && N == 1)  // The compiler's own code would load each vector thrice.
            for (; start + LANES<T> <= stop; start += LANES<T>)
                store(to + start * sizeof(T), weigh_triples(from + 3 * start * sizeof(T), weights));
        INDEPENDENT for (ptrdiff_t i = start; i < stop; i++) {
            T pixel[K];
            for (int p = 0; p < K; p++) pixel[p] = load<T>(from + (i * K + p) * sizeof(T));
            for (int j = 0; j < N; j++) {
                T sum = 0;
                for (int p = 0; p < K; p++) sum += pixel[p] * weights[p * N + j];
                store(to + (i * N + j) * sizeof(T), sum);
            }
        }
    };
    // The compiler would do the pixels after the last whole vector one by one. It is quicker to do
    // one more vector, moved back so that it ends with the last pixel.
    for (ptrdiff_t done = 0; done < count;) {
        const ptrdiff_t start = max(min(done, count - LANES<T>), 0), left = count - start;
        done = left < LANES<T> ? count : count - left % LANES<T>;
        multiply(start, done);
    }
}

// Whether each item is one row, and the rows of a follow each other, as do the result's.
inline bool are_pixels(const Product &product, const Axis &axis) {
    const Matrix *x = product.matrix;
    const ptrdiff_t n = product.n, k = product.k, *step = axis.stride;
    return product.m == 1 && k >= 2 && k <= 4 && !x[ROLE_C].data && !x[ROLE_BIAS].data &&
           step[ROLE_B] == 0 && step[ROLE_A] == k * x[ROLE_A].col_stride &&
           (n == 1 || (n == k && step[ROLE_OUT] == n * x[ROLE_OUT].col_stride));
}

template <class T>
void pixels(const Product *product, const Axis *axis, const Plan *plan) {
    const Matrix &a = product->matrix[ROLE_A], &b = product->matrix[ROLE_B];
    const ptrdiff_t n = product->n, k = product->k;
    Matrix out = product->matrix[ROLE_OUT];  // The whole result is one row.
    if (n == 1) out.col_stride = axis->stride[ROLE_OUT];
    const bool a_ready = a.col_stride == sizeof(T) && needs_no_conversion<T>(a);
    const bool out_ready =
        out.col_stride == sizeof(T) && needs_no_conversion<T>(out) && !has_epilogue(product);

    alignas(64) T weights[4 * 4], converted[4 * RUN], sums[4 * RUN];
    const bool b_ready = needs_no_conversion<T>(b) && b.row_stride == n * (ptrdiff_t)sizeof(T) &&
                         (n == 1 || b.col_stride == sizeof(T));
    if (!b_ready) read_matrix<T>(b, b.data, k, n, (char *)weights, n * sizeof(T));
    const ptrdiff_t most = a_ready && out_ready ? axis->size : RUN;
    for (ptrdiff_t first = 0; first < axis->size; first += most) {
        const ptrdiff_t count = min(most, axis->size - first);
        const char *from = address(&a, 0, first * k);
        if (!a_ready) read_long_run(a, from, a.col_stride, count * k, converted);
        with_small_size(k, [&](auto size) {
            constexpr int K = decltype(size)::value;
            (n == 1 ? multiply_pixels<T, K, 1> : multiply_pixels<T, K, K>)(
                a_ready ? from : (char *)converted, b_ready ? b.data : (char *)weights,
                out_ready ? address(&out, 0, first * n) : (char *)sums, count);
        });
        if (out_ready) continue;
        Product line = *product;
        line.matrix[ROLE_OUT] = out;
        plan->finish(&line, 0, first * n, 1, count * n, (char *)sums, 0);
    }
}

}  // namespace
