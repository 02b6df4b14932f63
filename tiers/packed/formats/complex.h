// A complex product is a real one of twice the depth and twice the width. A row of a is read as it
// lies, as (re, im, re, im, ...), and packing gives each element of b two rows:
//
//                     |  b.re  b.im |
//     (a.re  a.im)    | -b.im  b.re |    =    (c.re  c.im)
//
// So complex numbers need no micro-kernel of their own, and run at the real kernel's speed.
#pragma once
#include "family.h"

namespace {

template <class T>
struct ComplexFormat {
    static constexpr int ID = COMPLEXES, PARTS = 2;
    using Op = Plain<T>;
    using Element = Complex<T>;
    static constexpr ptrdiff_t GROUP = 1, BYTES = 4 * sizeof(T), WIDTH = NR<Plain<T>> / 2;
    static INLINE void place(const char *row, ptrdiff_t, char *to) {
        UNROLLED for (int at = 0; at < SLIVER_STRIDE; at += VECTOR_BYTES) {
            const Vector<T> b = load<Vector<T>>(row + at);
            store(to + at, b);
            store(to + at + SLIVER_STRIDE, times_i<T>(b));
        }
    }
};

template <class T>
Family complex_family(int sums, double cost) {
    Family family = family_of<ComplexFormat<T>>(dtype_name(sums), sums, cost);
    family.tile = as_real<T, microkernel<Plain<T>>>;
    family.strips = as_real<T, strips<Plain<T>>>;
    return family;
}

}  // namespace
