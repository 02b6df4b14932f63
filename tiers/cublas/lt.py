"""cuBLASLt, through nvmath-python: a product and a bias in one kernel.

This has not run on a GPU, so `tier="cublas"` takes this way, and `auto` does not. Activations are
left to our own kernel: NVIDIA's GELU is NaN at minus infinity, and its ReLU may not keep NaN.
"""

import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from itertools import islice
from typing import Any

import numpy as np

from tiers.core.column_major import MAX_SIZE
from tiers.core.problem import Problem
from tiers.cublas.vendor import DATA_TYPES, Scalar, addressing, arithmetic, is_addressable
from tiers.gpu import device
from tiers.gpu.job import ALIGNMENT, Job, Stack
from tiers.gpu.kernel import Load, Queue
from tiers.gpu.plan import Command, Gpu, Workspace

#: What the cuBLAS manual recommends for Hopper. A kernel takes only what it needs of this.
MAX_WORKSPACE_BYTES = 32 << 20


def library() -> Any:
    return import_module("nvmath.bindings.cublasLt")


def is_installed() -> bool:
    return find_spec("nvmath") is not None  # Older releases of CuPy 14 do not bring it.


def fuse(job: Job, mode: str | None, gpu: Gpu, workspace: Workspace) -> Command | None:
    """Return one command for `job`, if it is one product with a bias, and needs no copy."""
    first, *others = islice(job.with_one_batch_axis(), 2)
    job = first.batch_as_rows()
    job = job.T if is_addressable(job.out.T, 1, "N") else job
    if others or not _can_fuse(job) or mode == "float16" or not is_installed():
        return None
    with device.cupy().cuda.Device(gpu.id):
        matmul = Matmul(job, mode, _handle(gpu))
        return matmul if matmul.find_kernel(workspace) else None


def _can_fuse(job: Job) -> bool:
    a, b, bias, out = job.a, job.b, job.bias, job.out
    if not (a and b and bias) or job.c or job.activation:
        return False
    multiple = ALIGNMENT // out.itemsize
    return (
        out.shape[0] == 1
        and max(out.shape) <= MAX_SIZE
        and out.dtype.name in ("float16", "bfloat16", "float32")
        and all(x.dtype == out.dtype for x in (a, b, bias))
        # Its bias is an aligned vector with a value for each row.
        and (bias.address % ALIGNMENT, *bias.strides[1:]) == (0, bias.itemsize, 0)
        and all(is_addressable(x, multiple, "NT") for x in (a, b))
        and is_addressable(out, multiple, "N")
    )


@cache
def _handle(gpu: Gpu) -> int:
    return int(library().create())


def _set(setter: Any, descriptor: int, names: Any, /, **values: np.generic) -> None:
    """Set attributes of a descriptor, which takes their values by address."""
    for name, value in values.items():
        held = Scalar(value, value.dtype)
        setter(descriptor, names[name], held.address, value.itemsize)


class Matmul:
    """A command for ``out = alpha * a @ b + bias``. It owns cuBLASLt's descriptors."""

    def __init__(self, job: Job, mode: str | None, handle: int) -> None:
        assert job.a and job.b
        lt, compute = library(), arithmetic(job.accumulator, mode)[0]
        self.job, self.handle = job, handle
        #: The workspace of cuBLASLt's kernel, if it needs any.
        self.scratch: Stack | None = None
        self.layouts = [self._layout(x) for x in (job.a, job.b, job.out)]
        self.description = self._create("matmul_desc", compute, DATA_TYPES["float32"])
        _set(
            *(lt.matmul_desc_set_attribute, self.description, lt.MatmulDescAttribute),
            TRANSA=np.int32(addressing(job.a)[0]),
            TRANSB=np.int32(addressing(job.b)[0]),
            EPILOGUE=np.uint32(lt.Epilogue.BIAS),
            # Until a call gives the real address, the search needs its alignment.
            BIAS_POINTER=np.uint64(ALIGNMENT),
        )
        self.found = lt.MatmulHeuristicResult(1)
        # The address of the bias is part of the description, so threads must take turns with it.
        self.lock = threading.Lock()

    def find_kernel(self, workspace: Workspace) -> bool:
        """Ask cuBLASLt for its best kernel, and tell whether it has any."""
        lt, (a, b, out), count = library(), self.layouts, Scalar(0, np.dtype("int32"))
        preference = self._create("matmul_preference")
        _set(
            *(lt.matmul_preference_set_attribute, preference, lt.MatmulPreferenceAttribute),
            MAX_WORKSPACE_BYTES=np.uint64(MAX_WORKSPACE_BYTES),
            # If it splits k, it must add the parts in float32.
            REDUCTION_SCHEME_MASK=np.uint32(lt.ReductionScheme.COMPUTE_TYPE),
            **{f"MIN_ALIGNMENT_{x}_BYTES": np.uint32(ALIGNMENT) for x in "ABCD"},
        )
        with suppress(lt.cuBLASLtError):  # It may say with an error that it has none.
            lt.matmul_algo_get_heuristic(
                *(self.handle, self.description, a, b, out, out),
                *(preference, 1, self.found.ptr, count.address),
            )
        if count.array and (size := int(self.found.workspace_size)):
            self.scratch = workspace.allocate((size,), np.dtype("u1"))
        return bool(count.array)

    def bind(self, load: Load) -> Queue:
        job, (a_layout, b_layout, out_layout), scratch = self.job, self.layouts, self.scratch
        a, b, bias, out = job.a, job.b, job.bias, job.out
        assert a and b and bias
        lt, get_stream = library(), device.cupy().cuda.get_current_stream
        one, zero = Scalar(1, job.accumulator), Scalar(0, job.accumulator)
        pointer, attribute = Scalar(0, np.dtype("uint64")), lt.MatmulDescAttribute.BIAS_POINTER
        scratch_bytes = scratch.nbytes if scratch else 0

        def queue(bases: Sequence[int], problem: Problem) -> None:
            alpha = Scalar(problem.alpha, job.accumulator) if job.scaled else one
            result = out.at(bases), out_layout
            with self.lock:
                pointer.array[()] = bias.at(bases)
                lt.matmul_desc_set_attribute(self.description, attribute, pointer.address, 8)
                lt.matmul(
                    *(self.handle, self.description, alpha.address),
                    *(a.at(bases), a_layout, b.at(bases), b_layout, zero.address, *result, *result),
                    self.found.ptr,  # The algorithm is the first member of that struct.
                    *(scratch.at(bases) if scratch else 0, scratch_bytes, get_stream().ptr),
                )

        return queue

    def _layout(self, x: Stack) -> int:
        """Describe `x` as it is stored."""
        transposed, leading = addressing(x)
        rows, cols = (x.T if transposed else x).shape[-2:]
        return self._create("matrix_layout", DATA_TYPES[x.dtype.name], rows, cols, leading)

    def _create(self, kind: str, *arguments: int) -> int:
        """Make a descriptor, which is destroyed when the plan leaves the cache."""
        descriptor: int = getattr(library(), f"{kind}_create")(*arguments)
        weakref.finalize(self, getattr(library(), f"{kind}_destroy"), descriptor).atexit = False
        return descriptor
