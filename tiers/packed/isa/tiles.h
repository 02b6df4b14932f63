// The instructions of AMX, Intel's matrix unit. It has eight tile registers, each of which we use
// as 16 rows of 64 bytes. `tiles_model.h` says in plain C++ what each instruction does.
//
// This is assembly, because GCC 12's intrinsics do not tell the optimizer that they read memory.
#pragma once
#include <stddef.h>
#include <stdint.h>

namespace {

inline void configure_tiles() {
    struct alignas(64) Shapes {
        uint8_t palette, start, reserved[14];
        uint16_t bytes[16];
        uint8_t rows[16];
    };
    static constexpr Shapes SHAPES = {
        1, 0, {}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
    asm volatile("ldtilecfg %0" ::"m"(SHAPES));
}

inline void release_tiles() { asm volatile("tilerelease"); }

template <int T>
void zero_tile() {
    asm volatile("tilezero %%tmm%c0" ::"i"(T));
}

template <int T>
void load_tile(const void *from, ptrdiff_t stride = 64) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" ::"r"(from), "r"(stride), "i"(T) : "memory");
}

// For memory that is not used again soon, and so should not push the other operand out of L1.
template <int T>
void load_tile_once(const void *from, ptrdiff_t stride = 64) {
    asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2" ::"r"(from), "r"(stride), "i"(T) : "memory");
}

template <int T>
void store_tile(void *to, ptrdiff_t stride = 64) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" ::"r"(to), "r"(stride), "i"(T) : "memory");
}

// C += A @ B.
template <int C, int A, int B>
void dot_bfloat16() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(C), "i"(A), "i"(B));
}

template <int C, int A, int B>
void dot_int8() {
    asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(C), "i"(A), "i"(B));
}

}  // namespace
