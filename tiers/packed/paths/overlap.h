// A kernel for a few rows by a b that is far from the core, as a layer's weights are.
//
// The five loops first pack a block of b, while the FMA units wait, and then multiply by it, while
// the memory waits. With few rows the two take about as long. This kernel does both at once. It
// takes one sliver of b at a time, and makes a pass over it for every few rows of a:
//   - The first pass reads the sliver where it lies, widens its numbers if they are short, and
//     keeps a packed copy for the other passes.
//   - Each pass also asks for its share of the next sliver.
#pragma once
#include "../formats/convert.h"
#include "../plan/request.h"
#include "shared/strip.h"

namespace {

constexpr ptrdiff_t OVERLAP_DEPTH = 256;  // the most steps of k, whose copy is on the stack

// The cache lines in one row of a sliver of Stored numbers.
template <class T, class Stored>
constexpr int LINES = (NR<Plain<T>> * sizeof(Stored) + CACHE_LINE - 1) / CACHE_LINE;

// Where a pass starts to prefetch, and how far on it goes with each step of k.
struct Ahead {
    const char *first;
    ptrdiff_t step;
};

// One tile of Least to MR rows, which prefetches Lines cache lines in each step of k.
template <class T, class Stored, int Lines, int Least, bool Keep = false, int Rows = MR>
NOINLINE void pass(const Tile *given, Ahead ahead, char *copy = nullptr) {
    if constexpr (Rows > Least)
        if (given->rows < Rows)
            return pass<T, Stored, Lines, Least, Keep, Rows - 1>(given, ahead, copy);
    const Tile tile = *given;
    tile_reading<Plain<T>, Rows, TILE_VECTORS>(tile, [&](ptrdiff_t p, int v) INLINE_LAMBDA {
        if (v < Lines) __builtin_prefetch(ahead.first + p * ahead.step + v * CACHE_LINE);
        const Vector<T> b =
            load_widened<T, Stored>(tile.b + p * tile.b_stride + v * LANES<T> * sizeof(Stored));
        if (Keep) store(copy + (p * TILE_VECTORS + v) * VECTOR_BYTES, b);
        return b;
    });
}

template <class T, int Lines = LINES<T, T> / 2 + 1>
INLINE void packed_pass(const Tile *tile, Ahead ahead, int lines) {
    if constexpr (Lines == 0) microkernel<Plain<T>>(tile);
    else if (lines < Lines) packed_pass<T, Lines - 1>(tile, ahead, lines);
    else pass<T, T, Lines, MR / 2>(tile, ahead);
}

// All the passes over one sliver. `next` is the sliver to prefetch.
template <class T, class Stored>
INLINE void use_sliver(Tile tile, const char *next, char *copy) {
    constexpr int ALL = LINES<T, Stored>;
    const ptrdiff_t stride = tile.b_stride, rows = tile.rows, passes = (rows + MR - 1) / MR;
    const bool contiguous = stride == NR<Plain<T>> * sizeof(Stored);
    // A pass takes a run of a contiguous sliver, or else some lines from each of its rows. If
    // those rows start inside a line, the sliver before has brought that line already.
    auto share = [=](int fetched, int lines) -> Ahead {
        if (contiguous) return {next + fetched * CACHE_LINE * tile.depth, stride * lines / ALL};
        return {next + (fetched + 1) * CACHE_LINE - 1, stride};
    };
    if (passes == 1) return pass<T, Stored, ALL, 1>(&tile, share(0, ALL));

    for (ptrdiff_t left = passes, done = 0, fetched = 0; left > 0; left--, done += tile.rows) {
        tile.rows = (rows - done + left - 1) / left;
        for (int line = 0; line < LINES<T, T> && tile.depth > 64; line++)  // the next sums
            prefetch(tile.c + (LINES<T, T> + line) * CACHE_LINE, tile.rows, tile.c_stride);
        if (done == 0 && !(contiguous && std::is_same_v<T, Stored>)) {
            pass<T, Stored, 1, MR / 2 + 1, true>(&tile, share(fetched++, 1), copy);
            tile.b = copy, tile.b_stride = NR<Plain<T>> * sizeof(T);
        } else {
            const int lines = (ALL - fetched + left - 1) / left;
            packed_pass<T>(&tile, share(fetched, lines), lines);
            fetched += lines;
        }
        tile.a += tile.rows * tile.a_stride, tile.c += tile.rows * tile.c_stride;
    }
}

// Any number of rows and columns, and a depth of at most OVERLAP_DEPTH. b holds Stored numbers.
template <class T, class Stored>
NOINLINE void overlap(const Tile *whole) {
    constexpr ptrdiff_t WIDTH = NR<Plain<T>>;
    alignas(64) char copy[OVERLAP_DEPTH * WIDTH * sizeof(T)];
    Tile tile = *whole;
    ptrdiff_t left = whole->cols;
    for (tile.cols = WIDTH; left >= WIDTH; left -= WIDTH) {
        // After the last sliver, the loops go on to the next steps of k.
        const char *next =
            left > WIDTH ? tile.b + tile.b_step : whole->b + tile.depth * tile.b_stride;
        use_sliver<T, Stored>(tile, next, copy);
        tile.b += tile.b_step, tile.c += WIDTH * sizeof(T);
    }
    if (left == 0) return;
    // The right edge is too narrow for a pass.
    for (ptrdiff_t p = 0; p < tile.depth; p++) {
        const char *from = tile.b + p * tile.b_stride;
        T *to = (T *)copy + p * WIDTH;
        if constexpr (std::is_same_v<T, Stored>)
            for (ptrdiff_t j = 0; j < left; j += LANES<T>)
                store(to + j, load_part<T>(from + j * sizeof(T), min(left - j, LANES<T>)));
        else convert<T, Stored>(from, sizeof(Stored), (char *)to, sizeof(T), left);
    }
    tile.b = copy, tile.b_stride = WIDTH * sizeof(T), tile.cols = left;
    strips<Plain<T>>(&tile);
}

// The same for a few rows by a prepacked b, to any depth. It goes down each sliver in pieces, so
// that b is read in order, and the piece that is on its way fits in L1 beside the one in use.
template <class T, class Stored>
void overlap_in_order(const Tile *whole) {
    constexpr ptrdiff_t WIDTH = NR<Plain<T>>, PIECE = 64;
    Tile piece = *whole;
    for (ptrdiff_t j = 0; j < whole->cols; j += WIDTH)
        for (ptrdiff_t p = 0; p < whole->depth; p += PIECE) {
            piece.cols = min(WIDTH, whole->cols - j), piece.depth = min(PIECE, whole->depth - p);
            piece.a = whole->a + p * whole->a_step, piece.c = whole->c + j * sizeof(T);
            piece.b = whole->b + j / WIDTH * whole->b_step + p * whole->b_stride;
            piece.accumulate = whole->accumulate || p > 0;
            overlap<T, Stored>(&piece);
        }
}

// Call use(x) with a value of `dtype`, which is T or a short type that a kernel widens as it reads.
template <class T, class Use>
INLINE void with_stored_type(int dtype, Use use) {
    if constexpr (std::is_same_v<T, float>) {
        if (dtype == DT_FLOAT16) return use(Half{});
        if (dtype == DT_BFLOAT16) return use(BFloat{});
        if (dtype == DT_INT8) return use(int8_t{});
    }
    use(T{});
}

inline Why cannot_widen(const Request &x) {
    const bool is_short =
        x.b.dtype == DT_FLOAT16 || x.b.dtype == DT_BFLOAT16 || x.b.dtype == DT_INT8;
    if (x.b.dtype != x.family.sums && !(is_short && x.family.sums == DT_FLOAT32))
        return "it cannot read b's dtype";
    if (x.b.swapped || x.b.col_stride != itemsize(x.b.dtype)) return "b is not in contiguous rows";
    return x.product.matrix[ROLE_B_ZERO].data ? "it cannot subtract a zero point" : nullptr;
}

struct Overlap : Request {
    static constexpr Why NAME = "overlap";
    static constexpr Why WHY =
        "b takes as long to arrive as to use, so the kernel fetches as it goes";
    static constexpr int FORMATS = REALS, REFUSES = FIXED_ORDER | TRIANGLE;

