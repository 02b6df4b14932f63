/* The instruction sets, and asking the CPU about itself. This is compiled for the baseline, so it
   runs anywhere. */
#pragma once
#include <stdio.h>

#include "../plan/plan.h"

#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

/* Each of these is defined by a file here, and may run only on a CPU that has its instructions. */
void fill_portable(Isa *), fill_fused(Isa *), fill_neon(Isa *);
void fill_avx2(Isa *), add_avx2_vnni(Isa *), fill_avx512(Isa *), add_avx512_vnni(Isa *);
void fill_emulated(Isa *), fill_emulated_avx2(Isa *), fill_emulated_neon(Isa *);

#ifdef __x86_64__
#include <cpuid.h>

static int cpuid_bit(unsigned leaf, unsigned subleaf, int reg, int bit) {
    unsigned r[4];
    return __get_cpuid_count(leaf, subleaf, r, r + 1, r + 2, r + 3) && (r[reg] >> bit & 1);
}

/* The builtin also checks that the operating system saves the wide registers. */
#define HAS(feature) __builtin_cpu_supports(feature)

static int try_plain_avx2(Isa *isa) {
    if (!(HAS("avx2") && HAS("fma") && cpuid_bit(1, 0, 2, 29) /* F16C */)) return 0;
    return fill_avx2(isa), 1;
}

static int try_plain_avx512(Isa *isa) {
    if (!(HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl"))) return 0;
    return fill_avx512(isa), 1;
}

static int try_avx2(Isa *isa) {
    if (!try_plain_avx2(isa)) return 0;
    if (cpuid_bit(7, 1, 0, 4) /* AVX-VNNI */) add_avx2_vnni(isa);
    return 1;
}

static int try_avx512(Isa *isa) {
    if (!try_plain_avx512(isa)) return 0;
    if (HAS("avx512vnni")) add_avx512_vnni(isa);
    return 1;
}

/* Return the CPU's vendor, and set its family and model, as /proc/cpuinfo numbers them. */
static const char *cpu_model(int *family, int *model) {
    unsigned id, other;
    __cpuid(1, id, other, other, other);
    *family = (id >> 8 & 15) + (id >> 20 & 255), *model = (id >> 4 & 15) | (id >> 12 & 240);
    return __builtin_cpu_is("intel") ? "intel" : __builtin_cpu_is("amd") ? "amd" : "";
}
#elif defined(__aarch64__)
static int try_neon(Isa *isa) { return fill_neon(isa), 1; }
#define cpu_model(family, model) "arm"
#else
#define cpu_model(family, model) ""
#endif

#define RUNS_ANYWHERE(name) \
    static int try_##name(Isa *isa) { return fill_##name(isa), 1; }
RUNS_ANYWHERE(portable)
#ifdef EMULATED_SETS
RUNS_ANYWHERE(emulated) RUNS_ANYWHERE(emulated_avx2) RUNS_ANYWHERE(emulated_neon)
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
#ifdef __x86_64__
    {"avx2 without VNNI", try_plain_avx2},
    {"avx512 without VNNI", try_plain_avx512},
#endif
#endif
    {"portable", try_portable},
#ifdef __x86_64__
    {"avx2", try_avx2},
    {"avx512", try_avx512},
#elif defined(__aarch64__)
    {"neon", try_neon},
#endif
    {NULL},
};

/* The size of the data cache at `level`, from 1 to 3, or 0 if the system does not say. */
static ptrdiff_t cache_bytes(int level) {
#if defined(__APPLE__)
    const char *names[] = {"hw.l1dcachesize", "hw.l2cachesize", "hw.l3cachesize"};
    long bytes = 0;
    size_t size = sizeof bytes;
    return sysctlbyname(names[level - 1], &bytes, &size, NULL, 0) ? 0 : bytes;
#else
    /* Linux lists CPU 0's caches from the nearest, with L1's instructions second. sysconf would
       give 0 on Arm, and on AMD the L3 of the whole socket. */
    char path[64];
    long kib = 0;
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu0/cache/index%d/size",
             level > 1 ? level : 0);
    FILE *file = fopen(path, "r");
    if (!file) return 0;
    if (fscanf(file, "%ldK", &kib) != 1) kib = 0;
    fclose(file);
    return kib << 10;
#endif
}
