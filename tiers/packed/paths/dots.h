// Dot products, for a b whose columns are contiguous. The lanes of a vector then run along k, and
// are added up at the end. This reads b where it lies, so it suits a product with few rows.
#pragma once
#include "../formats/packers.h"
#include "row_streams.h"
#include "shared/lanes.h"

namespace {

template <class F>
constexpr ptrdiff_t SUM_BYTES = F::PARTS * sizeof(typename F::Op::Lane);

// Call f(read) for each vector of a run of lanes. read(p) loads that vector of the run at p.
template <class T, class Use>
INLINE void for_each_vector(ptrdiff_t lanes, Use f) {
    // The last may be only partly there. Taking it first leaves nothing to do after the loop.
    const ptrdiff_t end = (lanes - 1) / LANES<T> * VECTOR_BYTES, rest = lanes - end / sizeof(T);
    f([=](const char *from) { return load_part<T>(from + end, rest); });
    for (ptrdiff_t at = 0; at < end; at += VECTOR_BYTES)
        f([=](const char *from) { return load<Vector<T>>(from + at); });
}

// Rows x Cols dot products at once, so that each load serves several of them.
template <class F, int Rows, int Cols, bool Prefetch>
INLINE void dot_tile(const Tile &tile) {
    using T = typename F::Op::Lane;
    using V = Vector<T>;
    V sums[Rows][Cols][F::PARTS];
    UNROLLED for (int i = 0; i < Rows; i++)
        UNROLLED for (int j = 0; j < Cols; j++)
            UNROLLED for (V &sum : sums[i][j]) sum = V{};

    // Prefetch further down a long column, and into later columns if they are short.
    constexpr ptrdiff_t AHEAD = 1024;
    const ptrdiff_t lanes = ceil_div(tile.depth * F::PARTS, F::GROUP);
    const char *ahead =
        tile.b + (lanes * sizeof(T) <= 2 * AHEAD ? 2 * Cols * tile.b_stride : AHEAD);
    for_each_vector<T>(lanes, [&](auto read) INLINE_LAMBDA {
        V a[Rows];
        UNROLLED for (int i = 0; i < Rows; i++) a[i] = hold(read(tile.a + i * tile.a_stride));
        UNROLLED for (int j = 0; j < Cols; j++) {
            V b = hold(read(tile.b + j * tile.b_stride));
            if (Prefetch) __builtin_prefetch(ahead + j * tile.b_stride);
            UNROLLED for (int i = 0; i < Rows; i++) dot_step<F>(a[i], b, sums[i][j]);
        }
        ahead += sizeof(V);
    });

    UNROLLED for (int i = 0; i < Rows; i++) {
        char *c = tile.c + i * tile.c_stride;
        auto &row = sums[i];
        UNROLLED for (int j = 0; j < Cols; j++) row[j][0] = hold(row[j][0]);
        if constexpr (Cols >= 3 && LANES<T> >= 4 && F::PARTS == 1) {
            const V x = add_lanes_of_four<T>({row[0][0], row[1][0], row[2][0], row[Cols - 1][0]});
            if (Cols == 3) store_part<T>(c, tile.accumulate ? x + load_part<T>(c, 3) : x, 3);
            else store_sum(c, Vector<T, 4 * sizeof(T)>{x[0], x[1], x[2], x[3]}, tile.accumulate);
        } else if constexpr (Cols % 2 == 0 && LANES<T> >= 4 && F::PARTS == 2) {
            UNROLLED for (int j = 0; j < Cols; j += 2, c += 4 * sizeof(T)) {
                const V *p = row[j], *q = row[j + 1];
                const V x =
                    add_lanes_of_four<T>({conjugate<T>(p[0]), p[1], conjugate<T>(q[0]), q[1]});
                store_sum(c, Vector<T, 4 * sizeof(T)>{x[0], x[1], x[2], x[3]}, tile.accumulate);
            }
        } else {
            UNROLLED for (int j = 0; j < Cols; j++)
                store_dot<T>(c + j * SUM_BYTES<F>, row[j], tile.accumulate);
        }
    }
}

// Take Cols columns at a time, for as long as there are that many.
template <class F, int Rows, int Cols, bool Prefetch = false>
NOINLINE void dot_tiles(const Tile *whole) {
    Tile tile = *whole;
    for (; tile.cols >= Cols; tile.cols -= Cols) {
        dot_tile<F, Rows, Cols, Prefetch>(tile);
        tile.b += Cols * tile.b_stride, tile.c += Cols * SUM_BYTES<F>;
    }
}

// With four columns, this many rows of sums fit in the registers. Integers have no fused
// multiply-add, so they also need registers for their products, and complex sums take two each.
template <class F>
constexpr int DOT_ROWS = F::ID == REALS  ? TILE_VECTORS + 1
                         : F::PARTS == 2 ? 2
                                         : TILE_VECTORS / 2 + 1;

template <class F, int Rows = DOT_ROWS<F>>
NOINLINE void dots(const Tile *whole) {
    if constexpr (Rows > 1)
        if (whole->rows < Rows) return dots<F, Rows - 1>(whole);
    constexpr int COLS = F::PARTS == 2 && Rows > 1 ? TILE_VECTORS : 4;
    const ptrdiff_t done = whole->cols / COLS * COLS;
    // The first rows are the ones that wait for b.
    if (done && whole->i == 0) dot_tiles<F, Rows, COLS, true>(whole);
    else if (done) dot_tiles<F, Rows, COLS>(whole);
    Tile tile = copy_of(*whole);
    tile.b += done * tile.b_stride, tile.c += done * SUM_BYTES<F>, tile.cols -= done;
    if constexpr (F::ID == REALS) {
        if (tile.cols == 3) return dot_tiles<F, Rows, 3>(&tile);
        if (tile.cols == 2) return dot_tiles<F, Rows, 2>(&tile);
    }
    if (tile.cols) dot_tiles<F, Rows, 1>(&tile);
}

// One row, by a column from each quarter of b at a time: the streams of row_streams.h.
template <class F>
void column_streams(const Tile *whole) {
    using T = typename F::Op::Lane;
    using V = Vector<T>;
    constexpr int TURNS = 2 / F::PARTS;  // Each takes every second vector, which makes 8 sums.
    const Tile tile = *whole;
    const ptrdiff_t length = ceil_div(tile.cols, STREAMS);
    const ptrdiff_t lanes = ceil_div(tile.depth * F::PARTS, F::GROUP);
    for (ptrdiff_t first = 0; first < length; first++) {
        const char *b[STREAMS];  // A stream that has ended repeats the last column.
        UNROLLED for (int s = 0; s < STREAMS; s++)
            b[s] = tile.b + min(first + s * length, tile.cols - 1) * tile.b_stride;
        V sums[STREAMS][TURNS][F::PARTS] = {};
        auto step = [&](int turn, auto read) INLINE_LAMBDA {
            const V a = hold(read(tile.a));
            UNROLLED for (int s = 0; s < STREAMS; s++) dot_step<F>(a, read(b[s]), sums[s][turn]);
        };
        ptrdiff_t p = 0;
        while (p + TURNS * LANES<T> <= lanes)
            UNROLLED for (int turn = 0; turn < TURNS; turn++, p += LANES<T>)
                step(turn, [=](const char *x) { return load<V>(x + p * sizeof(T)); });
        NOT_UNROLLED for (; p < lanes; p += LANES<T>)
            step(0, [=](const char *x) {
                return load_part<T>(x + p * sizeof(T), min(lanes - p, LANES<T>));
            });
        UNROLLED for (int s = 0; s < STREAMS; s++) {
            if (TURNS == 2) sums[s][0][0] += sums[s][TURNS - 1][0];
            const ptrdiff_t j = first + s * length;
            if (j >= tile.cols) break;  // Without `break`, GCC makes copies of the outer loop.
            store_dot<T>(tile.c + j * SUM_BYTES<F>, sums[s][0], tile.accumulate);
        }
    }
}

inline Packed columns_in_place(const Operand *b, ptrdiff_t p, ptrdiff_t j, ptrdiff_t, ptrdiff_t,
                               char *) {
    return {address(&b->matrix, p, j), b->matrix.col_stride, 0};
}

// The rows of a stay in L1, while the columns of b pass by.
struct Dots : Request {
    static constexpr Why NAME = "dots";
    static constexpr Why WHY = "b is used too little to pack, so its columns are read in order";
    static constexpr int FORMATS = USUAL_FORMATS | PAIRS, REFUSES = FIXED_ORDER | PREPACKED;

