# The one validator: `gemm`'s arguments in, a `Problem` or an error out.

import numpy as np

from tiers.core.arrays import to_out
from tiers.core.operands.block_layout import SLIVER
from tiers.core.operands.block_quantized import BlockQuantized
from tiers.core.operands.operators import MatmulOperators
from tiers.core.operands.prepacked import PrepackedOperand
from tiers.core.operands.quantized import Quantized

cimport cython
cimport numpy as cnp

from tiers.core.arrays cimport layout_of, may_overlap, overlaps_itself, to_array
from tiers.core.product cimport (
    COMPLEX, DT_FLOAT16, DT_FLOAT32, INTEGER, MINIMUM, ROLE_A, ROLE_A_SCALE, ROLE_A_ZERO, ROLE_B,
    ROLE_B_SCALE, ROLE_B_ZERO, ROLE_BIAS, ROLE_C, ROLE_COUNT, ROLE_OUT, ZERO_POINT, BlockFormat,
    Exponents, Matrix, Scalar, kind, takes_integers,
)
from tiers.core.rules cimport (
    CONJUGATE_TRANSPOSE, NOT_GIVEN, Axes, Shape, Sizes, accumulator_type, as_dtype, check_kind,
    code_of, dtype_of, from_tuple, match, read_scalar, read_trans, result_type,
)

cdef dict COMPUTE_OPERANDS = {"float16": DT_FLOAT16, "tf32": DT_FLOAT32}


cdef Problem validate(
    object a, object b, object c, object alpha, object beta, object trans_a, object trans_b,
    object bias, object activation, object out, object out_dtype, object compute,
    object reproducible, object threads,
):
    cdef Problem problem = Problem.__new__(Problem)
    cdef Shape a_shape, b_shape
    cdef Argument left = read_operand(a, trans_a, &a_shape, "a", "trans_a")
    cdef Argument right = read_operand(b, trans_b, &b_shape, "b", "trans_b")
    cdef Sizes sizes = match(&a_shape, &b_shape, left.trans, right.trans, &problem.result_shape)
    problem.product.m, problem.product.n, problem.product.k = sizes.m, sizes.n, sizes.k
    problem.result_axes = sizes.result
    problem.set_batch()
    problem.arrays = [None] * ROLE_COUNT
    problem.on_device = not cnp.PyArray_Check(left.array)
    place_operand(problem, ROLE_A, left, sizes.a, "a")
    place_operand(problem, ROLE_B, right, sizes.b, "b")

    if out is not None and type(out) is not cnp.ndarray:
        out = to_out(out, "out")
    cdef int result = wanted_type(out, out_dtype)
    cdef int a_type = problem.product.matrix[ROLE_A].dtype
    cdef int b_type = problem.product.matrix[ROLE_B].dtype
    if right.blocks is not None:
        result = block_product_type(a_type if left.scale is None else NOT_GIVEN, result)
        problem.sum_type = problem.epilogue_type = DT_FLOAT32
    elif left.scale is None and right.scale is None:
        result = result_type(a_type, b_type, result)
        problem.sum_type = problem.epilogue_type = accumulator_type(a_type, b_type, result)
    else:
        result = place_quantization(problem, left, right, &sizes, result)

    problem.product.alpha = read_scalar(alpha, problem.epilogue_type, result, "alpha")
    if problem.result_scale is not None and not (
        problem.product.alpha.integer == 1 and c is None and bias is None and activation is None
    ):
        raise TypeError(
            "alpha, c, bias and activation do not apply to a Quantized result. "
            "Pass out_dtype='float32' to dequantize it in the same pass."
        )
    if c is not None:
        place_c(problem, c, beta, result)
    if bias is not None:
        place_bias(problem, bias, result)
    if activation is not None:
        problem.product.activation = read_activation(activation, result)
    if compute is not None:
        problem.compute = read_compute(compute, left, right, a_type, b_type)
    if reproducible is not False:
        problem.reproducible = read_flag(reproducible, "reproducible")
    if threads is not None:
        problem.max_threads = read_threads(threads)
    if out is None or not place_out(problem, out):
        problem.place_fresh_result(result)
    if sizes.m == sizes.n:
        find_symmetry(problem)
    return problem


