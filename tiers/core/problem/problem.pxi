# `Problem`: one validated call, with transposes, vectors and broadcasting turned into strides.

from tiers.core import hooks

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.pyport cimport PY_SSIZE_T_MAX

from tiers.core.arrays cimport empty, layout_of, strided_view
from tiers.core.product cimport (
    ACT_COUNT, INTEGER, REAL, ROLE_A, ROLE_A_SCALE, ROLE_A_ZERO, ROLE_B, ROLE_B_SCALE, ROLE_B_ZERO,
    ROLE_BIAS, ROLE_C, ROLE_OUT, Axis, Matrix, Scalar, activation_name, itemsize, kind,
)
from tiers.core.rules cimport Axes, as_tuple, code_of, dtype_of

cnp.import_array()

# By code. The first is None, for no activation.
ACTIVATIONS = tuple([activation_name(code).decode() or None for code in range(<int>ACT_COUNT)])


cdef inline Py_ssize_t stride_of(cnp.ndarray x, int axis) noexcept:
    # NumPy leaves any stride on an axis of size 1. Zero is the one that also broadcasts.
    return x.strides[axis] if 0 <= axis < x.ndim and x.shape[axis] != 1 else 0


cdef object number(Scalar scalar, int code):
    if kind(code) == INTEGER:
        return (<object>dtype_of(code)).type(scalar.integer)
    if kind(code) == REAL:
        return (<object>dtype_of(code)).type(scalar.real)
    return (<object>dtype_of(code)).type(complex(scalar.real, scalar.imag))


