// The epilogue is all that follows the sums. It runs on a few rows of them, while they are still in
// the cache: scale, add c and the bias, activate, and round once to the result's dtype.
#pragma once
#include "../formats/convert.h"
#include "../paths/shared/lanes.h"
#include "activations.h"

namespace {

// n elements of a row of x as Ts: in place if they lie so, else in `buffer`. Null if x is absent.
template <class T>
INLINE const char *row_of(const Matrix &x, ptrdiff_t i, ptrdiff_t j, ptrdiff_t n, T *buffer) {
    if (!x.data) return nullptr;
    if (x.col_stride == sizeof(T) && needs_no_conversion<T>(x)) return address(&x, i, j);
    read_run(x, address(&x, i, j), x.col_stride, n, buffer);
    return (const char *)buffer;
}

// A run of the result, and everything that goes into it, as contiguous elements.
struct Run {
    ptrdiff_t n;
    const char *sums, *c, *bias;
    char *result;
};

template <class T>
INLINE T scalar_as(const Scalar &x) {
    if constexpr (KIND<T> == INTEGER) return (T)x.integer;
    else return (T)x.real;
}

// Store f(read) over a run, a vector at a time. read(p) loads the matching vector from p.
template <class T, class F>
INLINE void for_vectors(ptrdiff_t n, char *result, F f) {
    const ptrdiff_t rest = n % LANES<T>, end = (n - rest) * sizeof(T);
    auto read_rest = [=](const char *from) { return load_part<T>(from + end, rest); };
    if (rest) store_part<T>(result + end, f(read_rest), rest);
    for (ptrdiff_t at = 0; at < end; at += VECTOR_BYTES)
        store(result + at, f([=](const char *from) { return load<Vector<T>>(from + at); }));
}

template <class T, Vector<T> activation(Vector<T>)>
NOINLINE void activate(ptrdiff_t n, char *x) {
    for_vectors<T>(n, x, [=](auto read) { return activation(read(x)); });
}

// relu and relu6 must see an integer as the result's dtype will: wrapped, and with its sign.
template <class T>
INLINE Vector<T> clamp_integers(Vector<T> x, int dtype, int activation) {
    const int spare = 8 * (sizeof(T) - itemsize(dtype));
    x <<= spare;
    if (is_signed(dtype)) x = (Vector<std::make_signed_t<T>>)x < 0 ? Vector<T>{} : x;
    x >>= spare;
    return activation == ACT_relu6 ? (x > 6 ? broadcast<T>(6) : x) : x;
}

template <class T>
INLINE void finish_real(const Product &product, const Run run) {
    using V = Vector<T>;
    const T alpha = scalar_as<T>(product.alpha), beta = scalar_as<T>(product.beta);
    const int activation = product.activation, dtype = product.matrix[ROLE_OUT].dtype;
    for_vectors<T>(run.n, run.result, [=](auto read) INLINE_LAMBDA {
        V x = read(run.sums) * alpha;
        if (run.c) x += beta * read(run.c);
        if (run.bias) x += read(run.bias);
        if (activation != ACT_relu && activation != ACT_relu6) return x;
        if constexpr (KIND<T> == INTEGER) return clamp_integers<T>(x, dtype, activation);
        else return activation == ACT_relu ? relu<T>(x) : relu6<T>(x);
    });
    // Every activation in the table of codes.h must have a function of its name, or this fails.
#define ACTIVATE(name, takes_integers)              \
    if (!takes_integers && activation == ACT_##name) \
        activate<T, name<T>>(run.n, run.result);
    if constexpr (KIND<T> == REAL) { ACTIVATIONS(ACTIVATE) }
}

template <class T>
INLINE Complex<T> times(const Scalar &factor, Complex<T> x) {
    const T real = factor.real, imag = factor.imag;
    // A real factor scales each part, since (1 + 0i) * infinity would be NaN.
    if (imag == 0) return {real * x.real, real * x.imag};
    return {real * x.real - imag * x.imag, real * x.imag + imag * x.real};
}

template <class T>
INLINE void finish_complex(const Product &product, Run run) {
    const Scalar alpha = product.alpha, beta = product.beta;
    if (alpha.imag == 0 && beta.imag == 0) {  // The two parts never meet, so vectors can take them.
        run.n *= 2;
        return finish_real<decltype(T::real)>(product, run);
    }
    for (size_t at = 0; at < run.n * sizeof(T); at += sizeof(T)) {
        T x = times(alpha, load<T>(run.sums + at));
        if (run.c) x = x + times(beta, load<T>(run.c + at));
        if (run.bias) x = x + load<T>(run.bias + at);
        store(run.result + at, x);
    }
}

// Return row i of a times column j of b in float64. It stops at a term that is not finite.
NOINLINE double wide_sum(const Operand &a, const Operand &b, ptrdiff_t i, ptrdiff_t j,
                         ptrdiff_t k) {
    constexpr ptrdiff_t STEP = 64;
    double sum = 0;
    for (ptrdiff_t p = 0; p < k && __builtin_isfinite(sum); p += STEP) {
        const ptrdiff_t depth = min(STEP, k - p);
        float row[STEP], column[STEP];
        read_block<float>(a, i, p, 1, depth, (char *)row, sizeof row);
        read_block<float>(b, p, j, depth, 1, (char *)column, sizeof(float));
        NOT_UNROLLED for (ptrdiff_t at = 0; at < depth; at++) sum += 1.0 * row[at] * column[at];
    }
    return sum;
}

// Multiply n sums from (i, j) on by the scales of Quantized operands. The sums are of unscaled
// integers, so they can overflow although the result is finite. Those are done again in float64.
NOINLINE const char *apply_scales(const Product &product, ptrdiff_t i, ptrdiff_t j, ptrdiff_t n,
                                  const char *sums, float *scaled) {
    alignas(64) float buffers[2][RUN];
    const char *a_scale = row_of(product.matrix[ROLE_A_SCALE], i, j, n, buffers[0]);
    const char *b_scale = row_of(product.matrix[ROLE_B_SCALE], i, j, n, buffers[1]);
    Vector<float> zeros = {};  // An infinity or a NaN makes its lane NaN.
    for_vectors<float>(n, (char *)scaled, [&](auto read) INLINE_LAMBDA {
        Vector<float> x = read(sums);
        if (a_scale) x *= read(a_scale);
        if (b_scale) x *= read(b_scale);
        return zeros = x - x + zeros, x;
    });
    if (add_lanes<float>(zeros) == 0) return (char *)scaled;

    const Matrix *x = product.matrix;
    const Operand a = {x[ROLE_A], x[ROLE_A_ZERO]};
    const Operand b = {x[ROLE_B], x[ROLE_B_ZERO], product.sliver_width, product.sliver_stride};
    float one = 1;  // A row of a that is not finite itself is left as it is, at little cost.
    const Operand ones = {{(char *)&one, 0, 0, DT_FLOAT32}};
    if (!__builtin_isfinite(wide_sum(a, ones, i, 0, product.k))) return (char *)scaled;
    for (ptrdiff_t at = 0; at < n; at++) {
        if (__builtin_isfinite(scaled[at])) continue;
        double sum = load<float>(sums + 4 * at);
        if (!__builtin_isfinite(sum)) sum = wide_sum(a, b, i, j + at, product.k);
        for (const char *scale : {a_scale, b_scale}) sum *= scale ? load<float>(scale + 4 * at) : 1;
        if (__builtin_isfinite(sum)) scaled[at] = sum;
    }
    return (char *)scaled;
}

// The epilogue works in the type T, to which the sums are first converted.
template <class T, class Sum = T>
void finish(const Product *product, ptrdiff_t i0, ptrdiff_t j0, ptrdiff_t rows, ptrdiff_t cols,
            const char *sums, ptrdiff_t stride) {
    const Matrix *matrix = product->matrix;
    Matrix out = matrix[ROLE_OUT];
    // Short rows that follow each other, in the sums and in the result, are one long row.
    if (rows > 1 && stride == cols * (ptrdiff_t)sizeof(Sum) && !has_epilogue_arrays(product) &&
        (cols == 1 || out.row_stride == cols * out.col_stride)) {
        out.data = address(&out, i0, j0), out.col_stride = out.row_stride / cols;
        i0 = j0 = 0, cols *= rows, rows = 1;
    }
    const bool direct = out.col_stride == sizeof(T) && needs_no_conversion<T>(out);
    const bool only_stores = std::is_same_v<T, Sum> && !direct && !has_epilogue(product);
    // The planner has transposed the product, and all that is left is to transpose its result.
    if (only_stores && out.row_stride == sizeof(T) && rows > 1 && needs_no_conversion<T>(out)) {
        char *to = address(&out, i0, j0);
        if (out.col_stride == rows * out.row_stride)
            return collect<BitsLike<T>>(sums, stride, rows, cols, to);
        return transpose<BitsLike<T>>(sums, stride, cols, rows, to, out.col_stride);
    }
    alignas(64) T scaled[RUN], c[RUN], bias[RUN], result[RUN];
    for (ptrdiff_t i = i0; i < i0 + rows; i++, sums += stride)
        for (ptrdiff_t j = j0; j < j0 + cols; j += RUN) {
            const ptrdiff_t n = min(RUN, j0 + cols - j);
            if (only_stores) {
                write_run((const T *)sums + (j - j0), n, out, address(&out, i, j));
                continue;
            }
            Run run = {n,
                       sums + (j - j0) * sizeof(Sum),
                       row_of(matrix[ROLE_C], i, j, n, c),
                       row_of(matrix[ROLE_BIAS], i, j, n, bias),
                       direct ? address(&out, i, j) : (char *)result};
            if constexpr (!std::is_same_v<T, Sum>) {
                using Signed = std::conditional_t<KIND<T> == INTEGER, int64_t, T>;
                convert<Signed, Sum>(run.sums, sizeof(Sum), (char *)result, sizeof(T), n);
                run.sums = (char *)result;
            }
            if constexpr (std::is_same_v<T, float>)
                if (matrix[ROLE_A_SCALE].data || matrix[ROLE_B_SCALE].data)
                    run.sums = apply_scales(*product, i, j, n, run.sums, scaled);
            // The next strip will want these, and nothing else has touched them.
            if (matrix[ROLE_C].data && matrix[ROLE_C].row_stride)
                prefetch(address(&matrix[ROLE_C], i + rows, j), n * sizeof(T) / CACHE_LINE,
                         CACHE_LINE);
            if constexpr (IS_COMPLEX<T>) finish_complex<T>(*product, run);
            else finish_real<T>(*product, run);
            if (!direct) write_run(result, n, out, address(&out, i, j));
        }
}

}  // namespace
