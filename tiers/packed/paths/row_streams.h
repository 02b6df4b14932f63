// Kernels for one or two rows, which take only as long as b takes to arrive.
//
// A stream is a run of memory that is read in order. The CPU notices one, and fetches ahead along
// it, but only so far, and it needs some kilobytes to get going. So b arrives soonest as a few long
// streams. These kernels cut it into quarters, and read one line of each quarter at a time:
//
//     lines of b    0 1 2 | 3 4 5 | 6 7 8 | 9 10 11      are read as 0 3 6 9, 1 4 7 10, 2 5 8 11
//
// A line is whatever b stores in one piece: a row, a column or a sliver.
#pragma once
#include "../formats/convert.h"
#include "few_sums.h"
#include "shared/complex.h"

namespace {

constexpr int STREAMS = 4;
// The elements of b in one call, which is the time between looks for Ctrl-C, and its steps of k,
// since a may need a buffer.
constexpr ptrdiff_t LONGEST_STREAM = 1 << 22, DEEPEST_STREAM = 1 << 14;

// One row by a row-major b. An element is Parts numbers of type T: two, if it is complex.
template <class T, int Parts>
void row_streams(const Tile *whole) {
    using V = Vector<T>;
    Tile tile = copy_of(*whole);
    const ptrdiff_t length = tile.depth / STREAMS;
    const ptrdiff_t a_apart = length * tile.a_step, b_apart = length * tile.b_stride;
    // The sums of a last vector that is only partly there stay in a register.
    const ptrdiff_t end = tile.cols * Parts / LANES<T> * VECTOR_BYTES;
    const ptrdiff_t last_lanes = tile.cols * Parts % LANES<T>;
    V last = tile.accumulate && last_lanes ? load_part<T>(tile.c + end, last_lanes) : V{};
    if (!tile.accumulate) memset(tile.c, 0, end);

    for (ptrdiff_t p = 0; p < length; p++, tile.a += tile.a_step, tile.b += tile.b_stride) {
        V a[STREAMS][Parts];
        UNROLLED for (int s = 0; s < STREAMS; s++)
            UNROLLED for (int part = 0; part < Parts; part++)
                a[s][part] = broadcast(load<T>(tile.a + s * a_apart + part * sizeof(T)));
        auto sum_of = [&](auto read) INLINE_LAMBDA {
            V sums[Parts] = {};
            UNROLLED for (int s = 0; s < STREAMS; s++) {
                V b = read(tile.b + s * b_apart);
                if (Parts == 2) b = hold(b);
                UNROLLED for (int part = 0; part < Parts; part++)
                    sums[part] = s ? multiply_add(a[s][part], b, sums[part]) : a[s][part] * b;
            }
            if constexpr (Parts == 2) return sums[0] + times_i<T>(sums[1]);
            else return sums[0];
        };
        _Pragma("GCC unroll 2") for (ptrdiff_t at = 0; at < end; at += VECTOR_BYTES) {
            const V sum = sum_of([=](const char *row) { return load<V>(row + at); });
            store(tile.c + at, load<V>(tile.c + at) + sum);
        }
        if (last_lanes)
            last += sum_of([=](const char *row) { return load_part<T>(row + end, last_lanes); });
    }
    if (last_lanes) store_part<T>(tile.c + end, last, last_lanes);

    Tile rest = copy_of(tile);
    rest.a += (STREAMS - 1) * a_apart, rest.b += (STREAMS - 1) * b_apart;
    rest.depth -= STREAMS * length, rest.accumulate = true;
    if (rest.depth) strips_in_place<T, Parts>(&rest);
}

struct RowStreams : Request {
    static constexpr Why NAME = "row streams";
    static constexpr Why WHY = "one row only waits for b, which arrives soonest as four long runs";
    static constexpr int FORMATS = USUAL_FORMATS, REFUSES = FIXED_ORDER | PREPACKED | TRIANGLE;

    Why cannot() const {
        if (m > 1) return "a has more than one row";
        return b_in_rows() ? nullptr : "b is not in contiguous rows of the kernel's dtype";
    }

    Why loses() const {
        if (k < max(family.nr, 16)) return "k is short, and up to three steps are left over";
        constexpr double SHORTEST = STREAMS * 3072;  // bytes, for the CPU to follow four streams
        if (b_bytes() < SHORTEST && batch.count * b_bytes() > cpu.l3 / 4 && !shares_b(&batch))
            return "a stack of small matrices arrives soonest as one stream";
        const bool fits = n <= (is_complex() ? 2 : MOST_FEW_SUMS * family.lanes);
        return fits ? "so few sums can stay in registers" : nullptr;
    }

    template <class F>
    void offer(Plan &plan) const {
        USE_KERNEL(row_streams<typename F::Op::Lane, F::PARTS>);
        plan.a = elements_of_a(), plan.b = {in_place, NO_COPY};
        // The sums are read and written at every fourth step, so they must stay in a cache.
        const ptrdiff_t nc = even_step(n, round_down(cpu.l2 / 4 / size, family.nr), family.nr);
        const ptrdiff_t kc = even_step(k, min(LONGEST_STREAM / nc, DEEPEST_STREAM), K_UNIT);
        plan.sizes = {1, nc, 1, kc, nc};
        // Threads share k where they can, since sharing columns would break the streams.
        constexpr ptrdiff_t LONG_PART = 256;
        Cuts cuts = fine_cuts(plan);
        cuts.shortest_part = min(max(k / 2, K_UNIT), LONG_PART);
        complete(plan, cuts);
    }
};

}  // namespace