    Why cannot() const {
        if (product.sliver_width && product.sliver_width != family.nr)
            return "b is in slivers of another width";
        // Every sliver of b meets all the rows of a.
        if (1.0 * m * OVERLAP_DEPTH * size > cpu.l2 / 2)
            return "the rows of a would not stay in L2";
        return cannot_widen(*this);
    }

    // Whether b arrives in time only if the CPU's prefetcher can follow all its rows.
    bool needs_following() const {
        return cpu.followed_rows && !product.sliver_width && 2 * b_bytes() > cpu.l2;
    }

    Why loses() const {
        const bool widens = itemsize(b.dtype) < size;
        if (!widens && m <= (product.sliver_width ? 2 : family.mr)) return "one pass needs no copy";
        if (product.sliver_width)
            return widens || cpu.overlaps_prepacked ? nullptr
                                                    : "this CPU fetches slivers by itself";
        if (n <= family.nr || k <= LONG_TILE || b_bytes() <= cpu.l1 / 2) return "b is small";
        if (needs_following() && m > 3 * SHORT / 2) return "so many rows repay packing b";
        const bool rereads = !widens && m <= 2 * family.mr && b_bytes() <= cpu.l2 && !collides(b);
        return rereads ? "reading b twice from L2 is quicker than copying it" : nullptr;
    }

