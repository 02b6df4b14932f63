// Any instruction set, spelled out a lane at a time. It is slow, but any CPU runs it.
#pragma once
#define UNROLLED  // Unrolling would only make this slower to compile.
#include "../lesson/vector.h"

namespace {

NOINLINE Vector<float> multiply_add(Vector<float> a, Vector<float> b, Vector<float> sum) {
    for (int lane = 0; lane < LANES<float>; lane++)
        sum[lane] = __builtin_fmaf(a[lane], b[lane], sum[lane]);
    return sum;
}

NOINLINE Vector<double> multiply_add(Vector<double> a, Vector<double> b, Vector<double> sum) {
    for (int lane = 0; lane < LANES<double>; lane++)
        sum[lane] = __builtin_fma(a[lane], b[lane], sum[lane]);
    return sum;
}

template <class A, class B>
NOINLINE Words add_products(Words a, Words b, Words sum) {
    for (int i = 0; i < LANES<A>; i++)
        sum[i * sizeof(A) / 4] += ((Vector<A>)a)[i] * ((Vector<B>)b)[i];
    return sum;
}

INLINE Words add_pair_products(Words a, Words b, Words sum) {
    return add_products<int16_t, int16_t>(a, b, sum);
}
INLINE Words add_quad_products(Words a, Words b, Words sum) {
    return add_products<uint8_t, int8_t>(a, b, sum);
}

INLINE Words load_words(const char *from, ptrdiff_t count) {
    Words words = {};
    memcpy(&words, from, 4 * count);
    return words;
}

INLINE void store_words(char *to, Words words, ptrdiff_t count) { memcpy(to, &words, 4 * count); }

}  // namespace

#include "../formats/families.h"
