/* What `cpu.h` must ask of the operating system, since the CPU will not tell a program itself. */
#pragma once

#if defined(__x86_64__) && defined(__linux__)
#include <sys/syscall.h>
#include <unistd.h>

/* Linux kills a process that uses AMX's tiles without asking. One request covers all its threads.
   It is refused if, for one, a thread's signal stack is too small to save them. */
static int request_tiles(void) {
    enum { ARCH_REQ_XCOMP_PERM = 0x1023, XFEATURE_XTILEDATA = 18 };
    return syscall(SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA) == 0;
}

#elif defined(__x86_64__)
static int request_tiles(void) { return 1; }

#elif defined(__aarch64__)
/* Arm's extensions, which bring sdot, smmla and bfmmla. Each system has its own names for them. */
enum { DOT_PRODUCT, INT8_MATRIX, BFLOAT16_MATRIX };

#if defined(__APPLE__)
#include <sys/sysctl.h>
#define ARM_VENDOR "apple"

static int has_extension(int which) {
    const char *names[] = {"hw.optional.arm.FEAT_DotProd", "hw.optional.arm.FEAT_I8MM",
                           "hw.optional.arm.FEAT_BF16"};
    int has = 0;
    size_t size = sizeof has;
    return sysctlbyname(names[which], &has, &size, NULL, 0) == 0 && has;
}

#elif defined(_WIN32)
__declspec(dllimport) int IsProcessorFeaturePresent(unsigned long feature);
#define ARM_VENDOR "arm"

static int has_extension(int which) {
    const int features[] = {43, 66, 68}; /* PF_ARM_V82_DP, _V82_I8MM and _V86_BF16 */
    return IsProcessorFeaturePresent(features[which]);
}

#else
#include <sys/auxv.h>
#define ARM_VENDOR "arm"

static int has_extension(int which) {
    const int bits[] = {20, 13, 14}; /* HWCAP_ASIMDDP, HWCAP2_I8MM and HWCAP2_BF16 */
    return getauxval(which == DOT_PRODUCT ? AT_HWCAP : AT_HWCAP2) >> bits[which] & 1;
}
#endif
#endif
