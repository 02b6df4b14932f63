// The list of families. A file in isa/ includes this to compile them all for its instruction set.
#pragma once
#include "../epilogue/finish.h"
#include "../epilogue/mirror.h"
#include "../run/passes.h"
#include "complex.h"
#include "pairs.h"
#include "plain.h"
#include "weights.h"

namespace {

// As many independent sums as a tile has, and nothing to load: the fastest this core can go.
template <class T>
double peak(ptrdiff_t rounds) {
    constexpr int SUMS = MR * TILE_VECTORS;
    volatile T unknown = 0.5;  // The compiler must neither foresee the sums nor discard them.
    const Vector<T> factor = broadcast<T>(unknown);
    Vector<T> sums[SUMS];
    UNROLLED for (int s = 0; s < SUMS; s++) sums[s] = broadcast<T>(unknown);
    for (ptrdiff_t round = 0; round < rounds; round++)
        UNROLLED for (int s = 0; s < SUMS; s++)
            sums[s] = multiply_add(sums[s], factor, factor);
    UNROLLED for (int s = 0; s < SUMS; s++) unknown = add_lanes<T>(sums[s]);
    return 2.0 * LANES<T> * SUMS * rounds;
}

// A usual family, and what goes with its sums: they are of type T, whose parts are of type Part.
template <class T, class Part = T>
void add_usual(Isa *isa, Family family) {
    isa->usual[family.sums] = family;
    isa->finish[family.sums][family.sums] = finish<T>, isa->add_sums[family.sums] = add_sums<Part>;
}

inline void fill(Isa *isa) {
    // Each is given the dtype of its sums, and its cost.
    add_usual<float>(isa, plain_family<float>(DT_FLOAT32, 1));
    add_usual<double>(isa, plain_family<double>(DT_FLOAT64, 2));
    add_usual<uint32_t>(isa, plain_family<uint32_t>(DT_UINT32, 2));
    add_usual<uint64_t>(isa, plain_family<uint64_t>(DT_UINT64, 8));
    add_usual<Complex<float>, float>(isa, complex_family<float>(DT_COMPLEX64, 4));
    add_usual<Complex<double>, double>(isa, complex_family<double>(DT_COMPLEX128, 8));
    isa->cheaper[isa->cheaper_count++] = pair_family(1);
    isa->weights = weight_family(), isa->rounded_weights = rounded_family<ShortDot>(0.6);

    // Quantized operands have integer sums, and small int64s are summed in a cheaper type.
    isa->finish[DT_UINT32][DT_FLOAT32] = finish<float, int32_t>;
    isa->finish[DT_UINT32][DT_UINT64] = finish<uint64_t, int32_t>;
    isa->finish[DT_FLOAT64][DT_UINT64] = finish<uint64_t, double>;
    isa->make_plan = make_plan, isa->mirror = mirror, isa->count_bits = count_bits;
    isa->find_exponents = find_exponents;
    isa->peak[DT_FLOAT32] = peak<float>, isa->peak[DT_FLOAT64] = peak<double>;
}

}  // namespace
