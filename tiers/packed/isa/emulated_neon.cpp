// For tests: the tiles of NEON, on any CPU.
constexpr int VECTOR_BYTES = 16, REGISTERS = 32;
#include "emulated.h"

extern "C" void fill_emulated_neon(Isa *isa) { fill(isa); }
