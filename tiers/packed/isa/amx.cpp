#ifdef __AVX512VNNI__
#define WITH_VNNI
#include "avx512.h"
#include "tiles.h"

#include "amx.h"

extern "C" void add_amx(Isa *isa) { add_amx_families(isa); }
#endif
