/* The instruction sets, and asking the CPU about itself. This is compiled for the baseline, so it
   runs anywhere. */
#pragma once
#include "../plan/plan.h"
#include "requests.h"

/* Each of these is defined by a file here, and may run only on a CPU that has its instructions. */
void fill_portable(Isa *), fill_fused(Isa *), fill_neon(Isa *);
void fill_avx2(Isa *), add_avx2_vnni(Isa *), fill_avx512(Isa *), add_avx512_vnni(Isa *);
void add_avx512_bf16(Isa *), add_amx(Isa *);
void add_neon_dot(Isa *), add_neon_i8mm(Isa *), add_neon_bf16(Isa *);
void fill_emulated(Isa *), fill_emulated_avx2(Isa *), fill_emulated_neon(Isa *);
void fill_emulated_amx(Isa *);

#ifdef __x86_64__
#include <cpuid.h>

static int cpuid_bit(unsigned leaf, unsigned subleaf, int reg, int bit) {
    unsigned r[4];
    return __get_cpuid_count(leaf, subleaf, r, r + 1, r + 2, r + 3) && (r[reg] >> bit & 1);
}

/* Wide registers also need an operating system that saves them. It lists those in XCR0. */
static int system_saves(unsigned registers) {
    unsigned saved, other;
    if (!cpuid_bit(1, 0, 2, 27) /* XGETBV */) return 0;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(other) : "c"(0));
    return (saved & registers) == registers;
}

static int try_plain_avx2(Isa *isa) {
    const int avx2 = cpuid_bit(7, 0, 1, 5), fma = cpuid_bit(1, 0, 2, 12);
    if (!(avx2 && fma && cpuid_bit(1, 0, 2, 29) /* F16C */ && system_saves(0x06))) return 0;
    return fill_avx2(isa), 1;
}

static int try_plain_avx512(Isa *isa) {
    const int f = cpuid_bit(7, 0, 1, 16), dq = cpuid_bit(7, 0, 1, 17);
    const int bw = cpuid_bit(7, 0, 1, 30), vl = cpuid_bit(7, 0, 1, 31);
    if (!(f && dq && bw && vl && system_saves(0xE6))) return 0;
    return fill_avx512(isa), 1;
}

static int try_avx2(Isa *isa) {
    if (!try_plain_avx2(isa)) return 0;
    if (cpuid_bit(7, 1, 0, 4) /* AVX-VNNI */) add_avx2_vnni(isa);
    return 1;
}

static int try_avx512(Isa *isa) {
    if (!try_plain_avx512(isa)) return 0;
    if (cpuid_bit(7, 0, 2, 11) /* AVX512-VNNI */) add_avx512_vnni(isa);
    if (cpuid_bit(7, 1, 0, 5) /* AVX512-BF16 */) add_avx512_bf16(isa);
    return 1;
}

static int try_amx(Isa *isa) {
    const int bf16 = cpuid_bit(7, 0, 3, 22), tiles = cpuid_bit(7, 0, 3, 24);
    const int int8 = cpuid_bit(7, 0, 3, 25), vnni = cpuid_bit(7, 0, 2, 11);
    if (!(bf16 && tiles && int8 && vnni && system_saves(0x60000))) return 0;
    if (!(try_avx512(isa) && request_tiles())) return 0;
    return add_amx(isa), 1;
}

/* Return the CPU's vendor, and set its family and model, as /proc/cpuinfo numbers them. */
static const char *cpu_model(int *family, int *model) {
    unsigned id, vendor, other;
    __cpuid(1, id, other, other, other);
    *family = (id >> 8 & 15) + (id >> 20 & 255), *model = (id >> 4 & 15) | (id >> 12 & 240);
    __cpuid(0, other, vendor, other, other);
    return vendor == signature_INTEL_ebx ? "intel" : vendor == signature_AMD_ebx ? "amd" : "";
}

/* Intel and AMD each have a bit for it. */
static int has_slow_cores(void) {
    return cpuid_bit(7, 0, 3, 15) || cpuid_bit(0x80000026, 0, 0, 30);
}
#elif defined(__aarch64__)
static int try_neon(Isa *isa) {
    fill_neon(isa);
    if (has_extension(DOT_PRODUCT)) add_neon_dot(isa);
    if (has_extension(DOT_PRODUCT) && has_extension(INT8_MATRIX)) add_neon_i8mm(isa);
    if (has_extension(BFLOAT16_MATRIX)) add_neon_bf16(isa);
    return 1;
}
#define cpu_model(family, model) ARM_VENDOR
#else
#define cpu_model(family, model) ""
#endif

#ifndef __x86_64__
#define has_slow_cores() 0 /* Arm's are too slow to help, and `useful_cpus` leaves them out. */
#endif

#define RUNS_ANYWHERE(name) \
    static int try_##name(Isa *isa) { return fill_##name(isa), 1; }
RUNS_ANYWHERE(portable)
#ifdef EMULATED_SETS
RUNS_ANYWHERE(emulated) RUNS_ANYWHERE(emulated_avx2) RUNS_ANYWHERE(emulated_neon)
RUNS_ANYWHERE(emulated_amx)
#endif

typedef struct {
    const char *name;
    int (*fill_if_runnable)(Isa *);
} InstructionSet;

/* The last that runs is the default. Those before "portable" are for tests. */
static const InstructionSet INSTRUCTION_SETS[] = {
#ifdef EMULATED_SETS
    {"emulated", try_emulated},
    {"avx2, emulated", try_emulated_avx2},
    {"neon, emulated", try_emulated_neon},
    {"amx, emulated", try_emulated_amx},
#ifdef __x86_64__
    {"avx2 without VNNI", try_plain_avx2},
    {"avx512 without VNNI", try_plain_avx512},
#endif
#endif
    {"portable", try_portable},
#ifdef __x86_64__
    {"avx2", try_avx2},
    {"avx512", try_avx512},
    {"amx", try_amx},
#elif defined(__aarch64__)
    {"neon", try_neon},
#endif
    {NULL},
};
