// The activations on whole vectors, with no branch and no call into the maths library.
// All the smooth ones are written in terms of exp(-|x|), which cannot overflow.
#pragma once
#include <type_traits>

#include "../lesson/vector.h"

namespace {

template <class T>
struct Real;

template <>
struct Real<float> {
    using Bits = uint32_t;
    static constexpr int FRACTION_BITS = 23, BIAS = 127;
    static constexpr float LEAST_EXPONENT = -87.34f;  // exp of this is the least normal number
    // ln 2 in two parts. The first is short, so that its product with an exponent is exact.
    static constexpr float LN2_HIGH = 0x1.62e4p-1f, LN2_LOW = 1.42860677e-6f;
    static constexpr int EXP_TERMS = 7;
    // The Chebyshev fit of (a + 4) exp(a² / 2) Φ(-a) in (a - 4) / (a + 4), highest power first.
    static constexpr float TAIL_END = 14,
                           TAIL[] = {
                               -0.000120184401f, 0.00020126173f, 0.00157231788f, -0.0035261837f,
                               -0.0075292507f,   0.0604066887f,  -0.186522685f,  0.387136684f,
                               -0.607896618f,    0.755285138f,
                           };
};

template <>
struct Real<double> {
    using Bits = uint64_t;
    static constexpr int FRACTION_BITS = 52, BIAS = 1023;
    static constexpr double LEAST_EXPONENT = -708.4;
    static constexpr double LN2_HIGH = 0x1.62e42feep-1, LN2_LOW = 1.9082149292705877e-10;
    static constexpr int EXP_TERMS = 13;
    static constexpr double TAIL_END = 39, TAIL[] = {
                                               -7.2624198104095789e-10, -2.5220994578780736e-09,
                                               1.9182770203733402e-09,  1.9619610861355561e-08,
                                               1.3280797787310328e-08,  -8.5408418156851246e-08,
                                               -1.5496491742247449e-07, 2.7180452962592834e-07,
                                               1.0215540371961016e-06,  -6.2969656058158235e-07,
                                               -5.9201733230161025e-06, 7.1666632452210315e-07,
                                               3.5144686053003464e-05,  -1.9082584797734333e-06,
                                               -0.00023109493516945901, 0.00013334431240964574,
                                               0.0016308184575887011,   -0.0034796923673935951,
                                               -0.0075401889667267913,  0.060396574890936562,
                                               -0.18652185795965726,    0.38713740074221453,
                                               -0.60789664197189208,    0.75528513041575152,
                                           };
};

template <class T>
using BitsOf = Vector<typename Real<T>::Bits>;

template <class T>
INLINE BitsOf<T> sign_bit(Vector<T> x) {
    return (BitsOf<T>)x & (BitsOf<T>)broadcast<T>(-0.0);
}

template <class T>
INLINE Vector<T> absolute(Vector<T> x) {
    return (Vector<T>)((BitsOf<T>)x ^ sign_bit<T>(x));
}

constexpr double factorial(int n) { return n ? n * factorial(n - 1) : 1; }

// 1/First! + r/(First + 1)! + ..., by Horner's rule.
template <class T, int First>
INLINE Vector<T> exp_series(Vector<T> r) {
    constexpr T COEFFICIENT = 1 / factorial(First);
    if constexpr (First == Real<T>::EXP_TERMS) return broadcast(COEFFICIENT);
    else return multiply_add(exp_series<T, First + 1>(r), r, broadcast(COEFFICIENT));
}

// exp(x) + offset for x <= 0. With x = n ln 2 + r, exp(x) = 2^n + 2^n (exp(r) - 1), where r is
// small enough for a short series. The offset joins the first term, so that -1 does not cancel.
template <class T>
INLINE Vector<T> exp_plus(Vector<T> x, T offset) {
    using R = Real<T>;
    // A sum this large has no fraction bits: n is rounded, and lands in the low bits with its bias.
    constexpr T SHIFT = 1.5 * (1ull << R::FRACTION_BITS) + R::BIAS;
    const Vector<T> shifted = multiply_add(x, broadcast<T>(1.4426950408889634), broadcast(SHIFT));
    const Vector<T> n = shifted - SHIFT;
    const Vector<T> power = (Vector<T>)((BitsOf<T>)shifted << R::FRACTION_BITS);
    Vector<T> r = multiply_add(n, broadcast(-R::LN2_HIGH), x);
    r = multiply_add(n, broadcast(-R::LN2_LOW), r);
    const Vector<T> rest = multiply_add(r * r, exp_series<T, 2>(r), r);
    return x < R::LEAST_EXPONENT ? broadcast(offset) : multiply_add(power, rest, power + offset);
}

// Comparisons with NaN are false, so each of these lets NaN through.
template <class T>
INLINE Vector<T> relu(Vector<T> x) {
    return x < 0 ? Vector<T>{} : x;
}

template <class T>
INLINE Vector<T> relu6(Vector<T> x) {
    return x > 6 ? broadcast<T>(6) : relu<T>(x);
}

template <class T>
INLINE Vector<T> sigmoid(Vector<T> x) {
    const Vector<T> e = exp_plus<T>(-absolute<T>(x), 0);
    return (x >= 0 ? broadcast<T>(1) : e) / (1 + e);
}

template <class T>
INLINE Vector<T> tanh(Vector<T> x) {
    const Vector<T> e = exp_plus<T>(-2 * absolute<T>(x), -1);
    return (Vector<T>)((BitsOf<T>)absolute<T>(e / (2 + e)) | sign_bit<T>(x));
}

// At -infinity the limit is 0, but the product would be NaN.
template <class T>
INLINE Vector<T> gated(Vector<T> x, Vector<T> gate) {
    return gate == 0 ? gate : x * gate;
}

template <class T>
INLINE Vector<T> silu(Vector<T> x) {
    return gated<T>(x, sigmoid<T>(x));
}

// (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel.
template <class T>
INLINE Vector<T> gelu_tanh(Vector<T> x) {
    constexpr double LINEAR = 1.5957691216057308;  // 2 sqrt(2 / π)
    const Vector<T> slope =
        multiply_add(x * x, broadcast<T>(0.044715 * LINEAR), broadcast<T>(LINEAR));
    return gated<T>(x, sigmoid<T>(x * slope));
}

template <class T>
INLINE Vector<T> gelu(Vector<T> x) {
    using R = Real<T>;
    const Vector<T> a = absolute<T>(x) > R::TAIL_END ? broadcast(R::TAIL_END) : absolute<T>(x);
    const Vector<T> inverse = 1 / (a + 4), u = (a - 4) * inverse;
    Vector<T> fit = broadcast(R::TAIL[0]);
    UNROLLED for (size_t i = 1; i < sizeof R::TAIL / sizeof(T); i++)
        fit = multiply_add(fit, u, broadcast(R::TAIL[i]));
    const Vector<T> tail = fit * inverse * exp_plus<T>(a * a * T(-0.5), 0);
    return gated<T>(x, x < 0 ? tail : 1 - tail);
}

}  // namespace