@cython.no_gc
@cython.freelist(4)
cdef class Problem:
    """``out = activation(alpha * a_scale * b_scale * (a @ b) + beta * c + bias)``

    Compiled tiers read `product` and `axes`. The others read the properties, where each array is
    a view of shape ``batch + (rows, cols)``, or None if absent. Transposes are already applied,
    and an axis that is broadcast or has size 1 has stride 0. `c` is absent when beta is 0.
    `out` overlaps no input, except that it is `c` itself when `in_place` is set.
    `max_threads` is the caller's bound, or 0. The result is `symmetric` or `hermitian` if b is a
    itself, transposed, and nothing is added: a tier may then compute one triangle.
    """

    def __dealloc__(self):
        PyMem_Free(self.axes)

    cdef int set_batch(self) except -1:
        self.batch_rank, self.batch_count = self.result_axes.batch, 1
        if self.batch_rank == 0:
            return 0
        self.axes = <Axis*>PyMem_Calloc(self.batch_rank, sizeof(Axis))
        if self.axes == NULL:
            raise MemoryError
        cdef double count = 1  # This one cannot wrap.
        cdef int axis
        for axis in range(self.batch_rank):
            self.axes[axis].size = self.result_shape.size[axis]
            count *= self.axes[axis].size
        if count >= PY_SSIZE_T_MAX:
            raise ValueError(f"a result of shape {self.shape} is too big for any array.")
        for axis in range(self.batch_rank):
            self.batch_count *= self.axes[axis].size
        return 0

    cdef int place(self, int role, object array, Axes axes, str name) except -1:
        """Give `array` a role."""
        if cnp.PyArray_Check(array) == self.on_device:
            raise TypeError(
                f"a is on the {'GPU' if self.on_device else 'host'} but {name} is not. "
                "Move one of them with cupy.asarray or cupy.asnumpy."
            )
        if self.on_device and role != ROLE_A and array.device != self.arrays[ROLE_A].device:
            raise ValueError(
                f"a is on {self.arrays[ROLE_A].device} but {name} is on {array.device}. "
                "Copy them to one device."
            )
        cdef cnp.ndarray x = layout_of(array)
        cdef Matrix* matrix = &self.product.matrix[role]
        cdef int axis
        self.arrays[role] = array
        matrix.data = cnp.PyArray_BYTES(x)
        matrix.row_stride, matrix.col_stride = stride_of(x, axes.row), stride_of(x, axes.col)
        matrix.dtype, matrix.swapped = code_of(x.descr, name), cnp.PyArray_ISBYTESWAPPED(x)
        for axis in range(self.batch_rank):
            self.axes[axis].stride[role] = stride_of(x, axis - self.batch_rank + axes.batch)
        return 0

    cdef void place_fresh_result(self, int dtype) noexcept:
        """Describe a C-ordered result, so that tiers can plan before it is allocated."""
        cdef Py_ssize_t m = self.product.m, n = self.product.n, step = itemsize(dtype)
        self.product.matrix[ROLE_OUT] = Matrix(
            NULL, n * step if m != 1 else 0, step if n != 1 else 0, dtype, False, False, [0, 0]
        )
        step *= m * n
        cdef int axis
        for axis in reversed(range(self.batch_rank)):
            self.axes[axis].stride[ROLE_OUT] = step if self.axes[axis].size != 1 else 0
            step *= self.axes[axis].size

    cdef object allocate_result(self):
        cdef cnp.dtype dtype = dtype_of(self.product.matrix[ROLE_OUT].dtype)
        if self.on_device:
            temporary = self.destination is not None
            result = hooks.device_arrays().empty(self.arrays[ROLE_A], self.shape, dtype, temporary)
        else:
            result = empty(self.result_shape.rank, <cnp.npy_intp*>self.result_shape.size, dtype)
        self.arrays[ROLE_OUT] = result
        self.product.matrix[ROLE_OUT].data = cnp.PyArray_BYTES(layout_of(result))
        return result

    cdef object view(self, int role, Py_ssize_t rows, Py_ssize_t cols):
        if self.arrays[role] is None:
            return None
        cdef Matrix* matrix = &self.product.matrix[role]
        strides = [self.axes[axis].stride[role] for axis in range(self.batch_rank)]
        return strided_view(
            self.arrays[role], (*self.batch, rows, cols),
            (*strides, matrix.row_stride, matrix.col_stride), role == ROLE_OUT,
        )

    @property
    def m(self):
        return self.product.m

    @property
    def n(self):
        return self.product.n

    @property
    def k(self):
        return self.product.k

    @property
    def shape(self):
        """The result's shape, as the caller sees it."""
        return as_tuple(&self.result_shape)

    @property
    def batch(self):
        return self.shape[:self.batch_rank]

    @property
    def a(self):
        return self.view(ROLE_A, self.product.m, self.product.k)

    @property
    def b(self):
        """None where b is prepacked in slivers or is `blocks`, which no strides can describe."""
        if self.product.sliver_width:
            return None
        return self.view(ROLE_B, self.product.k, self.product.n)

    @property
    def out(self):
        """None while planning, if the result is still to be allocated."""
        return self.view(ROLE_OUT, self.product.m, self.product.n)

    @property
    def c(self):
        return self.view(ROLE_C, self.product.m, self.product.n)

    @property
    def bias(self):
        return self.view(ROLE_BIAS, self.product.m, self.product.n)

    @property
    def scales(self):
        """The scales of the quantized operands, each broadcast to the result."""
        return [
            self.view(role, self.product.m, self.product.n)
            for role in (ROLE_A_SCALE, ROLE_B_SCALE) if self.arrays[role] is not None
        ]

    @property
    def a_zero(self):
        return self.view(ROLE_A_ZERO, self.product.m, self.product.k)

    @property
    def b_zero(self):
        return self.view(ROLE_B_ZERO, self.product.k, self.product.n)

    @property
    def quantized(self):
        return self.arrays[ROLE_A_ZERO] is not None or self.arrays[ROLE_B_ZERO] is not None

    @property
    def conjugate_a(self):
        return bool(self.product.matrix[ROLE_A].conjugate)

    @property
    def conjugate_b(self):
        return bool(self.product.matrix[ROLE_B].conjugate)

    @property
    def a_dtype(self):
        return dtype_of(self.product.matrix[ROLE_A].dtype)

    @property
    def b_dtype(self):
        return dtype_of(self.product.matrix[ROLE_B].dtype)

    @property
    def dtype(self):
        """The result's dtype, in native byte order like the other dtypes here."""
        return dtype_of(self.product.matrix[ROLE_OUT].dtype)

    @property
    def accumulator(self):
        """The dtype of the sums: uint32, uint64, float32, float64, complex64 or complex128."""
        return dtype_of(self.sum_type)

    @property
    def epilogue_dtype(self):
        """The accumulator's dtype, except that integer sums are dequantized in float32."""
        return dtype_of(self.epilogue_type)

    @property
    def alpha(self):
        return number(self.product.alpha, self.epilogue_type)

    @property
    def beta(self):
        return number(self.product.beta, self.epilogue_type)

    @property
    def activation(self):
        return ACTIVATIONS[self.product.activation]
