// The number types that C++ lacks. They need no header, so NVRTC compiles them on its own.
#pragma once
#include "instructions.cuh"

// In the order of CPP_TYPES in kernel.py.
enum DType : int {
    BOOL, INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, UINT64,
    FLOAT16, BFLOAT16, FLOAT32, FLOAT64, COMPLEX64, COMPLEX128,
};

// A double is rounded to 16 bits in two steps, through float. The first sets the lowest bit if it
// drops any, so that the second cannot take an inexact value for a tie.
__device__ inline float round_to_odd(double x) {
    float nearest = float(x);
    unsigned toward_zero = __float_as_uint(nearest) - (fabs(double(nearest)) > fabs(x));
    return __uint_as_float(toward_zero | (nearest != x));
}

struct Half {
    unsigned short bits;

    Half() = default;
    __device__ explicit Half(float x) : bits(ptx::float_to_half(x)) {}
    __device__ explicit Half(double x) : Half(round_to_odd(x)) {}
    __device__ explicit operator float() const { return ptx::half_to_float(bits); }
};

// The upper half of a float.
struct BFloat16 {
    unsigned short bits;

    BFloat16() = default;
    __device__ explicit BFloat16(float x) {
        unsigned wide = __float_as_uint(x), odd = wide >> 16 & 1;
        bits = x != x ? 0x7fff : (wide + 0x7fff + odd) >> 16;  // Ties go to even.
    }
    __device__ explicit BFloat16(double x) : BFloat16(round_to_odd(x)) {}
    __device__ explicit operator float() const { return __uint_as_float(unsigned(bits) << 16); }
};

template <typename T>
struct Complex {
    T real, imag;

    Complex() = default;
    __device__ Complex(T real, T imag = 0) : real(real), imag(imag) {}
    template <typename U>
    __device__ explicit Complex(Complex<U> z) : real(z.real), imag(z.imag) {}

    __device__ void operator+=(Complex z) { real += z.real, imag += z.imag; }
    __device__ Complex operator*(Complex z) const {
        return {real * z.real - imag * z.imag, real * z.imag + imag * z.real};
    }
};

// The dtype of each type that a kernel computes with.
template <typename T> constexpr DType dtype_of = BOOL;
template <> constexpr DType dtype_of<int> = INT32;
template <> constexpr DType dtype_of<unsigned> = UINT32;
template <> constexpr DType dtype_of<unsigned long long> = UINT64;
template <> constexpr DType dtype_of<Half> = FLOAT16;
template <> constexpr DType dtype_of<BFloat16> = BFLOAT16;
template <> constexpr DType dtype_of<float> = FLOAT32;
template <> constexpr DType dtype_of<double> = FLOAT64;
template <> constexpr DType dtype_of<Complex<float>> = COMPLEX64;
template <> constexpr DType dtype_of<Complex<double>> = COMPLEX128;

template <typename T> constexpr bool is_integer = dtype_of<T> == UINT32 || dtype_of<T> == UINT64;
template <typename T> constexpr bool is_complex = false;
template <typename T> constexpr bool is_complex<Complex<T>> = true;

// Can an element of this dtype be taken for a T? Wrapped sums do not depend on the signs.
template <typename T>
__device__ __forceinline__ bool holds(DType dtype) {
    return dtype == dtype_of<T> || (is_integer<T> && dtype == (sizeof(T) == 4 ? INT32 : INT64));
}

// Read a number of any dtype as a T. Core allows no float operand when the sums are integers.
template <typename T>
__device__ __noinline__ T convert(const void* from, DType dtype) {
    if constexpr (is_complex<T>) {
        if (dtype == COMPLEX64) return T(*static_cast<const Complex<float>*>(from));
        if (dtype == COMPLEX128) return T(*static_cast<const Complex<double>*>(from));
    }
    if constexpr (!is_integer<T>) {
        if (dtype == FLOAT16) return T(float(*static_cast<const Half*>(from)));
        if (dtype == BFLOAT16) return T(float(*static_cast<const BFloat16*>(from)));
        if (dtype == FLOAT32) return T(*static_cast<const float*>(from));
        if (dtype == FLOAT64) return T(*static_cast<const double*>(from));
    }
    switch (dtype) {
        case BOOL: return T(*static_cast<const unsigned char*>(from) != 0);
        case INT8: return T(*static_cast<const signed char*>(from));
        case UINT8: return T(*static_cast<const unsigned char*>(from));
        case INT16: return T(*static_cast<const short*>(from));
        case UINT16: return T(*static_cast<const unsigned short*>(from));
        case INT32: return T(*static_cast<const int*>(from));
        case UINT32: return T(*static_cast<const unsigned*>(from));
        case INT64: return T(*static_cast<const long long*>(from));
        default: return T(*static_cast<const unsigned long long*>(from));
    }
}
