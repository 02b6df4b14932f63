// For tests: the tiles of AVX2, on any CPU.
constexpr int VECTOR_BYTES = 32, REGISTERS = 16;
#include "emulated.h"

extern "C" void fill_emulated_avx2(Isa *isa) { fill(isa); }