    template <class F>
    void offer(Plan &plan) const {
        // The next sliver is fetched while this one is used. Few rows leave little time for that,
        // so their slivers are shallow, or at least fit in L1.
        constexpr ptrdiff_t ONE_PASS_DEPTH = 32, IN_ORDER_DEPTH = 4096, PAGE = 4096;
        constexpr ptrdiff_t FEW_PASSES_DEPTH = TILE_VECTORS * VECTOR_BYTES > 128 ? 128 : 256;
        const bool in_order = product.sliver_width && m <= FEW;
        ptrdiff_t deepest =
            m <= family.mr ? ONE_PASS_DEPTH : m <= FEW ? FEW_PASSES_DEPTH : OVERLAP_DEPTH;
        if (needs_following())  // Rows that share a page count as one.
            deepest = min(deepest, cpu.followed_rows * (llabs(b.row_stride) <= PAGE ? 2 : 1));
        const ptrdiff_t kc =
            in_order ? even_step(k, IN_ORDER_DEPTH, K_UNIT) : even_step(k, deepest, 16);
        using T = typename F::Element;
        with_stored_type<T>(b.dtype, [&](auto x) {
            if (in_order) USE_KERNEL(overlap_in_order<T, decltype(x)>);
            else USE_KERNEL(overlap<T, decltype(x)>);
        });
        plan.a = elements_of_a(), plan.b = {product.sliver_width ? prepacked_slivers : in_place};
        // Each sliver reads a whole panel of a from L2, which holds a compact copy more evenly.
        if (m > SHORT && n >= 16 * family.nr && k > kc) plan.a = {family.pack_rows, COPY};
        // Each call reads and writes all of a task's sums, so they should stay in L2. But each task
        // reads all of a, and may pack it, which these many columns repay.
        const ptrdiff_t least = a_in_rows() ? 1024 : 4096;
        plan.widest_task = round_down(max(cpu.l2 / 4 / (m * size), least), family.nr);
        plan.sizes = {m, min(n, plan.widest_task), m, kc, min(n, plan.widest_task)};
        plan.fetches_b = true;
        complete(plan, usual_cuts(plan));
    }
};

}  // namespace
