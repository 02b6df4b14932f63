// AVX2: 16 registers of 32 bytes.
#pragma once
#include <immintrin.h>

constexpr int VECTOR_BYTES = 32, REGISTERS = 16;
#include "../lesson/vector.h"

namespace {

INLINE Vector<float> multiply_add(Vector<float> a, Vector<float> b, Vector<float> sum) {
    return _mm256_fmadd_ps(a, b, sum);
}

INLINE Vector<double> multiply_add(Vector<double> a, Vector<double> b, Vector<double> sum) {
    return _mm256_fmadd_pd(a, b, sum);
}

INLINE Words load_words(const char *from, ptrdiff_t count) {
    const auto mask = Vector<int32_t>{0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count;
    return (Words)_mm256_maskload_ps((const float *)from, (__m256i)mask);
}

// AMD's masked store is slow, and a few branches that always go the same way are not.
INLINE void store_words(char *to, Words words, ptrdiff_t count) {
    if (count == 8) return store(to, words);
    __m128i part = _mm256_castsi256_si128((__m256i)words);
    if (count & 4) store(to, part), to += 16, part = _mm256_extracti128_si256((__m256i)words, 1);
    if (count & 2) store(to, _mm_cvtsi128_si64(part)), to += 8, part = _mm_srli_si128(part, 8);
    if (count & 1) store(to, _mm_cvtsi128_si32(part));
}

#define WIDENING_LOADS  // float16 to float32, uint16 to uint32, and int8 to int32
INLINE Vector<float> load_halves(const char *from) { return _mm256_cvtph_ps(load<__m128i>(from)); }
INLINE Words load_shorts(const char *from) {
    return (Words)_mm256_cvtepu16_epi32(load<__m128i>(from));
}
INLINE Vector<int32_t> load_signed_bytes(const char *from) {
    return (Vector<int32_t>)_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(load<int64_t>(from)));
}
INLINE Vector<uint16_t> to_shorts(Vector<int8_t, 16> x) {
    return (Vector<uint16_t>)_mm256_cvtepi8_epi16((__m128i)x);
}

#define JOINING_LOAD  // 16 bytes from each of two places
INLINE Words load_joined(const char *low, const char *high) {
    return (Words)_mm256_set_m128i(load<__m128i>(high), load<__m128i>(low));
}

// Unsigned bytes by signed ones, added in pairs. It saturates at 16 bits.
#define BYTE_PAIR_PRODUCTS
INLINE Words byte_pair_products(Words a, Words b) {
    return (Words)_mm256_maddubs_epi16((__m256i)a, (__m256i)b);
}

#define LOOK_UP_BYTES  // Each byte of `index`, which is below 16, chooses a byte of `table`.
INLINE Words look_up(const uint8_t (&table)[16], Words index) {
    return (Words)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load<__m128i>(table)),
                                      (__m256i)index);
}

// Move byte i of each word to its top, and clear the other three.
#define BYTE_TO_TOP
INLINE Words byte_to_top(Words x, int i) {
    if (i == 0) return x << 24;
    if (i == 3) return x & 0xff000000;
    const Words index = Words{0, 4, 8, 12, 0, 4, 8, 12} + (uint32_t)i;
    return (Words)_mm256_shuffle_epi8((__m256i)x, (__m256i)(index << 24 | 0x808080));
}

}  // namespace
