// Two simple passes over memory, which a path makes before or after the five loops.
#pragma once
#include "../formats/convert.h"

namespace {

// to += from, for `bytes` bytes of sums. A complex number is two of T.
template <class T>
void add_sums(char *__restrict to, const char *__restrict from, ptrdiff_t bytes) {
    for (ptrdiff_t at = 0; at < bytes; at += sizeof(T))
        store(to + at, load<T>(to + at) + load<T>(from + at));
}

// Return how many bits hold every integer of x, apart from its sign. Past `enough`, stop looking.
inline int count_bits(const Matrix *x, ptrdiff_t rows, ptrdiff_t cols, int enough) {
    ptrdiff_t down = x->row_stride, across = x->col_stride;
    if (is_column_major(x)) std::swap(down, across), std::swap(rows, cols);
    uint64_t seen = 0, run[RUN];
    for (ptrdiff_t i = 0; i < (down ? rows : 1) && !(seen >> enough); i++)
        for (ptrdiff_t j = 0; j < (across ? cols : 1); j += RUN) {
            const ptrdiff_t n = min(RUN, cols - j);
            const char *from = x->data + i * down + j * across;
            if (across != 8 || !needs_no_conversion<uint64_t>(*x))
                read_run(*x, from, across, n, run), from = (char *)run;
            for (ptrdiff_t at = 0; at < n; at++) {
                const int64_t value = load<int64_t>(from + 8 * at);
                seen |= value < 0 ? ~value : value;
            }
        }
    return seen ? 64 - __builtin_clzll(seen) : 0;
}

}  // namespace
