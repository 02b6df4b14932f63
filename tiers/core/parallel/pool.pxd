from tiers.core.parallel.watch cimport Watch

ctypedef void (*DoTask)(void* argument, int seat, Py_ssize_t task) noexcept nogil

cdef int run_tasks(
    DoTask do_task, void* argument, Py_ssize_t tasks, int seats, Watch* watch
) except -1
