// Transposing small matrices in registers. Only the size of an element matters here.
#pragma once
#include <utility>

#include "elements.h"

// Before a loop: no pass of it writes what another reads, so it may be vectorised without a check.
#ifdef __clang__
#define INDEPENDENT  // clang checks cheaply, and warns wherever it cannot vectorise.
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace {

template <class T>
using BitsLike = std::conditional_t<
    sizeof(T) == 1, uint8_t,
    std::conditional_t<sizeof(T) == 2, uint16_t,
                       std::conditional_t<sizeof(T) == 4, uint32_t,
                                          std::conditional_t<sizeof(T) == 8, uint64_t, T>>>>;

// Lane i of the result is lane source(i) of x.
template <class T, class V, class Source, size_t... Lane>
INLINE Vector<T> rearrange(V x, Source source, std::index_sequence<Lane...>) {
    return Vector<T>{x[source(Lane) % (sizeof x / sizeof(T))]...};
}

template <class T, class V, class Source>
INLINE Vector<T> rearrange(V x, Source source) {
    return rearrange<T>(x, source, std::make_index_sequence<LANES<T>>{});
}

// Interleave the low or the high halves of two vectors, or of each Run lanes of them.
template <int High, size_t Run = 0, class V, size_t... Lane>
INLINE V zip(V x, V y, std::index_sequence<Lane...>) {
    constexpr size_t N = Run ? Run : sizeof...(Lane);
    return V{(Lane % 2 ? y : x)[Lane / N * N + Lane % N / 2 + High * N / 2]...};
}

// Load a vector of Bytes. AVX2's is two halves, from places that lie `apart`.
template <class T, int Bytes>
INLINE Vector<T, Bytes> load_columns(const char *from, ptrdiff_t apart) {
#ifdef JOINING_LOAD
    if constexpr (Bytes == 32) return (Vector<T>)load_joined(from, from + apart);
#endif
    return load<Vector<T, Bytes>>(from);
}

// The side of a square. AVX2 interleaves within 16 bytes, so its vectors hold two, side by side.
template <class T, int Bytes>
constexpr int SIDE = (Bytes == 32 ? 16 : Bytes) / sizeof(T);

// A square of N x N elements is transposed by log2(N) rounds of interleaving.
template <class T, int Bytes>
INLINE void transpose_squares(const char *from, ptrdiff_t from_stride, char *to,
                              ptrdiff_t to_stride) {
    constexpr int N = SIDE<T, Bytes>;
    using Lane = BitsLike<T>;
    constexpr auto lanes = std::make_index_sequence<Bytes / sizeof(Lane)>{};
    Vector<Lane, Bytes> square[N], next[N];
    UNROLLED for (int v = 0; v < N; v++)
        square[v] = load_columns<Lane, Bytes>(from + v * from_stride, N * from_stride);
    UNROLLED for (int round = 0; round < __builtin_ctz(N); round++) {
        UNROLLED for (int v = 0; v < N / 2; v++) {
            next[2 * v] = zip<0, N>(square[v], square[v + N / 2], lanes);
            next[2 * v + 1] = zip<1, N>(square[v], square[v + N / 2], lanes);
        }
        UNROLLED for (int v = 0; v < N; v++) square[v] = next[v];
    }
    UNROLLED for (int v = 0; v < N; v++) store(to + v * to_stride, square[v]);
}

// Copy a matrix with contiguous columns, `from_stride` apart, to one with contiguous rows.
// Vectors of 16 bytes interleave in one instruction everywhere, and wider ones do too if their
// lanes are words.
template <class T, int Bytes = sizeof(T) >= 4 ? VECTOR_BYTES : 16>
NOINLINE void transpose(const char *from, ptrdiff_t from_stride, ptrdiff_t rows, ptrdiff_t cols,
                        char *to, ptrdiff_t to_stride) {
    constexpr int HEIGHT = SIDE<T, Bytes>, WIDTH = Bytes / sizeof(T);
    // Each pass down the rows fills only part of their cache lines, which must stay in L1.
    constexpr ptrdiff_t BAND = 256;
    for (; rows >= 2 * BAND; rows -= BAND, from += BAND * sizeof(T), to += BAND * to_stride)
        transpose<T, Bytes>(from, from_stride, BAND, cols, to, to_stride);
    if constexpr (sizeof(T) <= 8)
        if (rows >= HEIGHT && cols >= WIDTH) {
            // The last square in each direction is moved back, so that it overlaps the one before.
            for (ptrdiff_t left = 0; left < cols; left += WIDTH)
                for (ptrdiff_t top = 0; top < rows; top += HEIGHT) {
                    const ptrdiff_t i = min(top, rows - HEIGHT), j = min(left, cols - WIDTH);
                    transpose_squares<T, Bytes>(from + j * from_stride + i * sizeof(T), from_stride,
                                                to + i * to_stride + j * sizeof(T), to_stride);
                }
            return;
        }
    if constexpr (Bytes > 16) transpose<T, 16>(from, from_stride, rows, cols, to, to_stride);
    else
        for (ptrdiff_t i = 0; i < rows; i++)
            for (ptrdiff_t j = 0; j < cols; j++)
                store(to + i * to_stride + j * sizeof(T),
                      load<T>(from + j * from_stride + i * sizeof(T)));
}

// Call use(size) with `size` as a constant, if it is one for which compilers vectorise the loops
// below. Return whether it was.
template <class Use>
INLINE bool with_small_size(ptrdiff_t size, Use use) {
    switch (size) {
        case 2: return use(std::integral_constant<int, 2>{}), true;
        case 3: return use(std::integral_constant<int, 3>{}), true;
        case 4: return use(std::integral_constant<int, 4>{}), true;
    }
    return false;
}

// Deal `count` groups of `size` neighbours out to `size` rows, as RGBRGB becomes RR, GG and BB.
template <class T>
NOINLINE void deal(const char *from, ptrdiff_t size, ptrdiff_t count, char *to, ptrdiff_t stride) {
    const bool done = with_small_size(size, [=](auto small) {
        INDEPENDENT for (ptrdiff_t j = 0; j < count; j++)
            for (int i = 0; i < decltype(small)::value; i++)
                store(to + i * stride + j * sizeof(T), load<T>(from + (j * small + i) * sizeof(T)));
    });
    if (!done) transpose<T>(from, size * sizeof(T), size, count, to, stride);
}

// The reverse of `deal`.
template <class T>
NOINLINE void collect(const char *from, ptrdiff_t stride, ptrdiff_t size, ptrdiff_t count,
                      char *to) {
    const bool done = with_small_size(size, [=](auto small) {
        INDEPENDENT for (ptrdiff_t j = 0; j < count; j++)
            for (int i = 0; i < decltype(small)::value; i++)
                store(to + (j * small + i) * sizeof(T), load<T>(from + i * stride + j * sizeof(T)));
    });
    if (!done) transpose<T>(from, stride, count, size, to, size * sizeof(T));
}

}  // namespace
