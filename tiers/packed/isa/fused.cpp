// reproducible=True needs a multiply-add that rounds once, which "portable" lacks. It runs these
// kernels instead, whose multiply-add is the C library's.
#define ALWAYS FIXED_ORDER
constexpr int VECTOR_BYTES = 16, REGISTERS = 16;
#include "emulated.h"

extern "C" void fill_fused(Isa *isa) { fill(isa); }