    Why loses() const {
        // With 32 registers a call takes more rows at once, and stays ahead of packing for longer.
        if (m > (REGISTERS == 32 && !is_integer() ? 2 * FEW : FEW))
            return "so many rows repay packing b";
        if (b.col_stride && !is_column_major(&b))
            return repays_transposing() ? nullptr : "b would have to be transposed";
        // Adding up the lanes, once for each row, must cost less than transposing b.
        const ptrdiff_t steps_a_row = m > 3 || (is_complex() && m > 1) ? 4 : 2;
        const bool few_columns = m > 3 && (n <= 4 || (n <= FEW && k >= 8 * n));
        const bool is_deep = (m <= 3 || k >= DOT_DEPTH) && (few_columns || k >= steps_a_row * m);
        return is_deep ? nullptr : "the sums are too short to repay adding up their lanes";
    }

    // A few columns would leave a tile mostly empty, and are quick to transpose.
    bool repays_transposing() const {
        constexpr ptrdiff_t MOST_COLUMNS = 4, DEPTH_A_COLUMN = 64, BEYOND_FEW_SUMS = 256;
        // A b that is not in rows of the sums' type would be packed a short row at a time.
        if (!(family.plain && b_in_rows()) && !is_complex() && m <= 2 && n <= 2 * MOST_COLUMNS)
            return k >= 2 * DOT_DEPTH;
        const bool has_few_sums = kind(family.sums) == REAL && m <= MOST_FEW_SUMS && b_in_rows();
        if (!has_few_sums)
            return n <= max(MOST_COLUMNS, family.lanes / 2) && k >= DEPTH_A_COLUMN * n;
        return n <= MOST_COLUMNS && k >= BEYOND_FEW_SUMS * n && a_in_rows() &&
               (m > 1 || 2 * n < family.lanes);
    }

