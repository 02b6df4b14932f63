// Adding up the lanes of vectors, for kernels whose lanes run along k.
#pragma once
#include "complex.h"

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

// Store one dot product, given its vectors of sums. A complex one has two: a * b holds the terms of
// its real part, with every second sign wrong, and swap_parts(a) * b those of its imaginary part.
template <class T, int Parts>
INLINE void store_dot(char *to, const Vector<T> (&sums)[Parts], bool accumulate) {
    if constexpr (Parts == 1) store_sum(to, add_lanes<T>(sums[0]), accumulate);
    else {
        store_sum(to, add_lanes<T>(conjugate<T>(sums[0])), accumulate);
        store_sum(to + sizeof(T), add_lanes<T>(sums[1]), accumulate);
    }
}

template <class F, class V>
INLINE void dot_step(V a, V b, V (&sums)[F::PARTS]) {
    sums[0] = F::Op::step(a, b, sums[0]);
    if constexpr (F::PARTS == 2)
        sums[1] = F::Op::step(swap_parts<typename F::Op::Lane>(a), b, sums[1]);
}

}  // namespace
