// Dot products, for a b whose columns are contiguous. The lanes of a vector then run along k, and
// are added up at the end. This reads b where it lies, so it suits a product with few rows.
#pragma once
#include <utility>

#include "../formats/elements.h"
#include "strip.h"

namespace {

template <class T, class V, size_t... Lane>
INLINE auto add_halves(V x, std::index_sequence<Lane...>) {
    using Half = Vector<T, sizeof(V) / 2>;
    return Half{x[Lane]...} + Half{x[Lane + sizeof...(Lane)]...};
}

// Nothing here takes the address of x, or GCC would keep the sums on the stack all along.
template <class T, class V>
INLINE T add_lanes(V x) {
    constexpr size_t HALF = sizeof(V) / sizeof(T) / 2;
    if constexpr (HALF == 1) return x[0] + x[1];
    else return add_lanes<T>(add_halves<T>(x, std::make_index_sequence<HALF>{}));
}

// x and y each hold runs of Length lanes. Add the two halves of every run, and join the results.
template <size_t Length, class V, size_t... Lane>
INLINE V halve_runs(V x, V y, std::index_sequence<Lane...>) {
    constexpr size_t N = sizeof...(Lane), HALF = Length / 2;
    auto lane = [&](size_t i) INLINE_LAMBDA { return i < N ? x[i % N] : y[i % N]; };
    return V{lane(Lane / HALF * Length + Lane % HALF)...} +
           V{lane(Lane / HALF * Length + Lane % HALF + HALF)...};
}

// Lane j of the result is add_lanes(x[j]), to the bit, in about a third of the instructions.
template <class T>
INLINE Vector<T> add_lanes_of_four(const Vector<T> (&x)[4]) {
    constexpr size_t N = LANES<T>;
    constexpr auto lanes = std::make_index_sequence<N>{};
    Vector<T> sums = halve_runs<N / 2>(halve_runs<N>(x[0], x[1], lanes),
                                       halve_runs<N>(x[2], x[3], lanes), lanes);
    if constexpr (N >= 16) sums = halve_runs<4>(sums, sums, lanes);
    if constexpr (N >= 8) sums = halve_runs<2>(sums, sums, lanes);
    return sums;
}

template <class T>
INLINE void store_sum(char *to, T sum, bool accumulate) {
    store(to, accumulate ? sum + load<T>(to) : sum);
}

// Call f(read) for each vector of a run of lanes. read(p) loads that vector of the run at p.
template <class T, class F>
INLINE void for_each_vector(ptrdiff_t lanes, F f) {
    // The last may be only partly there. Taking it first leaves nothing to do after the loop.
    const ptrdiff_t end = (lanes - 1) / LANES<T> * VECTOR_BYTES, rest = lanes - end / sizeof(T);
    f([=](const char *from) { return load_part<T>(from + end, rest); });
    for (ptrdiff_t at = 0; at < end; at += VECTOR_BYTES)
        f([=](const char *from) { return load<Vector<T>>(from + at); });
}

// Rows x Cols dot products at once, so that each load serves several of them.
template <class Op, int Rows, int Cols, bool Prefetch>
INLINE void dot_tile(const Tile &tile) {
    using T = typename Op::Lane;
    using V = Vector<T>;
    V sums[Rows][Cols];
    UNROLLED for (int i = 0; i < Rows; i++)
        UNROLLED for (int j = 0; j < Cols; j++) sums[i][j] = V{};

    // Prefetch further down a long column, and into later columns if they are short.
    const bool is_short = tile.depth * sizeof(T) <= 2048;
    const char *ahead = tile.b + (is_short ? 2 * Cols * tile.b_stride : 1024);
    for_each_vector<T>(tile.depth, [&](auto read) INLINE_LAMBDA {
        V a[Rows];
        UNROLLED for (int i = 0; i < Rows; i++) a[i] = read(tile.a + i * tile.a_stride);
        UNROLLED for (int j = 0; j < Cols; j++) {
            V b = hold(read(tile.b + j * tile.b_stride));
            if (Prefetch) __builtin_prefetch(ahead + j * tile.b_stride);
            UNROLLED for (int i = 0; i < Rows; i++) sums[i][j] = Op::step(a[i], b, sums[i][j]);
        }
        ahead += sizeof(V);
    });

    UNROLLED for (int i = 0; i < Rows; i++) {
        char *c = tile.c + i * tile.c_stride;
        UNROLLED for (int j = 0; j < Cols; j++) sums[i][j] = hold(sums[i][j]);
        if constexpr (Cols >= 3 && LANES<T> >= 4) {
            const V *row = sums[i];
            const V x = add_lanes_of_four<T>({row[0], row[1], row[2], row[Cols - 1]});
            if (Cols == 3) store_part<T>(c, tile.accumulate ? x + load_part<T>(c, 3) : x, 3);
            else store_sum(c, Vector<T, 4 * sizeof(T)>{x[0], x[1], x[2], x[3]}, tile.accumulate);
        } else {
            UNROLLED for (int j = 0; j < Cols; j++)
                store_sum(c + j * sizeof(T), add_lanes<T>(sums[i][j]), tile.accumulate);
        }
    }
}

// With four columns, this many rows of sums fit in the registers. Integers have no fused
// multiply-add, so they also need registers for their products.
template <class T>
constexpr int DOT_ROWS = KIND<T> == REAL ? TILE_VECTORS + 1 : TILE_VECTORS / 2 + 1;

// Take Cols columns at a time off the left of `whole`, for as long as it has that many.
template <class Op, int Rows, int Cols, bool Prefetch = false>
NOINLINE void dot_tiles(Tile *whole) {
    Tile tile = *whole;
    for (; tile.cols >= Cols; tile.cols -= Cols) {
        dot_tile<Op, Rows, Cols, Prefetch>(tile);
        tile.b += Cols * tile.b_stride, tile.c += Cols * sizeof(typename Op::Lane);
    }
    whole->b = tile.b, whole->c = tile.c, whole->cols = tile.cols;
}

template <class Op, int Rows>
void dots(const Tile *whole) {
    if constexpr (Rows > 1)
        if (whole->rows < Rows) return dots<Op, Rows - 1>(whole);
    Tile tile = copy_of(*whole);
    // The first rows are the ones that wait for b.
    if (tile.cols >= 4 && tile.i == 0) dot_tiles<Op, Rows, 4, true>(&tile);
    else if (tile.cols >= 4) dot_tiles<Op, Rows, 4>(&tile);
    if (tile.cols == 3) dot_tiles<Op, Rows, 3>(&tile);
    else if (tile.cols == 2) dot_tiles<Op, Rows, 2>(&tile);
    else if (tile.cols) dot_tiles<Op, Rows, 1>(&tile);
}

// Vectors that L2 cannot hold come sooner if we ask well ahead.
INLINE void prefetch_both(const char *a, const char *b) {
    UNROLLED for (int at = 0; at < 4 * VECTOR_BYTES; at += CACHE_LINE)
        __builtin_prefetch(a + 1536 + at), __builtin_prefetch(b + 1536 + at);
}

// One dot product is a single chain of FMAs, each waiting for the last, so it is split into four.
template <class Op, bool Prefetch = false>
void dot(const Tile *tile) {
    using T = typename Op::Lane;
    using V = Vector<T>;
    const char *a = tile->a, *b = tile->b;
    ptrdiff_t lanes = tile->depth;
    V sums[4] = {};
    for (; lanes >= 4 * LANES<T>; lanes -= 4 * LANES<T>) {
        if (Prefetch) prefetch_both(a, b);
        UNROLLED for (int u = 0; u < 4; u++, a += sizeof(V), b += sizeof(V))
            sums[u] = Op::step(load<V>(a), load<V>(b), sums[u]);
    }
    V sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (; lanes > 0; lanes -= LANES<T>, a += sizeof(V), b += sizeof(V)) {
        ptrdiff_t count = min(lanes, LANES<T>);
        sum = Op::step(load_part<T>(a, count), load_part<T>(b, count), sum);
    }
    store_sum(tile->c, add_lanes<T>(sum), tile->accumulate);
}

// Gathering scattered numbers into vectors would take longer than multiplying them one at a time.
template <class T>
void strided_dot(const Tile *given) {
    const Tile tile = *given;
    auto add = [&](T sum, ptrdiff_t p) {
        return add_product(sum, load<T>(tile.a + p * tile.a_step),
                           load<T>(tile.b + p * tile.b_stride));
    };
    T sums[4] = {};
    ptrdiff_t p = 0;
    for (; p + 4 <= tile.depth; p += 4)
        UNROLLED for (int u = 0; u < 4; u++) sums[u] = add(sums[u], p + u);
    for (; p < tile.depth; p++) sums[0] = add(sums[0], p);
    store_sum(tile.c, (sums[0] + sums[1]) + (sums[2] + sums[3]), tile.accumulate);
}

}  // namespace
