"""What cuBLAS can do in the caller's own memory, and what must be copied or finished for it."""

from typing import Any, NamedTuple

import numpy as np

from tiers.core.column_major import layout
from tiers.core.problem import Problem
from tiers.gpu.job import Job, Stack
from tiers.gpu.kernel import ceil_div

INT8, INT32, FLOAT16, FLOAT32 = map(np.dtype, ("int8", "int32", "float16", "float32"))


class Route(NamedTuple):
    """How a job reaches cuBLAS, which computes the column-major ``left @ right.T``."""

    #: Whether that is the transpose of the result, so that left is b and right is a.
    swap: bool
    #: The layout of each operand's copy, if it needs one.
    left: Stack | None
    right: Stack | None
    #: The layout of a temporary for the sums, unless cuBLAS writes straight to `out`.
    sums: Stack | None
    #: Whether cuBLAS also does the whole epilogue, which is then only alpha and beta.
    fused: bool
    #: The `compute` mode, where cuBLAS has it for these types.
    mode: str | None

    @property
    def copied(self) -> list[str]:
        a, b = (self.right, self.left) if self.swap else (self.left, self.right)
        return [name for name, x in (("a", a), ("b", b), ("out", self.sums)) if x]


class Types(NamedTuple):
    """The dtypes in which cuBLAS reads the operands and keeps unrounded sums."""

    element: np.dtype[Any]
    wide: np.dtype[Any]
    #: The int8 kernels want k, every leading dimension and the result's rows in fours.
    multiple: int = 1


def route(job: Job, problem: Problem) -> Route:
    """Find the route for a job with a product."""
    types = _types(job)
    direct = _may_write_out(job, types)
    # A temporary is row-major, as most results are, so cuBLAS sees its transpose.
    swap = not direct or _is_writable(job.out.T, types)
    left, right = sides(job, swap)
    rows = ceil_div(left.shape[-2], types.multiple) * types.multiple
    # int8 reaches the tensor cores only if k runs through memory in both operands.
    left_may_be, right_may_be = ("T", "N") if types.element == INT8 else ("NTC", "NTC")
    return Route(
        swap,
        _copy_of(left, _addressable(left, types.multiple, left_may_be), rows, types),
        _copy_of(right, _addressable(right.T, types.multiple, right_may_be), None, types),
        None if direct else Stack.row_major((*job.out.shape[:-1], rows), types.wide).T,
        direct and _only_scales(job, types),
        problem.compute if _has_mode(problem, direct, types) else None,
    )


def sides(job: Job, swap: bool) -> tuple[Stack, Stack]:
    """Return the left operand and the right, each transposed so that its columns are k."""
    assert job.a and job.b
    return (job.b.T, job.a) if swap else (job.a, job.b.T)


def _types(job: Job) -> Types:
    assert job.a
    if job.a.dtype == INT8:
        return Types(INT8, INT32, multiple=4)
    return Types(job.a.dtype if job.a.itemsize == 2 else job.accumulator, job.accumulator)


def _only_scales(job: Job, types: Types) -> bool:
    """Is the epilogue no more than cuBLAS's own: alpha, and beta on the result itself?"""
    if job.bias or job.activation:
        return False
    if types.element == INT8:  # We promise to wrap, and cuBLAS does not say how it scales.
        return not (job.c or job.scaled)
    return job.c in (None, job.out)


def _may_write_out(job: Job, types: Types) -> bool:
    """May cuBLAS write straight into the result?"""
    if not (_is_writable(job.out, types) or _is_writable(job.out.T, types)):
        return False
    if _only_scales(job, types):
        return job.out.dtype in (types.wide, types.element)
    # A kernel will finish the sums, so they may neither be rounded to 16 bits nor replace c.
    return job.out.dtype == types.wide and job.c != job.out


def _is_writable(x: Stack, types: Types) -> bool:
    """Is `x` column-major, as cuBLAS's result must be?"""
    return _addressable(x, types.multiple, "N") and x.shape[-2] % types.multiple == 0


def _copy_of(x: Stack, addressable: bool, rows: int | None, types: Types) -> Stack | None:
    """Lay out a copy of the operand `x` with `rows` rows, unless it will do as it is."""
    shape = (rows or x.shape[-2], ceil_div(x.shape[-1], types.multiple) * types.multiple)
    if addressable and x.dtype == types.element and x.shape[-2:] == shape:
        return None
    tight = Stack.row_major((*x.distinct_shape[:-2], *shape), types.element)
    return tight._replace(shape=(*x.shape[:-2], *shape))


def _has_mode(problem: Problem, direct: bool, types: Types) -> bool:
    """Can cuBLAS use the caller's permission to sum in lower precision?"""
    if problem.compute != "float16":
        return types.element == FLOAT32  # TF32 is not for wider sums.
    # Its alpha and beta are then float16 too, which must not turn them into 0 or infinity.
    limits: Any = np.finfo(FLOAT16)
    in_range = all(limits.tiny <= abs(x) <= limits.max for x in (problem.alpha, problem.beta) if x)
    return direct and problem.dtype == FLOAT16 and in_range


def _addressable(x: Stack, multiple: int, operations: str) -> bool:
    """Can cuBLAS read `x` as one of `operations`, with every column at a multiple of elements?"""
    found = layout(x, x.conjugate)
    if found is None or found.trans not in operations or min(x.strides) < 0:
        return False
    starts = (x.address, found.leading * x.itemsize, *x.strides[:-2])
    return all(start % (multiple * x.itemsize) == 0 for start in starts)
