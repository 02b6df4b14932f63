// A result of only a few vectors. Each FMA of a sum waits four cycles for the one before, so a
// few sums leave the FMA units idle. Here each is split into several, which take k's steps in turn.
#pragma once
#include "../plan/request.h"
#include "shared/strip.h"

namespace {

constexpr int MOST_FEW_SUMS = 4;  // vectors in the result

template <class T, int Rows, int Vectors>
NOINLINE void few_sums_of(const Tile *given) {
    using V = Vector<T>;
    constexpr int TURNS = Rows * Vectors <= 2 ? 4 : 2;
    const Tile tile = *given;
    const ptrdiff_t last_lanes = tile.cols - (Vectors - 1) * LANES<T>;
    auto read = [=](const char *row, int v) {
        const char *from = row + v * sizeof(V);
        return v == Vectors - 1 ? load_part<T>(from, last_lanes) : load<V>(from);
    };
    V sums[TURNS][Rows][Vectors] = {};
    const char *a = tile.a, *b = tile.b;
    auto step = [&](int turn) INLINE_LAMBDA {
        if (Vectors == 1) prefetch_for_mask(b);
        UNROLLED for (int v = 0; v < Vectors; v++) {
            const V b_part = hold(read(b, v));
            UNROLLED for (int i = 0; i < Rows; i++)
                sums[turn][i][v] = multiply_add(broadcast(load<T>(a + i * tile.a_stride)), b_part,
                                                sums[turn][i][v]);
        }
        a += tile.a_step, b += tile.b_stride;
    };
    ptrdiff_t left = tile.depth;
    for (; left >= TURNS; left -= TURNS)
        UNROLLED for (int turn = 0; turn < TURNS; turn++) step(turn);
    for (; left > 0; left--) step(0);

    UNROLLED for (int i = 0; i < Rows; i++)
        UNROLLED for (int v = 0; v < Vectors; v++) {
            char *row = tile.c + i * tile.c_stride;
            V sum = tile.accumulate ? read(row, v) : V{};
            UNROLLED for (int turn = 0; turn < TURNS; turn++) sum += sums[turn][i][v];
            store_part<T>(row + v * sizeof(V), sum, v == Vectors - 1 ? last_lanes : LANES<T>);
        }
}

// Any tile of up to MOST_FEW_SUMS vectors.
template <class T, int Rows = MOST_FEW_SUMS, int Vectors = MOST_FEW_SUMS / Rows>
void few_sums(const Tile *tile) {
    if constexpr (Rows > 1)
        if (tile->rows < Rows) return few_sums<T, Rows - 1>(tile);
    if constexpr (Vectors > 1)
        if (tile->cols <= (Vectors - 1) * LANES<T>)
            return few_sums<T, Rows, Vectors - 1>(tile);
    few_sums_of<T, Rows, Vectors>(tile);
}

struct FewSums : Request {
    static constexpr Why NAME = "few sums";
    static constexpr Why WHY =
        "so few sums would wait for each other, so each is split into several";
    static constexpr int FORMATS = REALS, REFUSES = FIXED_ORDER | PREPACKED;

    Why cannot() const {
        if (m > MOST_FEW_SUMS || m * ceil_div(n, family.lanes) > MOST_FEW_SUMS)
            return "the result is more than a few vectors";
        return b_in_rows() ? nullptr : "b is not in contiguous rows of the kernel's dtype";
    }
    Why loses() const { return k < DOT_DEPTH ? "the sums are too short to split" : nullptr; }

    template <class F>
    void offer(Plan &plan) const {
        constexpr ptrdiff_t DEEPEST = 1024;
        USE_KERNEL(few_sums<typename F::Element>);
        plan.a = elements_of_a(), plan.b = {in_place, NO_COPY};
        plan.sizes = {m, n, m, even_step(k, DEEPEST, 16), n};
        // A smaller tile would split its sums differently, so a task takes all of this one.
        complete(plan, {m, n, usual_cuts(plan).shortest_part});
    }
};

}  // namespace
