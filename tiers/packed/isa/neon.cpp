#ifdef __aarch64__
#include "neon.h"

#include "../formats/families.h"

extern "C" void fill_neon(Isa *isa) { fill(isa); }
#endif