# Operands


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Argument:
    """`a` or `b`, out of its wrappers."""

    cdef object array
    cdef cnp.ndarray scale, zero_point  # of a Quantized
    cdef object blocks                  # a BlockQuantized, whose records are the array
    cdef bint prepacked
    cdef Exponents exponents            # of a Prepacked
    cdef int rank, trans


cdef Argument read_operand(object x, object trans, Shape* shape, str name, str trans_name):
    cdef Argument operand = Argument.__new__(Argument)
    operand.trans = read_trans(trans, trans_name)
    if type(x) is not cnp.ndarray:
        if isinstance(x, PrepackedOperand):
            if operand.trans or x._side != name:
                x._check_use(name, operand.trans)
            operand.prepacked, operand.array = True, x._values
            operand.exponents.least, operand.exponents.most = x._exponents
            if x._quantization is not None:
                operand.scale, operand.zero_point = x._quantization
            if isinstance(operand.array, BlockQuantized):
                operand.blocks, operand.array = operand.array, operand.array._records
        elif isinstance(x, BlockQuantized):
            check_blocks(x, name, operand.trans, name)
            operand.blocks, operand.array = x, x._records
        if operand.array is not None:
            from_tuple(x._shape, shape, name)
            operand.rank = shape.rank
            return operand
        if isinstance(x, Quantized):
            operand.scale, operand.zero_point, x = x._scale, x._zero_point, x._data
        x = to_array(x, name)
        code_of(x.dtype, name)  # A wrong dtype is reported before a wrong shape.
    operand.array = x
    cdef cnp.ndarray layout = layout_of(x)
    operand.rank = shape.rank = layout.ndim
    for axis in range(shape.rank):
        shape.size[axis] = layout.shape[axis]
    return operand


cdef int place_operand(Problem problem, int role, Argument x, Axes axes, str name) except -1:
    problem.prepacked |= x.prepacked
    if x.blocks is not None:
        return place_blocks(problem, x, axes)
    if x.prepacked:
        values = layout_of(x.array)
        if values.ndim > x.rank:  # (..., slivers, k, width)
            problem.product.sliver_width = values.shape[x.rank]
            problem.product.sliver_stride = values.strides[axes.batch]
            axes.row, axes.col = axes.row + 1, axes.col + 1
    problem.place(role, x.array, axes, name)
    cdef Matrix* matrix = &problem.product.matrix[role]
    matrix.exponents = x.exponents
    matrix.conjugate = x.trans == CONJUGATE_TRANSPOSE and kind(matrix.dtype) == COMPLEX
    return 0


cdef int place_blocks(Problem problem, Argument b, Axes axes) except -1:
    problem.blocks = b.blocks
    # The records have the shape (..., slivers, blocks, bytes).
    problem.place(ROLE_B, b.array, Axes(axes.batch, axes.batch + 1, -1), "b")
    problem.product.sliver_width = SLIVER
    problem.product.sliver_stride = layout_of(b.array).strides[axes.batch]

    cdef BlockFormat* format = &problem.product.block_format
    format.bits, format.size, format.factors, format.table, scale, zero_point, minimum = (
        b.blocks._format
    )
    format.scale_dtype = code_of(scale, "scale")
    if zero_point is not None:
        format.offset, format.offset_dtype = ZERO_POINT, code_of(zero_point, "zero_point")
    elif minimum is not None:
        format.offset, format.offset_dtype = MINIMUM, code_of(minimum, "minimum")
    return 0


cdef int place_quantization(
    Problem problem, Argument a, Argument b, const Sizes* sizes, int wanted
) except -1:
    """Place the zero points and scales, and return the result's type."""
    result, problem.sum_type = product_types(
        problem.product.matrix[ROLE_A].dtype if a.scale is None else NOT_GIVEN,
        problem.product.matrix[ROLE_B].dtype if b.scale is None else NOT_GIVEN,
        wanted, sizes.k,
    )
    cdef bint dequantized = result == DT_FLOAT32
    problem.epilogue_type = DT_FLOAT32 if dequantized else problem.sum_type

    if a.scale is not None:
        check_operand(layout_of(a.array).descr, a.scale, a.zero_point, sizes.a.col, "a")
        problem.place(ROLE_A_ZERO, a.zero_point, sizes.a, "a")
        if dequantized:
            problem.place(ROLE_A_SCALE, a.scale, sizes.a, "a")
    if b.scale is not None:
        check_operand(layout_of(b.array).descr, b.scale, b.zero_point, sizes.b.row, "b")
        problem.place(ROLE_B_ZERO, b.zero_point, sizes.b, "b")
        if dequantized:
            problem.place(ROLE_B_SCALE, b.scale, sizes.b, "b")
    if not dequantized:
        problem.result_scale = product_scale(a.scale, b.scale, a.rank, b.rank, a.trans, b.trans)
    return result


