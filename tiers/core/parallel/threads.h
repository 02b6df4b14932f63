/* OpenMP where the build has it, and one thread where it does not. Only threads.pyx includes it. */
#pragma once
#include <Python.h>

#include "../system/system.h"

#ifdef _OPENMP
#include <dlfcn.h>
#include <pthread.h>
#include <omp.h>
#define HAS_OPENMP 1
#define openmp_threads() omp_get_max_threads()
#else
#define HAS_OPENMP 0
#define openmp_threads() 1
#endif

/* What threadpoolctl has limited us to, or 0. It recognises this library by the exported name. */
EXPORTED int gemm_tiers_thread_limit = 0;

#ifdef _OPENMP
/* The compiler does not settle which runtime runs: conda installs LLVM's under the name libgomp.
   So find the library that our calls reach, and look in it for a function that GNU's lacks. */
static inline int runtime_is_gnu(void) {
    Dl_info library;
    if (!dladdr((void *)omp_pause_resource_all, &library)) return 0;
    void *handle = dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    return handle && !dlsym(handle, "__kmpc_fork_call");
}

static inline void dismiss_workers(void) { omp_pause_resource_all(omp_pause_hard); }
#endif

/* GNU OpenMP would wait for ever in a forked child, for workers that the fork did not copy.
   Dismissing them first makes both processes start new ones. LLVM's runtime has a handler of its
   own for forks, and hangs if it is paused as well. */
static inline void survive_forks(void) {
#ifdef _OPENMP
    if (runtime_is_gnu()) pthread_atfork(dismiss_workers, NULL, NULL);
#endif
}
