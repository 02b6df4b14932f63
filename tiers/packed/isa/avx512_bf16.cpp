#ifdef __AVX512BF16__
#include "avx512.h"

namespace {

INLINE Vector<float> add_bfloat_products(Vector<float> a, Vector<float> b, Vector<float> sum) {
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}

}  // namespace

#include "../formats/bfloat_pairs.h"

extern "C" void add_avx512_bf16(Isa *isa) { isa->bfloat16 = bfloat_pair_family(); }
#endif
