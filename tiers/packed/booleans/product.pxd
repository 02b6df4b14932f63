from tiers.core.product cimport Axis, Product


cdef int multiply(const Product* product, const Axis* axes, int rank) except -1 nogil
cdef object bool_matmul(object a, object b, object out)
