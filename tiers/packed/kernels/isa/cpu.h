/* Asking the CPU what it has. This is compiled for the baseline, so it runs anywhere. */
#pragma once
#include <stdio.h>

#include "../table.h"

#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

/* Each `fill` is defined by one of the files here, and may run only on a CPU that has its
   instructions. Each `try` asks the CPU first, and returns whether it filled in the table. */
void fill_portable(Table *), fill_emulated(Table *), fill_neon(Table *);
void fill_avx2(Table *), add_avx2_vnni(Table *), fill_avx512(Table *), add_avx512_vnni(Table *);

#ifdef __x86_64__
#include <cpuid.h>

static inline int cpuid_bit(unsigned leaf, unsigned subleaf, int reg, int bit) {
    unsigned r[4];
    return __get_cpuid_count(leaf, subleaf, r, r + 1, r + 2, r + 3) && (r[reg] >> bit & 1);
}

/* The builtin also checks that the operating system saves the wide registers. */
#define HAS(feature) __builtin_cpu_supports(feature)

static inline int try_avx2(Table *table, int vnni) {
    if (!(HAS("avx2") && HAS("fma") && cpuid_bit(1, 0, 2, 29) /* F16C */)) return 0;
    fill_avx2(table);
    if (vnni && cpuid_bit(7, 1, 0, 4) /* AVX-VNNI */) add_avx2_vnni(table);
    return 1;
}

static inline int try_avx512(Table *table, int vnni) {
    if (!(HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl"))) return 0;
    fill_avx512(table);
    if (vnni && HAS("avx512vnni")) add_avx512_vnni(table);
    return 1;
}
#else
#define try_avx2(table, vnni) 0
#define try_avx512(table, vnni) 0
#endif

#ifdef EMULATED_SETS
#define try_emulated(table) (fill_emulated(table), 1)
#else
#define try_emulated(table) 0
#endif

#ifdef __aarch64__
#define try_neon(table) (fill_neon(table), 1)
#else
#define try_neon(table) 0
#endif

/* The size of the data cache at `level`, from 1 to 3, or 0 if the system does not say. */
static inline long cache_bytes(int level) {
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
