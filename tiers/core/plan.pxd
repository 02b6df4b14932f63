cdef class Plan:
    cdef readonly str tier, path, kernel, split, reason
    cdef readonly dict declined
    cdef str choice  # why auto took this tier; only explain spends time on adding it to `reason`
    cdef readonly int threads
    cdef readonly Py_ssize_t workspace_bytes

    cdef int describe(self, problem) except -1
