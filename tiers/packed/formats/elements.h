// The element types that C++ lacks, and the conversion of one element to another type.
#pragma once
#include <type_traits>

#include "../lesson/vector.h"
#include "../plan/plan.h"

namespace {

struct Bool {
    uint8_t byte;
};
struct Half {
    uint16_t bits;
};
struct BFloat {
    uint16_t bits;
};
template <class T>
struct Complex {
    T real, imag;
    Complex operator+(Complex y) const { return {real + y.real, imag + y.imag}; }
};

template <class T>
constexpr bool IS_COMPLEX = std::is_same_v<T, Complex<float>> || std::is_same_v<T, Complex<double>>;
template <class T>
constexpr bool IS_SHORT_FLOAT = std::is_same_v<T, Half> || std::is_same_v<T, BFloat>;
template <class T>
constexpr int KIND = IS_COMPLEX<T>                                      ? COMPLEX
                     : std::is_floating_point_v<T> || IS_SHORT_FLOAT<T> ? REAL
                                                                        : INTEGER;

// Call `use` with a value of the type that `dtype` stands for.
template <class Use>
INLINE void with_type(int dtype, Use use) {
    switch (dtype) {
        case DT_BOOL: return use(Bool{});
        case DT_INT8: return use(int8_t{});
        case DT_UINT8: return use(uint8_t{});
        case DT_INT16: return use(int16_t{});
        case DT_UINT16: return use(uint16_t{});
        case DT_INT32: return use(int32_t{});
        case DT_UINT32: return use(uint32_t{});
        case DT_INT64: return use(int64_t{});
        case DT_UINT64: return use(uint64_t{});
        case DT_FLOAT16: return use(Half{});
        case DT_BFLOAT16: return use(BFloat{});
        case DT_FLOAT32: return use(float{});
        case DT_FLOAT64: return use(double{});
        case DT_COMPLEX64: return use(Complex<float>{});
        case DT_COMPLEX128: return use(Complex<double>{});
    }
}

// Whether elements of `dtype` are already T's bits. Integers of one size are, whatever their sign.
template <class T>
INLINE bool stored_as(int dtype) {
    return kind(dtype) == KIND<T> && itemsize(dtype) == sizeof(T) && dtype != DT_BOOL;
}

// The set of the dtypes that pass `test`, with the bit 1 << code for each.
template <class Test>
unsigned dtypes_where(Test test) {
    unsigned set = 0;
    for (int dtype = 0; dtype < DT_COUNT; dtype++) set |= test(dtype) << dtype;
    return set;
}

// Each complex term joins the sum on its own. If two were subtracted first, GCC would fuse that
// with a multiply despite -ffp-contract=off, but only in the vectorised part of a loop. An item's
// bits would then depend on where a thread's part of the batch begins.
template <class T>
INLINE T add_product(T sum, T a, T b) {
    if constexpr (!IS_COMPLEX<T>) return sum + a * b;
    else
        return {sum.real + a.real * b.real - a.imag * b.imag,
                sum.imag + a.real * b.imag + a.imag * b.real};
}

INLINE uint32_t bits_of(float x) { return load<uint32_t>(&x); }
INLINE float float_of(uint32_t bits) { return load<float>(&bits); }

// float16 has 5 exponent bits and 10 of fraction, to float32's 8 and 23.
constexpr uint32_t HALF_REBIAS = (127 - 15) << 23, FLOAT_INFINITY = 0xffu << 23;

INLINE float widen(Half x) {
    uint32_t magnitude = x.bits & 0x7fff, bits = (magnitude << 13) + HALF_REBIAS;
    if (magnitude >= 0x7c00) bits |= FLOAT_INFINITY;
    if (magnitude < 0x0400) bits = bits_of((int32_t)magnitude * 0x1p-24f);
    return float_of(bits | (uint32_t)(x.bits & 0x8000) << 16);
}

INLINE float widen(BFloat x) { return float_of((uint32_t)x.bits << 16); }

// Round a word, or a vector of them, half to even. The low `Count` bits are then to be dropped.
template <int Count, class Bits>
INLINE Bits to_nearest(Bits bits) {
    return bits + ((1u << (Count - 1)) - 1) + (bits >> Count & 1);
}

template <int Count>
INLINE uint32_t round_off(uint32_t bits) {
    return to_nearest<Count>(bits) >> Count;
}

INLINE Half to_half(float x) {
    uint32_t magnitude = bits_of(x) & 0x7fffffff, bits = round_off<13>(magnitude - HALF_REBIAS);
    // Beside 0.5 a float32's last bit is worth 2^-24, so this sum rounds to a subnormal float16.
    if (magnitude < bits_of(0x1p-14f)) bits = bits_of(float_of(magnitude) + 0.5f) - bits_of(0.5f);
    if (magnitude >= bits_of(0x1p16f)) bits = magnitude > FLOAT_INFINITY ? 0x7e00 : 0x7c00;
    return {(uint16_t)(bits | (bits_of(x) >> 16 & 0x8000))};
}

INLINE BFloat to_bfloat(float x) {
    return {(uint16_t)(x != x ? bits_of(x) >> 16 | 0x40 : round_off<16>(bits_of(x)))};
}

// The way from float64 to 16 bits leads through float32. An odd last bit there keeps a trace of
// what was lost, so that the second rounding cannot mistake it for a tie.
INLINE float round_to_odd(float x) { return x; }
INLINE float round_to_odd(double x) {
    float near = (float)x;
    return float_of((bits_of(near) - (__builtin_fabs(near) > __builtin_fabs(x))) | (near != x));
}

template <class To, class From>
INLINE To as(From x) {
    if constexpr (std::is_same_v<From, Bool>) return as<To>((int32_t)(x.byte < 1 ? x.byte : 1));
    else if constexpr (IS_SHORT_FLOAT<From>) return as<To>(widen(x));
    else if constexpr (std::is_same_v<To, Half>) return to_half(round_to_odd(x));
    else if constexpr (std::is_same_v<To, BFloat>) return to_bfloat(round_to_odd(x));
    else if constexpr (!IS_COMPLEX<To>) return (To)x;
    else if constexpr (IS_COMPLEX<From>)
        return {(decltype(To::real))x.real, (decltype(To::real))x.imag};
    else return {(decltype(To::real))x, 0};
}

}  // namespace
