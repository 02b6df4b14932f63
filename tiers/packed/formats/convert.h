// Moving elements between the caller's arrays, of any dtype and strides, and contiguous buffers.
// Source and result dtypes appear nowhere else, so a new one adds code and multiplies none.
#pragma once
#include <initializer_list>

#include "transpose.h"

#ifdef __F16C__
#include <immintrin.h>
#endif

namespace {

// The most elements that one call of read_run or write_run may convert: they stay in L1.
constexpr ptrdiff_t RUN = 256;

// Load a vector's worth of Stored numbers as Ts. An instruction set may have a quick way.
template <class T, class Stored>
INLINE Vector<T> load_widened(const char *from) {
    if constexpr (std::is_same_v<T, Stored>) return load<Vector<T>>(from);
#ifdef WIDENING_LOADS
    if constexpr (std::is_same_v<Stored, Half> && std::is_same_v<T, float>)
        return load_halves(from);
    if constexpr (std::is_same_v<Stored, BFloat>) return (Vector<T>)(load_shorts(from) << 16);
    if constexpr (std::is_same_v<Stored, int8_t> && std::is_same_v<T, float>)
        return __builtin_convertvector(load_signed_bytes(from), Vector<T>);
#endif
    T wide[LANES<T>];
    for (int i = 0; i < LANES<T>; i++) wide[i] = as<T>(load<Stored>(from + i * sizeof(Stored)));
    return load<Vector<T>>(wide);
}

template <class To, class From>
NOINLINE void convert(const char *__restrict from, ptrdiff_t from_stride,
                                       char *__restrict to, ptrdiff_t to_stride, ptrdiff_t n) {
    // Reversed arrays, and every second element, are common enough for loops of their own.
    constexpr bool SIMPLE = std::is_arithmetic_v<From> && KIND<From> == KIND<To> &&
                          (sizeof(From) == sizeof(To) || (sizeof(To) == 2 && sizeof(From) == 1));
    ptrdiff_t i = 0;
    if (from_stride == sizeof(From) && to_stride == sizeof(To)) {
#ifdef __F16C__
        if constexpr (std::is_same_v<From, Half> && std::is_same_v<To, float>)
            for (; i + 8 <= n; i += 8)
                store(to + 4 * i, _mm256_cvtph_ps(load<__m128i>(from + 2 * i)));
        if constexpr (std::is_same_v<From, float> && std::is_same_v<To, Half>)
            for (; i + 8 <= n; i += 8)
                store(to + 2 * i, _mm256_cvtps_ph(load<__m256>(from + 4 * i), 0));
#endif
        // With constant strides, the compiler vectorises this.
        for (; i < n; i++) store(to + i * sizeof(To), as<To>(load<From>(from + i * sizeof(From))));
    } else if (from_stride == -(ptrdiff_t)sizeof(From) && to_stride == sizeof(To) && SIMPLE) {
        for (; i < n; i++) store(to + i * sizeof(To), as<To>(load<From>(from - i * sizeof(From))));
    } else if (from_stride == 2 * sizeof(From) && to_stride == sizeof(To) && SIMPLE) {
        for (; i < n; i++)
            store(to + i * sizeof(To), as<To>(load<From>(from + 2 * i * sizeof(From))));
    } else {
#pragma GCC unroll 4
        for (i = 0; i < n; i++)
            store(to + i * to_stride, as<To>(load<From>(from + i * from_stride)));
    }
}

inline void swap_bytes(int dtype, const char *from, ptrdiff_t from_stride, char *to,
                       ptrdiff_t to_stride, ptrdiff_t n) {
    // The two parts of a complex number are reversed separately.
    const ptrdiff_t size = itemsize(dtype), last = (kind(dtype) == COMPLEX ? size / 2 : size) - 1;
    for (ptrdiff_t i = 0; i < n; i++)
        for (ptrdiff_t byte = 0; byte < size; byte++)
            to[i * to_stride + byte] = from[i * from_stride + (byte ^ last)];
}

// Read n elements of x, `stride` apart, as contiguous Ts.
template <class T>
NOINLINE void read_run(const Matrix &x, const char *from, ptrdiff_t stride,
                                        ptrdiff_t n, T *to) {
    char native[RUN * sizeof(Complex<double>)];
    const ptrdiff_t distinct = stride ? n : 1;
    if (x.swapped) {
        swap_bytes(x.dtype, from, stride, native, itemsize(x.dtype), distinct);
        from = native, stride = itemsize(x.dtype);
    }
    with_type(x.dtype, [&](auto source) {
        if constexpr (KIND<decltype(source)> <= KIND<T>)
            convert<T, decltype(source)>(from, stride, (char *)to, sizeof(T), distinct);
    });
    if constexpr (IS_COMPLEX<T>)
        if (x.conjugate)
            for (ptrdiff_t i = 0; i < distinct; i++) to[i].imag = -to[i].imag;
    const T first = to[0];
    for (ptrdiff_t i = distinct; i < n; i++) to[i] = first;
}

template <class T>
NOINLINE void write_run(const T *from, ptrdiff_t n, const Matrix &out, char *to) {
    char native[RUN * sizeof(T)];
    with_type(out.dtype, [&](auto result) {
        using Result = decltype(result);
        if constexpr (KIND<Result> == KIND<T> && sizeof(Result) <= sizeof(T) &&
                      !std::is_same_v<Result, Bool>)
            convert<Result, T>((const char *)from, sizeof(T), out.swapped ? native : to,
                               out.swapped ? sizeof(Result) : out.col_stride, n);
    });
    if (out.swapped) swap_bytes(out.dtype, native, itemsize(out.dtype), to, out.col_stride, n);
}

template <class T>
INLINE bool needs_no_conversion(const Matrix &x) {
    return stored_as<T>(x.dtype) && !x.swapped && !x.conjugate;
}

// Read n elements of x, however many, as contiguous Ts.
template <class T>
INLINE void read_long_run(const Matrix &x, const char *from, ptrdiff_t stride, ptrdiff_t n, T *to) {
    const ptrdiff_t longest = x.swapped ? RUN : n;
    for (ptrdiff_t j = 0; j < n; j += longest)
        read_run(x, from + j * stride, stride, min(longest, n - j), to + j);
}

// Follow a source whose memory runs down its columns: convert a piece of it, and transpose that.
template <class T>
NOINLINE void read_columns(const Matrix &x, const char *from, ptrdiff_t rows, ptrdiff_t cols,
                           char *to, ptrdiff_t to_stride) {
    using Bits = BitsLike<T>;
    const bool direct = needs_no_conversion<T>(x) && x.row_stride == sizeof(T);
    const bool one_run = x.col_stride == rows * x.row_stride;
    if (direct) return one_run ? deal<Bits>(from, rows, cols, to, to_stride)
                               : transpose<Bits>(from, x.col_stride, rows, cols, to, to_stride);
    constexpr ptrdiff_t WIDTH = 64 / sizeof(T), HEIGHT = 128;
    alignas(64) T piece[WIDTH * HEIGHT];
    if (one_run && rows <= HEIGHT) {
        for (ptrdiff_t j = 0, most = HEIGHT / rows * WIDTH; j < cols; j += most) {
            const ptrdiff_t width = min(most, cols - j);
            read_long_run(x, from + j * x.col_stride, x.row_stride, rows * width, piece);
            deal<Bits>((char *)piece, rows, width, to + j * sizeof(T), to_stride);
        }
        return;
    }
    for (ptrdiff_t j = 0; j < cols; j += WIDTH)
        for (ptrdiff_t i = 0; i < rows; i += HEIGHT) {
            const ptrdiff_t width = min(WIDTH, cols - j), height = min(HEIGHT, rows - i);
            for (ptrdiff_t col = 0; col < width; col++)
                read_run(x, from + i * x.row_stride + (j + col) * x.col_stride, x.row_stride,
                         height, piece + col * HEIGHT);
            transpose<Bits>((char *)piece, HEIGHT * sizeof(T), height, width,
                            to + i * to_stride + j * sizeof(T), to_stride);
        }
}

// Read a block of x, which starts at `from`, as rows of Ts that lie `to_stride` bytes apart.
template <class T>
NOINLINE void read_matrix(const Matrix &x, const char *from, ptrdiff_t rows, ptrdiff_t cols,
                          char *to, ptrdiff_t to_stride) {
    if (cols == 1 && to_stride == sizeof(T))
        return read_long_run(x, from, x.row_stride, rows, (T *)to);
    // Converting a run costs a call, which short columns repay only if they join into one run.
    const bool few_calls = rows >= 8 || (x.col_stride == rows * x.row_stride && cols >= 16) ||
                           (needs_no_conversion<T>(x) && x.row_stride == sizeof(T));
    if (rows > 1 && is_column_major(&x) && llabs(x.row_stride) < CACHE_LINE && few_calls)
        return read_columns<T>(x, from, rows, cols, to, to_stride);
    // Short rows that follow each other on both sides are one long run.
    if (x.row_stride == cols * x.col_stride && to_stride == cols * (ptrdiff_t)sizeof(T))
        cols *= rows, rows = 1;
    if (x.swapped || x.conjugate || x.col_stride == 0) {
        for (ptrdiff_t i = 0; i < rows; i++, from += x.row_stride, to += to_stride)
            read_long_run(x, from, x.col_stride, cols, (T *)to);
        return;
    }
    with_type(x.dtype, [&](auto source) {
        if constexpr (KIND<decltype(source)> <= KIND<T>)
            for (ptrdiff_t i = 0; i < rows; i++, from += x.row_stride, to += to_stride)
                convert<T, decltype(source)>(from, x.col_stride, to, sizeof(T), cols);
    });
}

// A zero point is constant along k, so it has one value for each row or one for each column.
template <class T>
void subtract_zero_point(const Matrix &zero, ptrdiff_t i0, ptrdiff_t j0, ptrdiff_t rows,
                         ptrdiff_t cols, char *to, ptrdiff_t to_stride) {
    if (zero.col_stride == 0) {
        for (ptrdiff_t i = 0; i < rows; i++)
            if (const T z = load<int32_t>(address(&zero, i0 + i, 0)))
                for (ptrdiff_t j = 0; j < cols; j++) ((T *)(to + i * to_stride))[j] -= z;
        return;
    }
    for (ptrdiff_t start = 0; start < cols; start += RUN) {
        const ptrdiff_t n = min(RUN, cols - start);
        T z[RUN];
        read_run(zero, address(&zero, 0, j0 + start), zero.col_stride, n, z);
        bool any = false;
        for (ptrdiff_t j = 0; j < n; j++) any |= z[j] != 0;
        for (ptrdiff_t i = 0; i < rows && any; i++)
            for (ptrdiff_t j = 0; j < n; j++) ((T *)(to + i * to_stride))[start + j] -= z[j];
    }
}

// Read the block at (i, j) of an operand, which may be prepacked or quantized, as rows of Ts.
template <class T>
NOINLINE void read_block(const Operand &x, ptrdiff_t i, ptrdiff_t j,
                                          ptrdiff_t rows, ptrdiff_t cols, char *to,
                                          ptrdiff_t to_stride) {
    if (!x.sliver_width)
        read_matrix<T>(x.matrix, address(&x.matrix, i, j), rows, cols, to, to_stride);
    else
        for (ptrdiff_t done = 0, width; done < cols; done += width) {
            const ptrdiff_t sliver = (j + done) / x.sliver_width, col = (j + done) % x.sliver_width;
            width = min(x.sliver_width - col, cols - done);
            read_matrix<T>(x.matrix, address(&x.matrix, i, col) + sliver * x.sliver_stride, rows,
                           width, to + done * sizeof(T), to_stride);
        }
    if constexpr (std::is_same_v<T, float> || std::is_same_v<T, uint16_t>)
        if (x.zero_point.data)
            subtract_zero_point<T>(x.zero_point, i, j, rows, cols, to, to_stride);
}

}  // namespace