    template <class F>
    Packing columns_of_b() const {
        if (is_native(b) && b.row_stride == size) return {columns_in_place, NO_COPY};
        return {convert_columns<F>, COPY};
    }

    template <class F>
    void offer(Plan &plan) const {
        plan.a = rows_of_a(), plan.b = columns_of_b<F>();
        const ptrdiff_t rows = even_step(m, DOT_ROWS<F>, 1);
        ptrdiff_t kc, nc;
        // column_streams stores its results one by one, which only long sums repay.
        // A stack of small matrices arrives soonest as one stream.
        const bool is_stack = batch.rank && !shares_b(&batch) && b_bytes() < cpu.l2 / 4;
        if (m == 1 && !plan.b.copy && k >= 8 * family.lanes && !is_stack) {
            USE_KERNEL(column_streams<F>), kc = even_step(k, DEEPEST_STREAM, K_UNIT);
            nc = even_step(n, round_down(LONGEST_STREAM / kc, 16), 16);
        } else {
            USE_KERNEL(dots<F>);
            kc = even_step(k, round_down(cpu.l1 / 2 / (rows * size), K_UNIT), K_UNIT);
            nc = min(n, round_down((plan.b.copy ? cpu.l1 / 2 : cpu.l2 * 3 / 8) / (kc * size), 8));
        }
        plan.sizes = {rows, nc, m, kc, nc};
        Cuts cuts = fine_cuts(plan);
        cuts.row_unit = rows;
        complete(plan, cuts);
    }
};

}  // namespace
