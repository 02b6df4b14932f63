// For any CPU: 16-byte vectors, which every 64-bit one has, and a multiply apart from its add.
constexpr int VECTOR_BYTES = 16, REGISTERS = 16;
#include "lanewise.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace {

INLINE Words add_pair_products(Words a, Words b, Words sum) {
#ifdef __SSE2__
    return sum + (Words)_mm_madd_epi16((__m128i)a, (__m128i)b);
#else
    auto high = [](Words x) { return (Words)((Vector<int32_t>)x >> 16); };
    return sum + high(a << 16) * high(b << 16) + high(a) * high(b);
#endif
}

}  // namespace

#include "../formats/families.h"

extern "C" void fill_portable(Isa *isa) { fill(isa); }
