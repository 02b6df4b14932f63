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

inline Family weight_family() {
    Family family = family_of<WeightFormat>("weights", DT_FLOAT32, 1);
    family.pack_rows = convert_rows<PlainFormat<float>>;
    return family;
}

template <class Dot>
Family rounded_family(double cost) {
    Family family = family_of<RoundedFormat<Dot>>("rounded weights", DT_FLOAT32, cost);
    family.mr = 4, family.nr = max(RECORD_COLUMNS, family.nr);
    family.a_bytes = family.b_bytes = 2;  // room for a code and its share of the scales
    return family;
}

}  // namespace
