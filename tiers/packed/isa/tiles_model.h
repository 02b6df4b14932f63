// For tests: the instructions of `tiles.h`, on any CPU. They give the bits that an Emerald Rapids
// gave, a NaN's payload aside, which tests/packed/test_amx_model.py checks on a recording.
#pragma once
#include <float.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

namespace {

union TileRegister {
    float floats[16][16];
    uint32_t words[16][16];
    int8_t bytes[16][64];
};
thread_local TileRegister tile_registers[8];
thread_local bool tiles_are_configured;

inline void configure_tiles() { tiles_are_configured = true; }
inline void release_tiles() { tiles_are_configured = false; }

inline TileRegister &tmm(int number) {
    if (!tiles_are_configured) __builtin_trap();  // The CPU raises "illegal instruction" too.
    return tile_registers[number];
}

template <int T>
void zero_tile() {
    tmm(T) = {};
}

template <int T>
void load_tile(const void *from, ptrdiff_t stride = 64) {
    for (int i = 0; i < 16; i++) memcpy(tmm(T).bytes[i], (const char *)from + i * stride, 64);
}

template <int T>
void load_tile_once(const void *from) {
    load_tile<T>(from);
}

template <int T>
void store_tile(void *to, ptrdiff_t stride = 64) {
    for (int i = 0; i < 16; i++) memcpy((char *)to + i * stride, tmm(T).bytes[i], 64);
}

// The unit takes a subnormal for zero, whether it reads one or computes one.
inline float flush(float x) { return __builtin_fabsf(x) < FLT_MIN ? __builtin_copysignf(0, x) : x; }

// Add the product of the first (0) or the second (1) bfloat16s of two words, rounding once.
inline float add_half_product(uint32_t a, uint32_t b, int half, float sum) {
    const uint32_t bits[] = {a >> 16 * half << 16, b >> 16 * half << 16};
    float x[2];
    memcpy(x, bits, sizeof x);
    return flush((double)flush(x[0]) * flush(x[1]) + sum);
}

// Even and odd terms are summed apart, from zero. The two sums are added, and then added to C.
template <int C, int A, int B>
void dot_bfloat16() {
    TileRegister &c = tmm(C), &a = tmm(A), &b = tmm(B);
    for (int i = 0; i < 16; i++)
        for (int j = 0; j < 16; j++) {
            float even = 0, odd = 0;
            for (int p = 0; p < 16; p++) {
                even = add_half_product(a.words[i][p], b.words[p][j], 0, even);
                odd = add_half_product(a.words[i][p], b.words[p][j], 1, odd);
            }
            c.floats[i][j] = flush(flush(c.floats[i][j]) + flush(even + odd));
        }
}

template <int C, int A, int B>
void dot_int8() {
    TileRegister &c = tmm(C), &a = tmm(A), &b = tmm(B);
    for (int i = 0; i < 16; i++)
        for (int j = 0; j < 16; j++)
            for (int p = 0; p < 64; p++)
                c.words[i][j] += a.bytes[i][p] * b.bytes[p / 4][4 * j + p % 4];
}

}  // namespace
