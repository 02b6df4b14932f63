// Many rows by a b with so few columns that they would fill half a vector at most.
//
// The spare lanes take further steps of k. With 4 columns and 16 lanes, a vector of b holds 4 steps
// of each column, and meets the same 4 elements of a row of a, repeated:
//
//     b   b00 b10 b20 b30 | b01 b11 b21 b31 | b02 b12 b22 b32 | b03 b13 b23 b33
//     a    a0  a1  a2  a3 |  a0  a1  a2  a3 |  a0  a1  a2  a3 |  a0  a1  a2  a3
//
// That takes a quarter of the multiply-adds. At the end, each column's 4 lanes are added up.
// A vector takes 2 or 4 Steps, and no more than fit in 16 bytes, within which lanes move quickest.
#pragma once
#include "../plan/request.h"
#include "shared/complex.h"

namespace {

constexpr int NARROW_ROWS = 8;     // in a tile: enough sums to keep the FMA units busy
constexpr int NARROW_DEPTH = 512;  // the most steps of k, whose b is on the stack

template <class T>
constexpr int IN_16_BYTES = 16 / sizeof(T);

// Fill a vector with copies of Steps neighbouring numbers. It is one instruction.
template <class T, int Steps>
INLINE Vector<T> load_repeated(const char *from) {
    if constexpr (Steps * sizeof(T) == 8) return (Vector<T>)broadcast(load<uint64_t>(from));
#ifdef REPEATING_LOAD
    else return (Vector<T>)repeat_16_bytes(from);
#else
    else return rearrange<T>(load<Vector<T, 16>>(from), [](int lane) { return lane; });
#endif
}

// Copy b into the layout above. The last vector is moved back, so that it ends where k does. A
// complex element, of two Parts, takes two rows and two columns, as in formats/complex.h.
template <class T, int Parts, int Steps>
NOINLINE void pack_narrow(const char *b, ptrdiff_t stride, ptrdiff_t depth, ptrdiff_t cols,
                          Vector<T> *to) {
    constexpr auto lanes = std::make_index_sequence<LANES<T>>{};
    for (ptrdiff_t p = 0; p < depth; p += Steps) {
        const char *first = b + min(p, depth - Steps) / Parts * stride;
        auto row = [=](int i) INLINE_LAMBDA {
            const Vector<T> x = load_part<T>(first + i / Parts * stride, cols);
            return i % Parts ? times_i<T>(x) : x;
        };
        if constexpr (Steps == 2) *to++ = zip<0>(row(0), row(1), lanes);
        else *to++ = zip<0>(zip<0>(row(0), row(2), lanes), zip<0>(row(1), row(3), lanes), lanes);
    }
}

// The same from a real b whose columns are contiguous, and `stride` apart.
template <class T, int Steps>
NOINLINE void pack_narrow_columns(const char *b, ptrdiff_t stride, ptrdiff_t depth, ptrdiff_t cols,
                                  Vector<T> *to) {
    for (ptrdiff_t p = 0; p < depth; p += Steps, to++) {
        *to = Vector<T>{};
        for (ptrdiff_t j = 0; j < cols; j++)
            memcpy((T *)to + j * Steps, b + j * stride + min(p, depth - Steps) * sizeof(T),
                   Steps * sizeof(T));
    }
}

// In each 16 bytes, the sums of neighbouring lanes of x, and then those of y.
template <class T, size_t... Lane>
INLINE Vector<T> add_neighbours(Vector<T> x, Vector<T> y, std::index_sequence<Lane...>) {
    constexpr size_t N = IN_16_BYTES<T>;
    auto lane = [&](size_t i, size_t second) INLINE_LAMBDA {
        return (i % N < N / 2 ? x : y)[i / N * N + 2 * i % N + second];
    };
    return Vector<T>{lane(Lane, 0)...} + Vector<T>{lane(Lane, 1)...};
}

// Add up the lanes of each column of Steps rows, and give one row of Cols sums after another.
template <class T, int Steps, int Cols>
INLINE Vector<T> join_rows(const Vector<T> *rows) {
    constexpr auto lanes = std::make_index_sequence<LANES<T>>{};
    Vector<T> x = add_neighbours<T>(rows[0], rows[1], lanes);
    if constexpr (Steps == 4)
        x = add_neighbours<T>(x, add_neighbours<T>(rows[2], rows[3], lanes), lanes);
    return rearrange<T>(x, [](int lane) INLINE_LAMBDA {
        constexpr int WIDE = IN_16_BYTES<T> / Steps;  // Each 16 bytes hold this many columns.
        const int i = lane / Cols, j = lane % Cols;
        return j / WIDE * IN_16_BYTES<T> + i * WIDE + j % WIDE;
    });
}

// Compute a tile, whose row i of a is at row(i).
template <class T, int Steps, class Row>
INLINE void narrow_tile(Row row, const Vector<T> *b, size_t depth, Vector<T> (&sums)[NARROW_ROWS]) {
    // The last vector is taken first. Its lanes that the one before has too are cleared.
    const size_t others = (depth - 1) / Steps, last = (depth - Steps) * sizeof(T);
    Vector<std::make_signed_t<BitsLike<T>>> step = {};
    UNROLLED for (int lane = 0; lane < LANES<T>; lane++) step[lane] = lane % Steps;
    const auto is_new = step >= (int)(-depth % Steps);
    const Vector<T> zeros = {};
    UNROLLED for (int i = 0; i < NARROW_ROWS; i++) {
        const Vector<T> a = load_repeated<T, Steps>(row(i) + last);
        sums[i] = is_new ? multiply_add(a, b[others], zeros) : zeros;
    }
    for (size_t v = 0; v < others; v++)
        UNROLLED for (int i = 0; i < NARROW_ROWS; i++)
            sums[i] = multiply_add(load_repeated<T, Steps>(row(i) + v * Steps * sizeof(T)), b[v],
                                   sums[i]);
}

// Whole tiles of a result whose rows follow each other, so that one store writes several of them.
// Return how many rows that was.
template <class T, int Steps, int Cols = LANES<T> / Steps>
NOINLINE ptrdiff_t joined_tiles(const Tile &tile, const Vector<T> *b, ptrdiff_t depth, int cols) {
    if constexpr (Cols > 1)
        if (cols < Cols) return joined_tiles<T, Steps, Cols - 1>(tile, b, depth, cols);
    constexpr ptrdiff_t BYTES = Steps * Cols * sizeof(T);
    const ptrdiff_t rows = tile.rows - tile.rows % NARROW_ROWS, stride = tile.a_stride;
    const char *a = tile.a;
    char *c = tile.c;
    for (ptrdiff_t left = rows; left > 0; left -= NARROW_ROWS, a += NARROW_ROWS * stride) {
        Vector<T> sums[NARROW_ROWS];
        narrow_tile<T, Steps>([=](int i) { return a + i * stride; }, b, depth, sums);
        UNROLLED for (int i = 0; i < NARROW_ROWS; i += Steps, c += BYTES) {
            const Vector<T> x = join_rows<T, Steps, Cols>(sums + i);
            constexpr bool POWER_OF_TWO = (Cols & (Cols - 1)) == 0;
            if constexpr (POWER_OF_TWO) memcpy(c, &x, BYTES);
            else prefetch_for_mask(c), store_part<T>(c, x, Steps * Cols);
        }
    }
    return rows;
}

// The `cols` columns of numbers of type T that begin `skip` bytes into each row of b and c.
template <class T, int Parts, int Steps>
NOINLINE void narrow_columns(const Tile &tile, ptrdiff_t skip, ptrdiff_t cols) {
    const ptrdiff_t rows = tile.rows, depth = tile.depth * Parts;
    const ptrdiff_t a_stride = tile.a_stride, c_stride = tile.c_stride;
    Vector<T> b[NARROW_DEPTH / Steps];
    if (Parts == 1 && tile.b_stride == sizeof(T) && cols > 1 && !skip)
        pack_narrow_columns<T, Steps>(tile.b, tile.b_step / NR<Plain<T>>, depth, cols, b);
    else pack_narrow<T, Parts, Steps>(tile.b + skip, tile.b_stride, depth, cols, b);

    const bool joined = !skip && c_stride == cols * (ptrdiff_t)sizeof(T);
    ptrdiff_t done = joined ? joined_tiles<T, Steps>(tile, b, depth, cols) : 0;
    // The others are written one at a time. The last row is repeated to fill its tile.
    const char *a = tile.a;
    char *c = tile.c + skip;
    while (done < rows) {
        Vector<T> sums[NARROW_ROWS], x = {};
        narrow_tile<T, Steps>([=](int i) { return a + min(done + i, rows - 1) * a_stride; }, b,
                              depth, sums);
        UNROLLED for (int i = 0; i < NARROW_ROWS; i++, done++) {
            if (done == rows) return;
            x = i % Steps ? rearrange<T>(x, [](int lane) { return lane + LANES<T> / Steps; })
                          : join_rows<T, Steps, LANES<T> / Steps>(sums + i);
            store_part<T>(c + done * c_stride, x, cols);
        }
    }
}

// Any rows, and any columns of which the last vector is half full at most. An element is Parts
// numbers of type T. It takes all of k, so it never accumulates.
template <class T, int Parts>
void narrow(const Tile *tile) {
    const size_t last = tile->cols * Parts % LANES<T>, full = tile->cols * Parts - last;
    if (full) {
        Tile left = copy_of(*tile);
        left.cols = full / Parts;
        strips_in_place<T, Parts>(&left);
    }
    if (last == 0) return;
    if constexpr (IN_16_BYTES<T> == 4)
        if (4 * last <= LANES<T> && tile->depth * Parts >= 4)
            return narrow_columns<T, Parts, 4>(*tile, full * sizeof(T), last);
    narrow_columns<T, Parts, 2>(*tile, full * sizeof(T), last);
}

struct Narrow : Request {
    static constexpr Why NAME = "narrow";
    static constexpr Why WHY =
        "so few columns would leave lanes empty, so those take more steps of k";
    static constexpr int FORMATS = FLOATS, REFUSES = FIXED_ORDER | PREPACKED;
    const ptrdiff_t parts = is_complex() ? 2 : 1;

