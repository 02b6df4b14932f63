// AVX-512: 32 registers of 64 bytes, and masks that load or store part of a vector at no cost.
#pragma once
#include <immintrin.h>

// On a Zen 5, tiles of 8 x 48, 9 x 48, 5 x 80 and 14 x 32 come within 5% of this 6 x 64.
constexpr int VECTOR_BYTES = 64, REGISTERS = 32;
#include "../lesson/vector.h"

namespace {

INLINE Vector<float> multiply_add(Vector<float> a, Vector<float> b, Vector<float> sum) {
    return _mm512_fmadd_ps(a, b, sum);
}

INLINE Vector<double> multiply_add(Vector<double> a, Vector<double> b, Vector<double> sum) {
    return _mm512_fmadd_pd(a, b, sum);
}

#ifdef WITH_VNNI
INLINE Words add_pair_products(Words a, Words b, Words sum) {
    return (Words)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}

INLINE Words add_quad_products(Words a, Words b, Words sum) {
    return (Words)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}
#else
INLINE Words add_pair_products(Words a, Words b, Words sum) {
    return sum + (Words)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}
#endif

INLINE Words load_words(const char *from, ptrdiff_t count) {
    return (Words)_mm512_maskz_loadu_epi32((__mmask16)((1u << count) - 1), from);
}

INLINE void store_words(char *to, Words words, ptrdiff_t count) {
    _mm512_mask_storeu_epi32(to, (__mmask16)((1u << count) - 1), (__m512i)words);
}

// float16 to float32, uint16 to uint32, and int8 to int32. Without a mask, GCC 12 warns of its own
// header.
#define WIDENING_LOADS
INLINE Vector<float> load_halves(const char *from) {
    return _mm512_maskz_cvtph_ps(0xffff, load<__m256i>(from));
}

INLINE Words load_shorts(const char *from) {
    return (Words)_mm512_maskz_cvtepu16_epi32(0xffff, load<__m256i>(from));
}

INLINE Vector<int32_t> load_signed_bytes(const char *from) {
    return (Vector<int32_t>)_mm512_maskz_cvtepi8_epi32(0xffff, load<__m128i>(from));
}

INLINE Vector<uint16_t> to_shorts(Vector<int8_t, 32> x) {
    return (Vector<uint16_t>)_mm512_cvtepi8_epi16((__m256i)x);
}

#define REPEATING_LOAD  // Fill a vector with copies of them.
INLINE Words repeat_16_bytes(const char *from) {
    return (Words)_mm512_maskz_broadcast_f32x4(0xffff, load<__m128>(from));
}

// Unsigned bytes by signed ones, added in pairs. It saturates at 16 bits.
#define BYTE_PAIR_PRODUCTS
INLINE Words byte_pair_products(Words a, Words b) {
    return (Words)_mm512_maddubs_epi16((__m512i)a, (__m512i)b);
}

#define LOOK_UP_BYTES  // Each byte of `index`, which is below 16, chooses a byte of `table`.
INLINE Words look_up(const uint8_t (&table)[16], Words index) {
    return (Words)_mm512_shuffle_epi8((__m512i)repeat_16_bytes((char *)table), (__m512i)index);
}

}  // namespace
