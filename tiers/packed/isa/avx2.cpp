#ifdef __AVX2__
#include "avx2.h"

namespace {

INLINE Words add_pair_products(Words a, Words b, Words sum) {
    return sum + (Words)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

}  // namespace

#include "../formats/families.h"

extern "C" void fill_avx2(Isa *isa) { fill(isa); }
#endif
