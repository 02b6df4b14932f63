cpdef int default_threads() except -1
