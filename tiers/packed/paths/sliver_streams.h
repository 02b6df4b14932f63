// One or two rows by a prepacked b, whose slivers are read as the streams of row_streams.h.
#pragma once
#include "overlap.h"
#include "row_streams.h"

namespace {

// b holds Stored numbers. Its last sliver is padded, so all are whole.
template <class T, class Stored, int Rows = 2>
NOINLINE void sliver_streams(const Tile *whole) {
    if constexpr (Rows > 1)
        if (whole->rows < Rows) return sliver_streams<T, Stored, Rows - 1>(whole);
    constexpr ptrdiff_t WIDTH = NR<Plain<T>>, COUNT = STREAMS / Rows;  // so that the sums fit
    constexpr ptrdiff_t STRIDE = WIDTH * sizeof(Stored);
    const Tile tile = *whole;
    const ptrdiff_t slivers = (tile.cols + WIDTH - 1) / WIDTH;
    const ptrdiff_t length = (slivers + COUNT - 1) / COUNT;
    for (ptrdiff_t first = 0; first < length; first++) {
        // A stream that has ended repeats the last sliver.
        const char *a = tile.a, *b[COUNT];
        UNROLLED for (int s = 0; s < COUNT; s++)
            b[s] = tile.b + min(first + s * length, slivers - 1) * tile.b_step;
        Vector<T> sums[Rows][COUNT][TILE_VECTORS] = {};
        for (ptrdiff_t at = 0; at < tile.depth * STRIDE; at += STRIDE, a += tile.a_step)
            UNROLLED for (int s = 0; s < COUNT; s++)
                UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
                    auto x = load_widened<T, Stored>(b[s] + at + v * STRIDE / TILE_VECTORS);
                    if (Rows > 1) x = hold(x);
                    UNROLLED for (int i = 0; i < Rows; i++)
                        sums[i][s][v] = multiply_add(broadcast(load<T>(a + i * tile.a_stride)), x,
                                                     sums[i][s][v]);
                }

        UNROLLED for (int s = 0; s < COUNT; s++)
            UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
                const ptrdiff_t j = (first + s * length) * WIDTH + v * LANES<T>;
                const ptrdiff_t lanes = min(tile.cols - j, LANES<T>);
                if (lanes <= 0) break;
                UNROLLED for (int i = 0; i < Rows; i++) {
                    char *to = tile.c + i * tile.c_stride + j * sizeof(T);
                    if (tile.accumulate) sums[i][s][v] += load_part<T>(to, lanes);
                    store_part<T>(to, sums[i][s][v], lanes);
                }
            }
    }
}


struct SliverStreams : Request {
    static constexpr Why NAME = "sliver streams";
    static constexpr Why WHY = "so few rows only wait for b, whose slivers are read four at a time";
    static constexpr int FORMATS = REALS, REFUSES = FIXED_ORDER | TRIANGLE;

    Why cannot() const {
        if (product.sliver_width != family.nr) return "b is not in slivers of this kernel's width";
        return m > 2 ? "a has more than two rows" : cannot_widen(*this);
    }

    Why loses() const {
        if (itemsize(b.dtype) < size && !cpu.streams_short_types) return "it loses on this CPU";
        return n < STREAMS * family.nr ? "b has fewer slivers than there are streams" : nullptr;
    }

    template <class F>
    void offer(Plan &plan) const {
        using T = typename F::Element;
        with_stored_type<T>(b.dtype, [&](auto x) { USE_KERNEL(sliver_streams<T, decltype(x)>); });
        plan.a = elements_of_a(), plan.b = {prepacked_slivers, NO_COPY};
        const ptrdiff_t kc = even_step(k, DEEPEST_STREAM, K_UNIT);
        const ptrdiff_t nc = even_step(n, round_down(LONGEST_STREAM / kc, family.nr), family.nr);
        plan.sizes = {m, nc, m, kc, nc};
        complete(plan, usual_cuts(plan));
    }
};

}  // namespace
