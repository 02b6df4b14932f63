from libc.stdint cimport int64_t


cdef extern from "tiers/core/parallel/watch.h" nogil:
    ctypedef struct Watch:
        int64_t next_look

    Watch start_watch()
    bint is_caller(const Watch* watch)
    bint interrupted(Watch* watch)
    int raise_if_interrupted(const Watch* watch) except -1
    int listen_for_ctrl_c(Watch* watch, Py_ssize_t steps) except -1
