// What the two paths for few rows or rounded rows share: the order in which they read the records.
#pragma once
#include "../paths/row_streams.h"
#include "bytes.h"
#include "wide.h"

namespace {

// Write sums that lie in rows of `vectors` to (top, left) of a tile, as far as it has room.
NOINLINE void write_sums(const Tile &tile, ptrdiff_t top, ptrdiff_t left, ptrdiff_t rows,
                         ptrdiff_t vectors, const Floats *sums) {
    const ptrdiff_t right = min(left + vectors * LANES<float>, tile.cols), stride = tile.c_stride;
    for (ptrdiff_t j = left; j < right; j += LANES<float>, sums++) {
        const ptrdiff_t lanes = min(right - j, LANES<float>);
        char *to = tile.c + top * stride + j * sizeof(float);
        for (ptrdiff_t i = 0; i < rows; i++, to += stride) {
            const Floats x = sums[i * vectors];
            store_part<float>(to, tile.accumulate ? x + load_part<float>(to, lanes) : x, lanes);
        }
    }
}

// Several rows multiply by a panel: the widened runs of two vectors of columns.
constexpr int PANEL_VECTORS = 2;
struct Panel {
    static constexpr ptrdiff_t RUNS = (18 << 10) / PANEL_VECTORS / sizeof(WideRun);
    WideRun runs[RUNS][PANEL_VECTORS];
    bool offsets;
    // The kernels fetch the records of the next columns meanwhile, `step` bytes for each run.
    const char *ahead[PANEL_VECTORS];
    ptrdiff_t step;

