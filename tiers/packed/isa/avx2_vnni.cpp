#ifdef __AVXVNNI__
#ifndef __clang__  // With this pass, GCC keeps two copies of some sums, and runs out of registers.
#pragma GCC optimize("no-tree-partial-pre")
#endif
#include "avx2.h"

namespace {

INLINE Words add_pair_products(Words a, Words b, Words sum) {
    return (Words)_mm256_dpwssd_avx_epi32((__m256i)sum, (__m256i)a, (__m256i)b);
}

INLINE Words add_quad_products(Words a, Words b, Words sum) {
    return (Words)_mm256_dpbusd_avx_epi32((__m256i)sum, (__m256i)a, (__m256i)b);
}

}  // namespace

#include "../formats/quads.h"

extern "C" void add_avx2_vnni(Isa *isa) { add_vnni(isa); }
#endif
