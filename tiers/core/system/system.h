/* What Linux, macOS and Windows each do in their own way, for C. Include Python.h first. */
#pragma once
#include <setjmp.h>
#include <stdint.h>
#include <time.h>

/* The time of day, to a microsecond or better. */
static inline int64_t nanoseconds_now(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* In a loop that waits, this leaves the core to the other thread that may share it. */
static inline void relax(void) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

/* Each system defines:
   milliseconds_now()  a clock that may tick coarsely, but takes only nanoseconds to read
   allowed_cpus()      how many CPUs this thread may run on
   give_way()          let another thread have this CPU, if one is waiting for it
   set_jump, long_jump setjmp and longjmp, with no system call
   EXPORTED            makes a name visible to other libraries */
#ifdef _WIN32

/* windows.h would define hundreds of macros, such as `near`, `small` and `max`. */
#ifdef __cplusplus
extern "C" {
#endif
__declspec(dllimport) unsigned long long GetTickCount64(void);
__declspec(dllimport) int SwitchToThread(void);
__declspec(dllimport) void *GetCurrentProcess(void);
__declspec(dllimport) int GetProcessAffinityMask(void *, uintptr_t *, uintptr_t *);
__declspec(dllimport) unsigned long GetActiveProcessorCount(unsigned short group);
#ifdef __cplusplus
}
#endif

static inline int64_t milliseconds_now(void) { return GetTickCount64(); }

/* A mask covers one group of at most 64 CPUs, and is 0 in a process that spans several. */
static inline int allowed_cpus(void) {
    const unsigned short ALL_GROUPS = 0xFFFF;
    uintptr_t ours = 0, all = 0;
    GetProcessAffinityMask(GetCurrentProcess(), &ours, &all);
    return ours == all ? (int)GetActiveProcessorCount(ALL_GROUPS) : __builtin_popcountll(ours);
}

#define give_way SwitchToThread
#define set_jump setjmp
#define long_jump longjmp
#define EXPORTED __declspec(dllexport)

#else

#include <sched.h>
#include <unistd.h>

static inline int64_t milliseconds_now(void) {
    struct timespec now;
#ifdef __linux__
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
#else
    clock_gettime(CLOCK_MONOTONIC, &now);
#endif
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static inline int allowed_cpus(void) {
#ifdef __linux__
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) == 0) return CPU_COUNT(&cpus);
#endif
    return (int)sysconf(_SC_NPROCESSORS_ONLN);
}

#define give_way sched_yield
#define set_jump _setjmp
#define long_jump _longjmp
#define EXPORTED __attribute__((visibility("default")))

#endif
