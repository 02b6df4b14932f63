// sdot, which Arm's CPUs have had since about 2018.
#ifdef __aarch64__
#include "neon_extensions.h"

#include "../formats/quads.h"

extern "C" void add_neon_dot(Isa *isa) { add_quads(isa); }
#endif
