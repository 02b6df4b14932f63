#ifdef __AVX512VNNI__
#ifndef __clang__  // With this pass, GCC keeps two copies of some sums, and runs out of registers.
#pragma GCC optimize("no-tree-partial-pre")
#endif
#define WITH_VNNI
#include "avx512.h"

#include "../formats/quads.h"

extern "C" void add_avx512_vnni(Isa *isa) { add_vnni(isa); }
#endif
