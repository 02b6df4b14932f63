"""Follows a plan: makes its copies, calls BLAS on each item of the batch, and finishes."""

import numpy as np

from tiers.blas import pool
from tiers.core import plain

cimport numpy as cnp

from tiers.blas.planner cimport BlasPlan, Operand
from tiers.blas.vendor cimport HERK, SYRK, Call, invoke
from tiers.core.problem cimport Problem
from tiers.core.product cimport DT_COMPLEX64, DT_FLOAT32, DT_FLOAT64, ROLE_A, ROLE_OUT
from tiers.core.parallel.watch cimport Watch, interrupted, raise_if_interrupted, start_watch

cnp.import_array()


# Where the matrices of a batch lie. An array has at most 64 axes.
cdef struct Stack:
    char* first
    Py_ssize_t[64] strides


def run(Problem problem, BlasPlan plan):
    """Write the result of `problem`, as `plan` says."""
    a_copy = copy_of(problem, plan.a) if plan.a.copied else None
    b_copy = copy_of(problem, plan.b) if plan.b.copied else None
    sums = np.empty(problem.out.shape, problem.accumulator) if plan.c.copied else None
    if plan.loads_c:
        with np.errstate(all="ignore"):
            (problem.out if sums is None else sums)[...] = problem.c

    cdef Stack a, b, c
    locate(&a, problem, plan.a.role, a_copy)
    locate(&b, problem, plan.b.role, b_copy)
    locate(&c, problem, ROLE_OUT, sums)
    if plan.threads == 1 and not plan.lowers_threads:
        multiply(problem, &plan.call, &a, &b, &c)
    else:
        with pool.in_use():
            bound = pool.setting().lower(plan.threads) if plan.lowers_threads else None
            try:
                multiply(problem, &plan.call, &a, &b, &c)
            finally:
                if plan.lowers_threads:
                    pool.setting().restore(bound)

    if plan.finishes:
        plain.finish(problem, problem.out if sums is None else sums, scaled=True)


cdef object copy_of(Problem problem, Operand operand):
    """Copy a or b into the storage that the plan has told BLAS of."""
    x = problem.a if operand.role == ROLE_A else problem.b
    # `widen` makes row-major matrices, and BLAS's "N" is column-major.
    if operand.transposed != (operand.storage.trans == b"N"):
        x = x.mT
    return plain.widen(x, problem.accumulator, problem.product.matrix[operand.role].conjugate)


cdef void locate(Stack* stack, Problem problem, int role, cnp.ndarray copy) noexcept:
    cdef int axis
    stack.first = problem.product.matrix[role].data if copy is None else copy.data
    for axis in range(problem.batch_rank):
        stack.strides[axis] = (
            problem.axes[axis].stride[role] if copy is None else copy.strides[axis]
        )


cdef int multiply(Problem problem, Call* call, Stack* a, Stack* b, Stack* c) except -1:
    cdef Watch watch = start_watch()
    cdef Py_ssize_t index
    with nogil:
        for index in range(problem.batch_count):
            if interrupted(&watch):
                break
            invoke(call, item(problem, a, index), item(problem, b, index), item(problem, c, index))
            if call.routine == SYRK or call.routine == HERK:
                complete(call, item(problem, c, index))
    return raise_if_interrupted(&watch)


cdef char* item(Problem problem, const Stack* stack, Py_ssize_t index) noexcept nogil:
    """Return the address of a matrix, counting through the batch in C order."""
    cdef char* matrix = stack.first
    cdef int axis
    for axis in reversed(range(1, problem.batch_rank)):
        matrix += index % problem.axes[axis].size * stack.strides[axis]
        index //= problem.axes[axis].size
    return matrix + index * stack.strides[0] if problem.batch_rank else matrix


# The other triangle of a symmetric result

ctypedef fused Element:
    float
    double
    float complex
    double complex


cdef void complete(const Call* call, char* c) noexcept nogil:
    if call.dtype == DT_FLOAT32:
        mirror(<float*>c, call.n, call.ldc, False)
    elif call.dtype == DT_FLOAT64:
        mirror(<double*>c, call.n, call.ldc, False)
    elif call.dtype == DT_COMPLEX64:
        mirror(<float complex*>c, call.n, call.ldc, call.routine == HERK)
    else:
        mirror(<double complex*>c, call.n, call.ldc, call.routine == HERK)


cdef void mirror(Element* c, Py_ssize_t n, Py_ssize_t ldc, bint conjugate) noexcept nogil:
    """Copy the lower triangle to the upper, in bands of rows whose sources stay in the cache."""
    cdef Py_ssize_t top, i, j
    cdef Element x
    for top in range(0, n, 64):
        for j in range(top + 1, n):
            for i in range(top, min(top + 64, j)):
                x = c[j + i * ldc]
                if Element is not float and Element is not double:
                    x = x.conjugate() if conjugate else x
                c[i + j * ldc] = x