    INLINE void fetch(ptrdiff_t &done) const {
        NOT_UNROLLED for (ptrdiff_t at = 0; at < step; at += CACHE_LINE)
            UNROLLED for (const char *first : ahead) __builtin_prefetch(first + done + at, 0, 2);
        done += step;
    }
};

// A kernel for a strip of tiles down a panel. It takes as many whole tiles as the rows hold, and
// leaves `strip` at the rest.
using Strip = void (*)(Tile &strip, const Panel &b);

// The loop of such a kernel. multiply(a, runs, left, sums) adds one run to a tile's sums, which lie
// row by row, where `left` steps of k remain.
template <int Rows, class Multiply>
INLINE void for_each_tile(Tile &strip, const Panel &b, ptrdiff_t length, Multiply multiply) {
    for (ptrdiff_t fetched = 0; strip.rows >= Rows; strip.rows -= Rows) {
        Floats sums[Rows * PANEL_VECTORS] = {};
        const char *a = strip.a;
        auto *runs = b.runs;
        for (ptrdiff_t left = strip.depth; left > 0; left -= length, a += strip.a_step, runs++)
            b.fetch(fetched), multiply(a, *runs, left, sums);
        Floats copy[Rows * PANEL_VECTORS];  // If the sums had an address, they would lie in memory.
        UNROLLED for (int t = 0; t < Rows * PANEL_VECTORS; t++) copy[t] = sums[t];
        write_sums(strip, 0, 0, Rows, PANEL_VECTORS, copy);
        strip.a += Rows * strip.a_stride, strip.c += Rows * strip.c_stride;
    }
}

// Cover a tile of any size with kernels, the first of which has `tallest` rows. All add a sum's
// terms in the same order, so the bits of a result do not depend on how threads share the rows.
NOINLINE void cover(const Tile &whole, const Records &b, Widening widening, ptrdiff_t tallest,
                    std::initializer_list<Strip> kernels) {
    constexpr ptrdiff_t WIDTH = PANEL_VECTORS * LANES<float>;
    const ptrdiff_t length = widening.length;
    const ptrdiff_t deepest = even_step(whole.depth, Panel::RUNS * length, length);
    // Each vector of columns fetches its share of the bytes of its sliver.
    auto share = [&](ptrdiff_t steps) { return b.bytes_of(steps * LANES<float>) / RECORD_COLUMNS; };
    Panel panel;
    panel.offsets = b.format.offset;
    panel.step = ceil_div(share(length), max(whole.rows / tallest, 1));
    for (ptrdiff_t j = 0; j < whole.cols; j += WIDTH)
        for (ptrdiff_t p = 0; p < whole.depth; p += deepest) {
            Tile strip = whole;
            strip.a += p / length * whole.a_step, strip.c += j * sizeof(float);
            strip.cols -= j, strip.depth = min(deepest, whole.depth - p), strip.accumulate |= p > 0;
            for (ptrdiff_t v = 0, col = j; v < PANEL_VECTORS; v++, col += LANES<float>) {
                // A vector past the right edge repeats the first.
                widening.widen(b, p, col < whole.cols ? col : j, strip.depth, widening.shift,
                               &panel.runs[0][v], PANEL_VECTORS);
                const ptrdiff_t next = col + max(WIDTH, RECORD_COLUMNS);
                panel.ahead[v] = b.data + next / RECORD_COLUMNS * b.sliver_stride +
                                 share(next % RECORD_COLUMNS / LANES<float> * whole.depth + p);
            }
            for (const Strip kernel : kernels) kernel(strip, panel);
        }
}

// The fewest rows use a code so little that they decode it in registers. This calls
// multiply(a, runs, totals) for each run of a few vectors of columns. a[i] is row i's part for that
// run, and `totals` lie row by row. It reads the slivers as the streams of paths/row_streams.h, or
// as one stream if that suits the CPU. Further rows have their turn while those are in the cache.
constexpr int STREAM_VECTORS = LANES<float> == RECORD_COLUMNS ? 1 : 2;

template <class D, int Rows, class Multiply>
INLINE void for_each_run(const Tile &whole, const Records &b, Multiply multiply) {
    constexpr int VECTORS = RECORD_COLUMNS / LANES<float>;
    const bool several = plan_of(whole).cpu->streams_short_types;
    const ptrdiff_t slivers = ceil_div(whole.cols, RECORD_COLUMNS);
    const ptrdiff_t length = ceil_div(slivers, several ? STREAMS : 1);
    const ptrdiff_t apart = length * b.sliver_stride, ahead = several ? 1024 : b.sliver_stride;
    const ptrdiff_t turns = ceil_div(whole.rows, Rows);
    for (ptrdiff_t turn = 0; turn < length * turns; turn++) {
        const ptrdiff_t first = turn / turns, top = turn % turns * Rows;
        const ptrdiff_t rows = min(Rows, whole.rows - top);
        const ptrdiff_t streams = ceil_div(slivers - first, length);  // The last may be over.
        const char *a[Rows];  // A row past the bottom repeats the last.
        UNROLLED for (int i = 0; i < Rows; i++)
            a[i] = whole.a + (top + min(i, rows - 1)) * whole.a_stride;
        Floats totals[STREAMS * VECTORS / STREAM_VECTORS][Rows * STREAM_VECTORS] = {};
        for (ptrdiff_t p = 0; p < whole.depth; p += D::LENGTH) {
            CodeRun at = b.run<D>(p, first * RECORD_COLUMNS);
            NOT_UNROLLED for (ptrdiff_t s = 0; s < streams; s++) {
                // There is so much arithmetic that the loads alone would not keep a stream going.
                UNROLLED for (int line = 0; line <= D::WORDS; line++)
                    __builtin_prefetch(at.run + ahead + line * CACHE_LINE);
                NOT_UNROLLED for (int left = 0; left < VECTORS; left += STREAM_VECTORS) {
                    CodeRun runs[STREAM_VECTORS];
                    UNROLLED for (int v = 0; v < STREAM_VECTORS; v++)
                        runs[v] = {at.record, at.run, (left + v) * LANES<float>};
                    multiply(a, runs, totals[(s * VECTORS + left) / STREAM_VECTORS]);
                }
                at.record += apart, at.run += apart;
            }
            UNROLLED for (const char *&row : a) row += whole.a_step;
        }
        NOT_UNROLLED for (size_t v = 0; v < size_t(streams * VECTORS); v += STREAM_VECTORS) {
            const ptrdiff_t sliver = first + v / VECTORS * length;
            const ptrdiff_t j = sliver * RECORD_COLUMNS + v % VECTORS * LANES<float>;
            write_sums(whole, top, j, rows, STREAM_VECTORS, totals[v / STREAM_VECTORS]);
        }
    }
}

// What the paths for weights share. They never make a float copy of the whole of b.
struct Weights : Request {
    static constexpr ptrdiff_t LARGEST_BLOCK = 256;  // kc is a multiple, so that none is cut

    // Read b where it lies. Long runs of k suit the prefetchers, and a panel of a stays in L2.
    void use_records(Plan &plan) const {
        constexpr ptrdiff_t DEEPEST = 4096, TALLEST = 256;
        const ptrdiff_t kc = even_step(round_up(k, 32), DEEPEST, LARGEST_BLOCK);
        const ptrdiff_t tallest = round_down(min(cpu.l2 / (kc * size), TALLEST), family.mr);
        const ptrdiff_t mc = even_step(m, tallest, family.mr);
        // The sums of one call are still in L2 when they are finished.
        const ptrdiff_t nc = min(n, round_down(cpu.l2 / 32 / mc, 4 * RECORD_COLUMNS));
        plan.sizes = {mc, nc, mc, kc, nc}, plan.b = {records_in_place, NO_COPY};
        plan.widest_task = n;  // This keeps nc as it is, in whole slivers.
    }

    void complete(Plan &plan) const {
        Request::complete(plan, {family.mr, max(family.nr, RECORD_COLUMNS), 0});
    }
};

}  // namespace