    Why cannot() const {
        const ptrdiff_t last = n & (family.lanes - 1);
        if (last == 0 || last > family.lanes / 2) return "a row's last vector is over half full";
        if (k * parts < 2 || k * parts > NARROW_DEPTH) return "k is too short or too long";
        // Whole vectors get ordinary tiles, on b in place. Their sums are added in another order,
        // so x @ x.T would not be symmetric.
        const bool takes_tiles = b_in_rows() && a_in_rows() && parts == 1 && a.data != b.data;
        return n > family.lanes && !takes_tiles ? "its whole vectors cannot go to tiles" : nullptr;
    }

    Why loses() const {
        constexpr ptrdiff_t LEAST_ROWS = 6, LEAST_DEPTH = 8, SMALL_SIDE = 128;
        const bool gains_little = (k * parts <= LEAST_DEPTH || n > family.lanes) && b_in_rows();
        if (m * parts < LEAST_ROWS * (1 + gains_little))
            return "so few rows do not repay rearranging b";
        if (is_native(a) && !a_in_rows()) return "it would copy a, which a tile reads in place";
        if (n > family.lanes && (k < LEAST_DEPTH || !(b_is_compact() || max(n, k) <= SMALL_SIDE)))
            return "the last vector is too small a share of the work";
        if (n > family.lanes && a_is_far()) return "it would wait for a, which tiles prefetch";
        const bool suits_dots = is_column_major(&b) && k > DOT_DEPTH * n && m < 2 * LEAST_ROWS;
        return n <= family.lanes && suits_dots ? "dot products read this b where it lies" : nullptr;
    }

    template <class F>
    void offer(Plan &plan) const {
        constexpr ptrdiff_t ROWS_A_CALL = 512, ROWS_IN_L2 = 128;  // The second is for a copy of a.
        USE_KERNEL(narrow<typename F::Op::Lane, F::PARTS>);
        const bool by_columns = n <= family.lanes && is_column_major(&b);
        const bool ready =
            by_columns ? parts == 1 && is_native(b) && b.row_stride == size : b_in_rows();
        plan.a = rows_of_a();
        plan.b = ready ? Packing{in_place, NO_COPY} : Packing{family.pack_rows, COPY_IN_ROWS};
        const ptrdiff_t rows = min(m, plan.a.copy ? ROWS_IN_L2 : ROWS_A_CALL);
        plan.sizes = {rows, n, plan.a.copy ? rows : min(m, 2 * rows), k, n};
        complete(plan, usual_cuts(plan));
    }
};

}  // namespace
