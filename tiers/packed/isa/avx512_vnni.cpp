#ifdef __AVX512VNNI__
#ifndef __clang__  // With this pass, GCC keeps two copies of some sums, and runs out of registers.
#pragma GCC optimize("no-tree-partial-pre")
#endif
#include "avx512.h"

namespace {

INLINE Words add_pair_products(Words a, Words b, Words sum) {
    return (Words)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}

INLINE Words add_quad_products(Words a, Words b, Words sum) {
    return (Words)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}

}  // namespace

#include "../formats/quads.h"

extern "C" void add_avx512_vnni(Isa *isa) { add_vnni(isa); }
#endif
