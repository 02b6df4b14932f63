// Many rows share the work of decoding: runs are widened to a byte a code, a few at a time, into
// a buffer in L1. The kernels that read it are then the same for all formats.
#pragma once
#include "records.h"

namespace {

struct WideRun {
    Words quads[8];
    Numbers numbers;
    Floats middle_run;
};

// Widen `depth` steps from (p, j) into every `apart`-th WideRun, and add `shift` to each byte.
template <class D>
NOINLINE void widen_runs(const Records &records, ptrdiff_t p, ptrdiff_t j, ptrdiff_t depth,
                         uint8_t shift, WideRun *to, ptrdiff_t apart) {
    constexpr int COUNT = D::LENGTH / 4;
    const Records b = records;  // The stores cannot change a copy.
    NOT_UNROLLED for (const ptrdiff_t end = p + depth; p < end; p += D::LENGTH, to += apart) {
        const CodeRun run = b.run<D>(p, j);
        Words quads[COUNT];
        UNROLLED for (int i = 0; i < COUNT; i++) quads[i] = D::quad(run.words(), i);
        UNROLLED for (int i = 0; i < COUNT; i++) to->quads[i] = add_to_bytes(quads[i], shift);
        const Numbers numbers = run.numbers<D>(b.format);
        to->numbers.scale = numbers.scale;
        if (b.format.offset) to->numbers = numbers, to->middle_run = numbers.middle_run<D>();
    }
}

// How to widen one format for one kernel.
struct Widening {
    decltype(&widen_runs<Fp4>) widen;
    ptrdiff_t length;
    int shift;
};

// For `dequantize`, whose bytes are signed unless the format has an offset.
inline Widening widening_for_floats(const BlockFormat &format) {
    return with_decoder(format, [&](auto decoder) {
        using D = decltype(decoder);
        return Widening{widen_runs<D>, D::LENGTH, format.offset ? 0 : -MIDDLE<D::BITS>};
    });
}

// Turn byte i of each word into the very float that BlockQuantized.dequantize gives.
template <bool Offsets>
INLINE Floats dequantize(const Numbers &numbers, Words quad, int i) {
    if (Offsets) return numbers(to_floats((Ints)(quad >> 8 * i & 255)));
    return to_floats((Ints)(quad << (24 - 8 * i)) >> 24) * numbers.scale;
}

}  // namespace
