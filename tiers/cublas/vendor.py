"""The call to cuBLAS itself, through CuPy's bindings."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tiers.core.column_major import layout
from tiers.core.problem import Problem
from tiers.gpu import device
from tiers.gpu.job import ROLES, Job, Stack, base
from tiers.gpu.kernel import Load, Queue

# cudaDataType, cublasComputeType_t and cublasOperation_t.
DATA_TYPES = {
    "float32": 0,
    "float64": 1,
    "float16": 2,
    "int8": 3,
    "complex64": 4,
    "complex128": 5,
    "int32": 10,
    "bfloat16": 14,
}
COMPUTE_TYPES = {"float16": 64, "float32": 68, "float64": 70, "int32": 72, "tf32": 77}
OPERATIONS = {"N": 0, "T": 1, "C": 2}

DEFAULT_ALGORITHM = -1
POINTER_MODE_HOST = 0
# Without this math mode, cuBLAS may split k and add the parts in the result's 16 bits.
DISALLOW_REDUCED_PRECISION_REDUCTION = 16
# cuBLAS documents no limit on a batch, so we keep to that of a grid's axis.
MAX_BATCH = 65_535


def library() -> Any:
    """Return CuPy's bindings, or raise ImportError if the cuBLAS library is not installed."""
    return device.cupy().cuda.cublas


class Gemm(NamedTuple):
    """A command for ``out = alpha * a @ b + beta * out``, on matrices that cuBLAS can address."""

    #: It has one batch axis.
    job: Job
    #: The caller's permission to sum in "float16" or "tf32".
    mode: str | None = None

    def bind(self, load: Load) -> Queue:
        job, mode = self
        cublas, get_handle = library(), device.cupy().cuda.get_cublas_handle
        compute, dtype = arithmetic(job.accumulator, mode)
        math_mode = 0 if mode else DISALLOW_REDUCED_PRECISION_REDUCTION
        function, arguments = _call(job, compute)
        one, zero = Scalar(1, dtype), Scalar(0, dtype)

        def queue(bases: Sequence[int], problem: Problem) -> None:
            alpha = Scalar(problem.alpha, dtype) if job.scaled else one
            beta = Scalar(problem.beta, dtype) if job.c else zero
            # The handle is CuPy's, so we restore its settings. CuPy gives it the current stream.
            handle = get_handle()
            usual = cublas.getMathMode(handle), cublas.getPointerMode(handle)
            cublas.setMathMode(handle, math_mode)
            cublas.setPointerMode(handle, POINTER_MODE_HOST)
            try:
                function(handle, *arguments(bases, alpha, beta))
            finally:
                cublas.setMathMode(handle, usual[0])
                cublas.setPointerMode(handle, usual[1])

        return queue


class Scalar:
    """alpha or beta in host memory, since cuBLAS takes them by address."""

    def __init__(self, value: Any, dtype: np.dtype[Any]) -> None:
        self.array = np.array(value, dtype)
        self.address: int = self.array.__array_interface__["data"][0]


def bare(a: Any, b: Any, out: Any) -> Callable[[], None]:
    """Return a function that is one call to cuBLAS and nothing else, as a baseline to time.

    It does ``out = a @ b`` on C-ordered CuPy matrices of one float or complex dtype, with TF32 off.
    """
    accumulator = np.dtype("float32") if out.dtype.itemsize == 2 else out.dtype
    job = Job(Stack.of(out, "out").T, accumulator, Stack.of(b, "b").T, Stack.of(a, "a").T)
    compute, dtype = arithmetic(accumulator, None)
    function, arguments = _call(next(job.with_one_batch_axis()), compute)
    bases = [base({"a": a, "b": b, "out": out}.get(role)) for role in ROLES]
    scalars = Scalar(1, dtype), Scalar(0, dtype)
    call = partial(function, device.cupy().cuda.get_cublas_handle(), *arguments(bases, *scalars))
    call.__dict__["owners"] = (a, b, out, scalars)  # The arguments are only their addresses.
    return call


def _call(job: Job, compute: int) -> tuple[Any, Callable[..., tuple[int, ...]]]:
    """Return cuBLAS's function for a job with one batch axis, and one that gives its arguments."""
    a, b, out = job.a, job.b, job.out
    assert a and b
    count, m, n = out.shape

    facts = []
    for x in (a, b, out):
        stride = [x.strides[0] // x.itemsize] if count > 1 else []
        facts.append([DATA_TYPES[x.dtype.name], addressing(x)[1], *stride])
    first = [addressing(a)[0], addressing(b)[0], m, n, a.shape[2]]
    last = [*([count] if count > 1 else []), compute, DEFAULT_ALGORITHM]

    def arguments(bases: Sequence[int], alpha: Scalar, beta: Scalar) -> tuple[int, ...]:
        operands = (a.at(bases), *facts[0], b.at(bases), *facts[1])
        return (*first, alpha.address, *operands, beta.address, out.at(bases), *facts[2], *last)

    return library().gemmStridedBatchedEx if count > 1 else library().gemmEx, arguments


def is_addressable(x: Stack, multiple: int, operations: str) -> bool:
    """Can cuBLAS read `x` as one of `operations`, with every column at a multiple of elements?"""
    found = layout(x, x.conjugate)
    if found is None or found.trans not in operations or min(x.strides) < 0:
        return False
    starts = (x.address, found.leading * x.itemsize, *x.strides[:-2])
    return all(start % (multiple * x.itemsize) == 0 for start in starts)


def addressing(x: Stack) -> tuple[int, int]:
    """Return cuBLAS's operation for `x`, and its leading dimension."""
    found = layout(x, x.conjugate)
    assert found, "the route copies what cuBLAS cannot address"
    return OPERATIONS[found.trans], found.leading


def arithmetic(accumulator: np.dtype[Any], mode: str | None) -> tuple[int, np.dtype[Any]]:
    """Return the compute type, and the dtype that it wants for alpha and beta."""
    if accumulator.kind == "u":
        return COMPUTE_TYPES["int32"], np.dtype("int32")
    scalar = np.dtype("float16") if mode == "float16" else accumulator
    return COMPUTE_TYPES[mode or np.finfo(accumulator).dtype.name], scalar
