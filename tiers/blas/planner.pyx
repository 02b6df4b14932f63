"""Chooses the BLAS routine and its arguments, and finds what must be copied for it."""

from tiers.blas import pool
from tiers.core import plain, protocol
from tiers.core.column_major import MAX_SIZE

cimport cython
from libc.stdint cimport uintptr_t
from libc.string cimport strchr

from tiers.blas.vendor cimport (
    DOT, GEMM, GEMV, HERK, SYRK, Call, Routine, function_of, name_of, number,
)
from tiers.core.column_major cimport storage_of
from tiers.core.problem cimport Problem
from tiers.core.product cimport (
    COMPLEX, DT_COMPLEX64, DT_COMPLEX128, DT_FLOAT32, DT_FLOAT64, ROLE_A, ROLE_B, ROLE_BIAS, ROLE_C,
    ROLE_OUT, Matrix, Product, Scalar, dtype_name, itemsize, kind, needs_double,
)
from tiers.core.parallel.threads cimport default_threads

# Below this many multiply-adds the vendor uses no threads, and asking about them takes longer
# than the product.
cdef double SMALLEST_THREADED = 4096


@cython.final
@cython.no_gc
cdef class BlasPlan(Plan):
    """A `Plan` that holds the arguments of the call."""


def plan(Problem problem, variant):
    """Return the plan for `problem`, or say why there is none."""
    if why := refusal(problem):
        return why
    cdef BlasPlan plan = BlasPlan.__new__(BlasPlan)
    plan.tier = "blas"
    plan.call.routine, plan.call.dtype = choose_routine(problem), problem.sum_type
    place_operands(plan, problem)
    fill_arguments(plan, problem)
    cdef const Matrix* x = problem.product.matrix
    plan.loads_c = x[ROLE_C].data != NULL and (plan.c.copied or not problem.in_place)
    plan.finishes = plan.c.copied or x[ROLE_BIAS].data != NULL or problem.product.activation != 0
    count_threads(plan, problem)
    list_copies(plan, problem)
    return plan


cdef object refusal(Problem problem):
    if why := protocol.refusal(problem):
        return why
    cdef const Product* product = &problem.product
    cdef int role, dtype
    for role in (ROLE_A, ROLE_B, ROLE_OUT):
        dtype = product.matrix[role].dtype
        if dtype not in (DT_FLOAT32, DT_FLOAT64, DT_COMPLEX64, DT_COMPLEX128):
            name = dtype_name(dtype).decode()
            return f"BLAS has float32, float64, complex64 and complex128, but not {name}"
    if max(product.m, product.n, product.k) > <Py_ssize_t>MAX_SIZE:
        return f"m, n, k = {problem.m}, {problem.n}, {problem.k} do not fit BLAS's 32-bit sizes"


cdef Routine choose_routine(Problem problem) noexcept:
    """gemm can do every product. The others are faster, and syrk's result is exactly symmetric."""
    cdef const Product* product = &problem.product
    if problem.hermitian and kind(problem.sum_type) == COMPLEX:
        return HERK
    if product.m > 1 and product.n > 1:
        return SYRK if problem.symmetric or problem.hermitian else GEMM
    if product.matrix[ROLE_A].conjugate or product.matrix[ROLE_B].conjugate:
        return GEMM  # gemv cannot conjugate its vector.
    if product.alpha.real != 1 or product.alpha.imag != 0 or product.matrix[ROLE_C].data:
        return GEMV  # dot has no alpha or beta.
    return DOT if product.m == 1 and product.n == 1 else GEMV


cdef void place_operands(BlasPlan plan, Problem problem) noexcept:
    """Decide between ``out = a @ b`` and ``out.T = b.T @ a.T``, and describe the matrices."""
    cdef Routine routine = plan.call.routine
    cdef bint swap
    if routine == GEMV or routine == DOT:
        swap = problem.product.n > 1  # The vector goes on the right.
        plan.c = operand(problem, ROLE_OUT, swap, "NT")
    else:
        # BLAS writes column-major. So swap, unless the result is that and its transpose is not.
        plan.c = operand(problem, ROLE_OUT, True, "N")
        if plan.c.copied and not operand(problem, ROLE_OUT, False, "N").copied:
            plan.c = operand(problem, ROLE_OUT, False, "N")
        swap = plan.c.transposed
    cdef const char* modes = "NTC"  # the values that the routine allows for `trans`
    if routine == HERK:
        modes = "NC"
    elif routine == SYRK:
        modes = "NT"
    # dot takes two columns, so its row is transposed.
    plan.a = operand(problem, ROLE_B if swap else ROLE_A, swap or routine == DOT, modes)
    if routine == SYRK or routine == HERK:
        plan.b = plan.a  # They read only a.
        plan.b.copied = False
    else:
        plan.b = operand(problem, ROLE_A if swap else ROLE_B, swap, modes)


