cimport numpy as cnp


cpdef object to_array(object x, str name)
cdef cnp.ndarray empty(int rank, cnp.npy_intp* shape, cnp.dtype dtype)
cdef cnp.ndarray layout_of(object array)
cdef object strided_view(object array, tuple shape, tuple strides, bint writable)
cdef bint may_overlap(cnp.ndarray x, cnp.ndarray y) except -1
cdef bint overlaps_itself(cnp.ndarray x) except -1
