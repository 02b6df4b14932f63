#ifdef __AVX512BW__
#include "avx512.h"

#include "../formats/families.h"

extern "C" void fill_avx512(Isa *isa) { fill(isa); }
#endif
