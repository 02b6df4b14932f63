/* Put before every file, this lets a CPU with only AVX2 run the AVX-512 and VNNI kernels. */
#ifndef __cplusplus

/* The CPU seems to have AVX-512, and also VNNI if PRETEND_VNNI is 1. */
#define _GNU_SOURCE 1
#include <cpuid.h>
#include <stdlib.h>
#include <string.h>

static inline int pretend_vnni(void) { return getenv("PRETEND_VNNI") && atoi(getenv("PRETEND_VNNI")); }

static inline int pretend_cpuid(unsigned leaf, unsigned subleaf, unsigned *a, unsigned *b,
                                unsigned *c, unsigned *d) {
    if (leaf != 7 || subleaf != 1) return __get_cpuid_count(leaf, subleaf, a, b, c, d);
    *a = pretend_vnni() * (3 << 4), /* AVX-VNNI and AVX512-BF16 */ *b = *c = *d = 0;
    return 1;
}

#define __get_cpuid_count pretend_cpuid
#define __builtin_cpu_supports(feature) (!strstr(feature, "vnni") || pretend_vnni())

#else

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#include <string.h>

/* The kernels compile only where these are defined. SIMDe has already seen that they are not. */
#define __AVX512BW__ 1
#define __AVX512VNNI__ 1
#define __AVXVNNI__ 1
#define __AVX512BF16__ 1

/* What Debian's SIMDe lacks, or gives the wrong arguments. */
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm256_dpwssd_avx_epi32 simde_mm256_dpwssd_epi32
#define _mm512_maskz_loadu_epi32 masked_load
#define _mm512_mask_storeu_epi32 masked_store
#define _mm512_maskz_cvtph_ps(all, x) widen_halves(x)
#define _mm512_maskz_cvtepu16_epi32(all, x) widen_shorts(x)
#undef _mm512_maskz_cvtepi8_epi32
#define _mm512_maskz_cvtepi8_epi32(all, x) widen_bytes(x)
#undef _mm512_maddubs_epi16
#define _mm512_maddubs_epi16 simde_mm512_maddubs_epi16

#define __m512bh __m512i
#undef _mm512_dpbf16_ps
#define _mm512_dpbf16_ps add_bfloat16_pairs

static inline __m512 add_bfloat16_pairs(__m512 sum, __m512i a, __m512i b) {
    typedef unsigned Words __attribute__((vector_size(64)));
    sum += (__m512)((Words)a >> 16 << 16) * (__m512)((Words)b >> 16 << 16);
    return sum + (__m512)((Words)a << 16) * (__m512)((Words)b << 16);
}

static inline __m512 widen_halves(__m256i x) {
    __m256 halves[2] = {_mm256_cvtph_ps(_mm256_extracti128_si256(x, 0)),
                        _mm256_cvtph_ps(_mm256_extracti128_si256(x, 1))};
    __m512 wide;
    memcpy(&wide, halves, sizeof wide);
    return wide;
}

static inline __m512i widen_shorts(__m256i x) {
    typedef unsigned short Shorts __attribute__((vector_size(32)));
    typedef unsigned Words __attribute__((vector_size(64)));
    return (__m512i)__builtin_convertvector((Shorts)x, Words);
}

static inline __m512i widen_bytes(__m128i x) {
    typedef signed char Bytes __attribute__((vector_size(16)));
    typedef int Ints __attribute__((vector_size(64)));
    return (__m512i)__builtin_convertvector((Bytes)x, Ints);
}

static inline __m512i masked_load(__mmask16 mask, const void *from) {
    __m512i words = {};
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1) memcpy((char *)&words + 4 * i, (const char *)from + 4 * i, 4);
    return words;
}

static inline void masked_store(void *to, __mmask16 mask, __m512i words) {
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1) memcpy((char *)to + 4 * i, (char *)&words + 4 * i, 4);
}

#endif
