// For tests: the tiles and layouts of AVX-512 with VNNI, on any CPU.
constexpr int VECTOR_BYTES = 64, REGISTERS = 32;
#include "emulated.h"

#include "../formats/quads.h"

extern "C" void fill_emulated(Isa *isa) { fill(isa), add_vnni(isa); }
