"""How many threads a call may use when the caller does not say."""

import os
import threading

from tiers.core.parallel.openmp import runtime
from tiers.core.system import useful_cpus

from cpython.pythread cimport PyThread_get_thread_ident
from libc.stdint cimport int64_t, uintptr_t


cdef extern from "tiers/core/system/system.h":
    """
    /* threadpoolctl's limit on a BLAS, or 0. It recognises this library by the name. */
    EXPORTED int gemm_tiers_thread_limit = 0;
    """
    int limit "gemm_tiers_thread_limit"
    int allowed_cpus()
    int64_t milliseconds_now()

ctypedef int (*Count)() noexcept


cdef list counts_in(tuple variables):
    """Return those of their values that are counts. OpenMP's may be a list, for nested teams."""
    texts = [os.environ.get(name, "").partition(",")[0].strip() for name in variables]
    return [min(int(text), 1 << 30) for text in texts if text.isdecimal() and int(text) > 0]


# We do a BLAS's work, so we also obey the variables with which people limit one.
BLAS_VARIABLES = (
    "OPENBLAS_NUM_THREADS", "OPENBLAS_DEFAULT_NUM_THREADS", "GOTO_NUM_THREADS", "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS",
)
cdef list blas_limits = counts_in(BLAS_VARIABLES)
cdef int chosen = min(counts_in(("OMP_NUM_THREADS",)), default=0), quota = 0


class Own(threading.local):
    """threadpoolctl's limit on OpenMP, or 0. It holds only in the thread that sets it."""

    limit = 0


own = Own()
cdef (int64_t, size_t) asked = (-1, 0)  # when, and by which thread
cdef int answer


cdef int own_cpus() noexcept:
    """Asking can take as long as a small product, so an answer holds until the clock ticks."""
    global asked, answer
    cdef int64_t now = milliseconds_now()
    cdef size_t thread = PyThread_get_thread_ident()
    if asked[0] != now or asked[1] != thread:
        asked, answer = (now, thread), allowed_cpus()
    return answer


cpdef int default_threads() except -1:
    """Return the setting of the calling thread, or less where something else limits us."""
    global quota
    cdef int cpus, setting = own.limit
    if (theirs := runtime()) is None:
        cpus = own_cpus()
        setting = setting or chosen or cpus
    else:
        cpus = (<Count><uintptr_t>theirs.cpus)()
        setting = min(setting or 1 << 30, (<Count><uintptr_t>theirs.setting)())
    if limit:
        return min(setting, limit)
    if chosen:
        return setting
    if quota == 0:
        quota = min(blas_limits + [useful_cpus() or 1 << 30])
    return min(setting, cpus, quota)


def set_limit(int threads):
    """Limit the calls of every thread in the process. 0 lifts the limit."""
    global limit
    limit = threads
