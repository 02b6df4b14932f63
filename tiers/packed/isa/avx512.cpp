#ifdef __AVX512BW__
#include "avx512.h"

namespace {

INLINE Words add_pair_products(Words a, Words b, Words sum) {
    return sum + (Words)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}

}  // namespace

#include "../formats/families.h"

extern "C" void fill_avx512(Isa *isa) { fill(isa); }
#endif