cdef void find_symmetry(Problem problem) noexcept:
    """Note whether this is x @ x.T, or x @ x.conj().T, with nothing added to it."""
    cdef const Matrix* x = problem.product.matrix
    cdef const Matrix* a = &x[ROLE_A]
    cdef const Matrix* b = &x[ROLE_B]
    if (
        a.data != b.data or a.dtype != b.dtype or a.swapped != b.swapped
        or a.row_stride != b.col_stride or a.col_stride != b.row_stride
        or x[ROLE_C].data or x[ROLE_BIAS].data or x[ROLE_A_ZERO].data or x[ROLE_B_ZERO].data
    ):
        return
    for axis in range(problem.batch_rank):
        if problem.axes[axis].stride[ROLE_A] != problem.axes[axis].stride[ROLE_B]:
            return
    problem.symmetric = a.conjugate == b.conjugate
    problem.hermitian = a.conjugate != b.conjugate and problem.product.alpha.imag == 0


# The epilogue


cdef object read_addend(object x, int result, str name):
    if type(x) is not cnp.ndarray:
        if isinstance(x, MatmulOperators):
            raise TypeError(f"{name} is a {type(x).__name__}, but must be a plain array.")
        if kind(result) == INTEGER and isinstance(x, (float, np.floating)) and x.is_integer():
            x = int(x)
    array = to_array(x, name)
    check_kind(code_of(array.dtype, name), result, name)
    return array


cdef int place_c(Problem problem, object c, object beta, int result) except -1:
    c = read_addend(c, result, "c")
    cdef cnp.ndarray layout = layout_of(c)
    cdef int axis, missing = problem.result_shape.rank - layout.ndim
    cdef bint fits = missing >= 0
    for axis in range(layout.ndim):
        fits = fits and layout.shape[axis] in (1, problem.result_shape.size[axis + missing])
    if not fits:
        raise ValueError(f"c {c.shape} does not broadcast to the result's shape {problem.shape}.")

    cdef Axes axes = problem.result_axes
    problem.place(
        ROLE_C, c, Axes(axes.batch - missing, axes.row - missing, axes.col - missing), "c"
    )
    cdef Scalar scalar = read_scalar(beta, problem.epilogue_type, result, "beta")
    problem.product.beta = scalar
    # No tier can read a c that it never sees.
    if scalar.real == 0 and scalar.imag == 0 and scalar.integer == 0:
        problem.arrays[ROLE_C], problem.product.matrix[ROLE_C].data = None, NULL
        for axis in range(problem.batch_rank):
            problem.axes[axis].stride[ROLE_C] = 0
    return 0


cdef int place_bias(Problem problem, object bias, int result) except -1:
    bias = read_addend(bias, result, "bias")
    cdef cnp.ndarray layout = layout_of(bias)
    cdef Py_ssize_t m = problem.product.m, n = problem.product.n
    if layout.ndim == 1 and layout.shape[0] == n:
        return problem.place(ROLE_BIAS, bias, Axes(0, -1, 0), "bias")
    if layout.ndim == 2 and layout.shape[0] == m and layout.shape[1] == 1:
        return problem.place(ROLE_BIAS, bias, Axes(0, 0, -1), "bias")
    raise ValueError(
        f"bias has shape {bias.shape}, but must be ({n},) for one value a column or ({m}, 1) "
        "for one value a row. Pass any other addend as c."
    )


cdef int read_activation(object name, int result) except -1:
    if not isinstance(name, str) or name not in ACTIVATIONS:
        raise ValueError(f"unknown activation {name!r}. Choose from {', '.join(ACTIVATIONS[1:])}.")
    cdef int code = ACTIVATIONS.index(name)
    if kind(result) == COMPLEX or (kind(result) == INTEGER and not takes_integers(code)):
        raise TypeError(
            f"activation {name!r} is not defined for a result of {dtype_of(result)}. "
            "Every activation takes real floats; relu and relu6 also take integers."
        )
    return code


# Options


