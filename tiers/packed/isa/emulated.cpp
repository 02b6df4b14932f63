// For tests: the tiles and layouts of AVX-512 with VNNI and BF16, and of AMX, on any CPU.
constexpr int VECTOR_BYTES = 64, REGISTERS = 32;
#include "emulated.h"
#include "tiles_model.h"

namespace {

// AVX512-BF16 adds the second product of each pair, and then the first.
NOINLINE Vector<float> add_bfloat_products(Vector<float> a, Vector<float> b, Vector<float> sum) {
    for (int lane = 0; lane < LANES<float>; lane++)
        for (int half : {1, 0})
            sum[lane] = add_half_product(((Words)a)[lane], ((Words)b)[lane], half, sum[lane]);
    return sum;
}

}  // namespace

#include "../formats/bfloat_pairs.h"
#include "../formats/quads.h"
#include "amx.h"

extern "C" void fill_emulated(Isa *isa) {
    fill(isa), add_vnni(isa), isa->bfloat16 = bfloat_pair_family();
}
extern "C" void fill_emulated_amx(Isa *isa) { fill_emulated(isa), add_amx_families(isa); }
