"""How many threads a call may use when the caller does not say."""

import os

from tiers.core.system.linux import cpu_quota


cdef extern from "tiers/core/parallel/threads.h":
    const bint HAS_OPENMP
    int limit "gemm_tiers_thread_limit"
    int openmp_threads()
    int allowed_cpus()
    void survive_forks()

OPENMP = HAS_OPENMP
survive_forks()

cdef bint user_chose = bool(os.environ.get("OMP_NUM_THREADS"))
cdef int quota = 0

# We do a BLAS's work, so we also obey the variables with which people limit one.
BLAS_VARIABLES = (
    "OPENBLAS_NUM_THREADS", "OPENBLAS_DEFAULT_NUM_THREADS", "GOTO_NUM_THREADS", "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS",
)
cdef list settings = [os.environ.get(name, "").strip() for name in BLAS_VARIABLES]
cdef list blas_limits = [int(x) for x in settings if x.isdecimal() and int(x) > 0]


cpdef int default_threads() except -1:
    """Return OpenMP's setting for the calling thread, or less where something else limits us."""
    global quota
    cdef int setting = openmp_threads()
    if limit:
        return min(setting, limit)
    if user_chose:
        return setting
    # OpenMP counts the CPUs only as it loads, and knows nothing of a container's quota.
    if quota == 0:
        quota = min(blas_limits + [cpu_quota() or os.cpu_count() or setting])
    return min(setting, allowed_cpus(), quota)


def get_limit():
    """Return what `set_limit` has set."""
    return limit


def set_limit(int threads):
    """Limit the calls of every thread in the process. 0 lifts the limit."""
    global limit
    limit = threads
