// A vector is a register that holds several numbers, each in its own lane. One instruction works on
// all the lanes (SIMD). These are the compiler's own vector types, so +, * and [] work on them for
// any instruction set. The file in isa/ that includes this has set VECTOR_BYTES and REGISTERS.
//
// Everything in these headers is in an unnamed namespace. Each instruction set compiles its own
// copy, and the linker must never hand an AVX-512 copy to the portable code.
#pragma once
#include <string.h>

#include "contract.h"

#define INLINE inline __attribute__((always_inline))
#define INLINE_LAMBDA __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
// Arrays of vectors stay in registers only if every loop over them is unrolled.
#ifndef UNROLLED
#define UNROLLED _Pragma("GCC unroll 32")
#endif
#define NOT_UNROLLED _Pragma("GCC unroll 1")

namespace {

template <class T, int Bytes>
struct VectorOf {
    typedef T type __attribute__((vector_size(Bytes)));
};
template <class T, int Bytes = VECTOR_BYTES>
using Vector = typename VectorOf<T, Bytes>::type;
using Words = Vector<uint32_t>;

template <class T>
constexpr ptrdiff_t LANES = VECTOR_BYTES / sizeof(T);

INLINE ptrdiff_t min(ptrdiff_t x, ptrdiff_t y) { return x < y ? x : y; }
INLINE ptrdiff_t max(ptrdiff_t x, ptrdiff_t y) { return x > y ? x : y; }

// A T that may lie at any address, in memory of any type. Moving one is a single instruction.
template <class T>
struct __attribute__((packed, may_alias)) Unaligned {
    T value;
};

template <class T>
INLINE T load(const void *from) {
    return ((const Unaligned<T> *)from)->value;
}

template <class T>
INLINE void store(void *to, T value) {
    ((Unaligned<T> *)to)->value = value;
}

// The empty `asm` tells the compiler that x must be in a register here. GCC would otherwise let
// each instruction that uses a loaded vector load it again, and may leave a sum on the stack.
template <class V>
INLINE V hold(V x) {
#ifdef __AVX512F__
    __asm__("" : "+v"(x));
#elif defined(__AVX2__)
    if constexpr (sizeof x <= 32) __asm__("" : "+x"(x));
#endif
    return x;
}

// A scalar operand is spread over the lanes, and x - 0 is x even for x = -0.
template <class T>
INLINE Vector<T> broadcast(T x) {
    return x - Vector<T>{};
}

// Each instruction set defines these two. They move the first `count` 32-bit words of a vector,
// which must be at least one.
INLINE Words load_words(const char *from, ptrdiff_t count);
INLINE void store_words(char *to, Words words, ptrdiff_t count);

// The first `count` lanes. The others load as 0, and their memory is never touched.
template <class T>
INLINE Vector<T> load_part(const void *from, ptrdiff_t count) {
    return (Vector<T>)load_words((const char *)from, count * (sizeof(T) / 4));
}

template <class T>
INLINE void store_part(void *to, Vector<T> value, ptrdiff_t count) {
    store_words((char *)to, (Words)value, count * (sizeof(T) / 4));
}

// Integers have no fused instruction. Each instruction set adds overloads for the floats.
template <class V>
INLINE V multiply_add(V a, V b, V sum) {
    return a * b + sum;
}

}  // namespace