cdef str read_compute(object mode, Argument left, Argument right, int a, int b):
    if not isinstance(mode, str) or mode not in ("int8", "strassen", *COMPUTE_OPERANDS):
        raise ValueError(
            f"compute must be None, 'float16', 'tf32', 'int8' or 'strassen', not {mode!r}."
        )
    if mode == "strassen":
        pass
    elif mode == "int8":
        if left.scale is not None or (right.scale is None and right.blocks is None):
            raise TypeError(
                "compute='int8' needs a float array as a, and a Quantized or BlockQuantized as b. "
                "Make b with tiers.quantize, or leave compute out."
            )
    elif right.blocks is not None:
        raise TypeError(f"compute={mode!r} does not apply to a BlockQuantized. Try 'int8'.")
    elif not a == b == COMPUTE_OPERANDS[mode]:
        raise TypeError(
            f"compute={mode!r} needs {dtype_of(COMPUTE_OPERANDS[mode])} operands, but a is "
            f"{dtype_of(a)} and b is {dtype_of(b)}. Convert them, or leave compute out."
        )
    return str(mode)


cdef bint read_flag(object flag, str name) except -1:
    if not isinstance(flag, (int, np.bool_)) or flag not in (0, 1):
        raise ValueError(f"{name} must be True or False, not {flag!r}.")
    return flag


cdef int read_threads(object threads) except -1:
    if isinstance(threads, bool) or not isinstance(threads, (int, np.integer)) or threads < 1:
        raise ValueError(f"threads must be a whole number from 1 up, or None, not {threads!r}.")
    return min(threads, 1 << 20)


# The result


cdef int wanted_type(object out, object out_dtype) except -1:
    cdef int named = NOT_GIVEN if out_dtype is None else code_of(as_dtype(out_dtype), "the result")
    if out is None:
        return named
    cdef int given = code_of(out.dtype, "out")
    if named != NOT_GIVEN and named != given:
        raise TypeError(f"out is {out.dtype} but out_dtype is {dtype_of(named)}. Drop one of them.")
    return given


cdef bint place_out(Problem problem, object out) except -1:
    """Place `out`, unless it overlaps an input: a fresh result is then copied into it."""
    cdef cnp.ndarray layout = layout_of(out)
    cdef int axis
    cdef bint fits = layout.ndim == problem.result_shape.rank
    for axis in range(layout.ndim):
        fits = fits and layout.shape[axis] == problem.result_shape.size[axis]
    if not fits:
        raise ValueError(f"out has shape {out.shape}, but the result's is {problem.shape}.")
    if not cnp.PyArray_ISWRITEABLE(layout):
        raise ValueError("out is read-only. Pass a writable array, or none.")
    if overlaps_itself(layout):
        raise ValueError(
            f"out overlaps itself (shape {out.shape}, strides {out.strides}). Pass a copy."
        )

    problem.destination = out
    problem.place(ROLE_OUT, out, problem.result_axes, "out")
    problem.in_place = problem.arrays[ROLE_C] is not None and out_is_c(problem)
    cdef int role
    for role in range(ROLE_COUNT):
        other = problem.arrays[role]
        if other is None or role == ROLE_OUT or (role == ROLE_C and problem.in_place):
            continue
        if may_overlap(layout, layout_of(other)):
            problem.arrays[ROLE_OUT], problem.in_place = None, False
            return False
    return True


cdef bint out_is_c(Problem problem) noexcept:
    cdef Matrix* out = &problem.product.matrix[ROLE_OUT]
    cdef Matrix* c = &problem.product.matrix[ROLE_C]
    for axis in range(problem.batch_rank):
        if problem.axes[axis].stride[ROLE_OUT] != problem.axes[axis].stride[ROLE_C]:
            return False
    return (
        out.data == c.data and out.dtype == c.dtype and out.swapped == c.swapped
        and out.row_stride == c.row_stride and out.col_stride == c.col_stride
    )


def problem_of(
    a, b, c=None, *, alpha=1, beta=1, trans_a=False, trans_b=False, bias=None, activation=None,
    out=None, out_dtype=None, compute=None, reproducible=False, threads=None,
):
    """Validate `gemm`'s arguments for a front end that does the work itself."""
    return validate(
        a, b, c, alpha, beta, trans_a, trans_b, bias, activation, out, out_dtype, compute,
        reproducible, threads,
    )
