// NEON: 32 registers of 16 bytes. Every 64-bit Arm CPU has it.
#pragma once
#include <arm_neon.h>

constexpr int VECTOR_BYTES = 16, REGISTERS = 32;
#include "lanewise.h"

namespace {

INLINE Vector<float> multiply_add(Vector<float> a, Vector<float> b, Vector<float> sum) {
    return (Vector<float>)vfmaq_f32((float32x4_t)sum, (float32x4_t)a, (float32x4_t)b);
}

INLINE Vector<double> multiply_add(Vector<double> a, Vector<double> b, Vector<double> sum) {
    return (Vector<double>)vfmaq_f64((float64x2_t)sum, (float64x2_t)a, (float64x2_t)b);
}

INLINE Words add_pair_products(Words a, Words b, Words sum) {
    const int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    const int32x4_t low = vmull_s16(vget_low_s16(x), vget_low_s16(y)), high = vmull_high_s16(x, y);
    return sum + (Words)vpaddq_s32(low, high);
}

#define WIDENING_LOADS  // float16 to float32, uint16 to uint32, and int8 to int32
INLINE Vector<float> load_halves(const char *from) {
    return (Vector<float>)vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8((const uint8_t *)from)));
}
INLINE Words load_shorts(const char *from) {
    return (Words)vmovl_u16(vreinterpret_u16_u8(vld1_u8((const uint8_t *)from)));
}
INLINE Vector<int32_t> load_signed_bytes(const char *from) {
    const int16x8_t shorts = vmovl_s8(vcreate_s8(load<uint32_t>(from)));
    return (Vector<int32_t>)vmovl_s16(vget_low_s16(shorts));
}

#define LOOK_UP_BYTES  // Each byte of `index`, which is below 16, chooses a byte of `table`.
INLINE Words look_up(const uint8_t (&table)[16], Words index) {
    return (Words)vqtbl1q_u8(vld1q_u8(table), (uint8x16_t)index);
}

}  // namespace
