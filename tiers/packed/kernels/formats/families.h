// The list of families. A file in isa/ includes this to compile them all for its instruction set.
#pragma once
#include "../epilogue/finish.h"
#include "../paths/across.h"
#include "../paths/block_streams.h"
#include "../paths/items.h"
#include "../paths/mirror.h"
#include "../paths/passes.h"
#include "../paths/pixels.h"
#include "complex.h"
#include "pairs.h"
#include "plain.h"

namespace {

// As many independent sums as a tile has, and nothing to load: the fastest this core can go.
template <class T>
double peak(long rounds) {
    constexpr int SUMS = MR * TILE_VECTORS;
    volatile T unknown = 0.5;  // The compiler must neither foresee the sums nor discard them.
    const Vector<T> factor = broadcast<T>(unknown);
    Vector<T> sums[SUMS];
    UNROLLED for (int s = 0; s < SUMS; s++) sums[s] = broadcast<T>(unknown);
    for (long round = 0; round < rounds; round++)
        UNROLLED for (int s = 0; s < SUMS; s++)
            sums[s] = multiply_add(sums[s], factor, factor);
    UNROLLED for (int s = 0; s < SUMS; s++) unknown = add_lanes<T>(sums[s]);
    return 2.0 * LANES<T> * SUMS * rounds;
}

// What goes with sums of type T, whose parts, if it is complex, are of type Part.
template <class T, class Part = T>
void add_type_of_sums(Table *table, int sums) {
    table->finish[sums][sums] = finish<T>;
    table->across[sums] = across<T>, table->scalars[sums] = scalars<T>;
    table->items[sums] = items<T, Part>;
    if constexpr (KIND<T> == REAL) table->pixels[sums] = pixels<T>;
    table->add_sums[sums] = add_sums<Part>;
}

inline void fill(Table *table) {
    for (Family family : {  // the dtype of the sums, and the cost
             plain_family<float>(DT_FLOAT32, 1),
             plain_family<double>(DT_FLOAT64, 2),
             plain_family<uint32_t>(DT_UINT32, 2),
             plain_family<uint64_t>(DT_UINT64, 8),
             complex_family<float>(DT_COMPLEX64, 4),
             complex_family<double>(DT_COMPLEX128, 8),
             pair_family(1),
         })
        table->family[table->count++] = family;
    table->block_floats = block_float_family();
    table->block_integers = block_integer_family<ShortDot>(0.6);
    if constexpr (STREAMS_EVERYTHING)
        table->block_integers.one_row = one_row_of_integers<ShortDot>;
#ifdef BYTE_TO_TOP
    table->block_floats.one_row = one_row_of_floats;
#endif

    add_type_of_sums<float>(table, DT_FLOAT32);
    add_type_of_sums<double>(table, DT_FLOAT64);
    add_type_of_sums<uint32_t>(table, DT_UINT32);
    add_type_of_sums<uint64_t>(table, DT_UINT64);
    add_type_of_sums<Complex<float>, float>(table, DT_COMPLEX64);
    add_type_of_sums<Complex<double>, double>(table, DT_COMPLEX128);
    // Quantized operands have integer sums, and small int64s are summed in a narrower type.
    table->finish[DT_UINT32][DT_FLOAT32] = finish<float, int32_t>;
    table->finish[DT_UINT32][DT_UINT64] = finish<uint64_t, int32_t>;
    table->finish[DT_FLOAT64][DT_UINT64] = finish<uint64_t, double>;
    table->mirror = mirror, table->count_bits = count_bits;
    table->peak[0] = peak<float>, table->peak[1] = peak<double>;
}

}  // namespace