cdef Operand operand(Problem problem, int role, bint transposed, const char* modes) noexcept:
    """Describe one of our matrices, or its transpose, to a routine that has these `modes`."""
    cdef Matrix x = problem.product.matrix[role]
    cdef Py_ssize_t rows = problem.product.k if role == ROLE_B else problem.product.m
    cdef Py_ssize_t cols = problem.product.k if role == ROLE_A else problem.product.n
    if transposed:
        rows, cols, x.row_stride, x.col_stride = cols, rows, x.col_stride, x.row_stride

    cdef Storage found = storage_of(
        rows, cols, x.row_stride, x.col_stride, itemsize(x.dtype), x.conjugate
    )
    if found.trans and strchr(modes, found.trans) and is_native(problem, role):
        return Operand(role, transposed, False, found)
    # A copy is quickest if it keeps the order of the elements in memory.
    if abs(x.col_stride) < abs(x.row_stride) and min(rows, cols) > 1 and strchr(modes, b"T"):
        return Operand(role, transposed, True, Storage(b"T", cols))
    return Operand(role, transposed, True, Storage(b"N", max(rows, 1)))


cdef bint is_native(Problem problem, int role) noexcept:
    """Tell whether the elements are of the dtype that BLAS works in, and aligned."""
    cdef const Matrix* x = &problem.product.matrix[role]
    cdef uintptr_t starts = <uintptr_t>x.data
    cdef int axis
    for axis in range(problem.batch_rank):
        starts |= problem.axes[axis].stride[role]
    cdef uintptr_t alignment = 8 if needs_double(x.dtype) else 4
    return x.dtype == problem.sum_type and not x.swapped and starts % alignment == 0


cdef int fill_arguments(BlasPlan plan, Problem problem) except -1:
    cdef const Product* product = &problem.product
    cdef Call* call = &plan.call
    call.function = function_of(call.routine, call.dtype)
    call.m, call.n, call.k = product.m, product.n, product.k
    if plan.c.transposed:
        call.m, call.n = call.n, call.m
    call.trans_a, call.trans_b = plan.a.storage.trans, plan.b.storage.trans
    cdef bint vectors = call.routine == GEMV or call.routine == DOT
    call.lda = step(plan.a) if call.routine == DOT else plan.a.storage.leading
    call.ldb = step(plan.b) if vectors else plan.b.storage.leading
    call.ldc = step(plan.c) if vectors else plan.c.storage.leading
    call.alpha = number(product.alpha, call.dtype)
    call.beta = number(product.beta if product.matrix[ROLE_C].data else Scalar(0, 0, 0), call.dtype)
    return 0


cdef Py_ssize_t step(Operand column) noexcept:
    """Return the elements from one entry of a vector to the next."""
    return 1 if column.storage.trans == b"N" else column.storage.leading


cdef int count_threads(BlasPlan plan, Problem problem) except -1:
    plan.threads, plan.split = 1, "none"
    if <double>plan.call.m * plan.call.n * plan.call.k < SMALLEST_THREADED:
        return 0
    setting = pool.setting()
    cdef int vendor = 1 if setting is None else setting.size()
    plan.threads = min(vendor, problem.max_threads or default_threads())
    plan.lowers_threads = plan.threads < vendor
    if plan.threads > 1:
        plan.split = "vendor"
    return 0


cdef int list_copies(BlasPlan plan, Problem problem) except -1:
    """Fill in what `explain` shows."""
    if not (plan.a.copied or plan.b.copied or plan.c.copied):
        plan.path = "direct"
        plan.reason = name_of(plan.call.routine, plan.call.dtype) + " takes every matrix in place"
        return 0
    copies = {"out": problem.batch_count * problem.m * problem.n} if plan.c.copied else {}
    cdef Operand x
    for x in (plan.a, plan.b):
        if x.copied:
            name = "a" if x.role == ROLE_A else "b"
            copies[name] = plain.distinct(getattr(problem, name)).size
    plan.path, plan.reason = "copy", f"BLAS cannot address {' or '.join(sorted(copies))} in place"
    plan.workspace_bytes = sum(copies.values()) * itemsize(plan.call.dtype)
    return 0
