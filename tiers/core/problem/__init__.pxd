from tiers.core.product cimport Axis, Product
from tiers.core.rules cimport Axes, Shape


cdef class Problem:
    cdef Product product      # the first item of the batch
    cdef Axis* axes           # how to reach the others
    cdef int batch_rank
    cdef Shape result_shape
    cdef Axes result_axes
    cdef int sum_type, epilogue_type
    cdef list arrays          # by role; they keep the addresses in `product` alive
    cdef object destination   # the caller's `out`
    cdef object result_scale  # set when the result is a Quantized

    cdef readonly Py_ssize_t batch_count
    cdef readonly str compute
    cdef readonly object blocks  # b, if it is a BlockQuantized
    cdef readonly bint reproducible, on_device, prepacked, in_place, symmetric, hermitian
    cdef readonly int max_threads

    cdef int set_batch(self) except -1
    cdef int place(self, int role, object array, Axes axes, str name) except -1
    cdef void place_fresh_result(self, int dtype) noexcept
    cdef object allocate_result(self)
    cdef object view(self, int role, Py_ssize_t rows, Py_ssize_t cols)


cdef Problem validate(
    object a, object b, object c, object alpha, object beta, object trans_a, object trans_b,
    object bias, object activation, object out, object out_dtype, object compute,
    object reproducible, object threads,
)
