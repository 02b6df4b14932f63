// The plain format: one number in each lane, of the same type as the sums.
#pragma once
#include "../paths/fetching.h"
#include "../paths/few_sums.h"
#include "../paths/narrow.h"
#include "../paths/one_row.h"
#include "../paths/overlap.h"
#include "../paths/streams.h"
#include "packers.h"

namespace {

template <class T>
struct PlainFormat : Plain<T> {
    using Element = T;
    static constexpr ptrdiff_t GROUP = 1, BYTES = sizeof(T), WIDTH = NR<Plain<T>>;
    static INLINE void place(const char *row, ptrdiff_t, char *to) {
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++)
            store(to + v * VECTOR_BYTES, load<Words>(row + v * VECTOR_BYTES));
    }
};

template <class T>
Family plain_family(int sums, double cost) {
    using Format = PlainFormat<T>;
    Family family = with_usual_kernels<Format, Plain<T>>(family_of<Format>(sums, cost));
    family.plain_slivers = true, family.stream = family.strips;
    family.one_row = one_row<T, 1, strips<Plain<T>>>;
    family.strided_dot = strided_dot<T>;
    family.whole_tile = sized_kernel<Plain<T>, MR, TILE_VECTORS, false>;
    auto reads_as_stored = [&](int dtype, auto stored) {
        family.overlap[dtype] = overlap<T, decltype(stored)>;
        family.overlap_in_order[dtype] = overlap_in_order<T, decltype(stored)>;
        if constexpr (sizeof(stored) < sizeof(T) ? STREAMS_EVERYTHING : READS_STREAMS)
            family.sliver_streams[dtype] = sliver_streams<T, decltype(stored)>;
    };
    if constexpr (KIND<T> == REAL) {
        reads_as_stored(sums, T{});
        add_fetching<T>(family);
        family.narrow = narrow<T, 1, strips<Plain<T>>>, family.few_sums = few_sums<T>;
        if constexpr (READS_STREAMS) add_streams<T, 1, strips<Plain<T>>, dot<Plain<T>>>(family);
    }
    if constexpr (std::is_same_v<T, float>)
        reads_as_stored(DT_FLOAT16, Half{}), reads_as_stored(DT_BFLOAT16, BFloat{}),
            reads_as_stored(DT_INT8, int8_t{});
    return family;
}

}  // namespace
