// The families for floats by quantized weights. Their sums are float32's. Only a is packed here:
// each of their paths has its own use for the records of weights/records.h.
#pragma once
#include "plain.h"

namespace {

struct WeightFormat : PlainFormat<float> {
    static constexpr int ID = WEIGHTS;
};

template <class D>
struct RoundedFormat : PlainFormat<float> {
    static constexpr int ID = ROUNDED_WEIGHTS;
    using Dot = D;
};

// The kernel reads whole words of b, so each row of a ends in zeros.
inline Packed pack_padded_rows(const Operand *a, ptrdiff_t i, ptrdiff_t p, ptrdiff_t rows,
                              ptrdiff_t depth, char *buffer) {
    const ptrdiff_t stride = padded_row_bytes(depth, sizeof(float));
    read_block<float>(*a, i, p, rows, depth, buffer, stride);
    for (ptrdiff_t row = 0; row < rows; row++)
        memset(buffer + row * stride + depth * sizeof(float), 0, CODES_PER_WORD<4> * sizeof(float));
    return {buffer, stride, sizeof(float)};
}

inline Family weight_family() {
    Family family = family_of<WeightFormat>("weights", DT_FLOAT32, 1);
    family.pack_rows = pack_padded_rows;
    return family;
}

template <class Dot>
Family rounded_family(double cost) {
    Family family = family_of<RoundedFormat<Dot>>("rounded weights", DT_FLOAT32, cost);
    family.mr = 4, family.nr = max(RECORD_COLUMNS, family.nr), family.pack_rows = round_rows;
    family.a_bytes = family.b_bytes = 2;  // room for a code and its share of the scales
    return family;
}

}  // namespace
