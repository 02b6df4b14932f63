"""The `cuda` tier without a GPU: the same `.cu` files and the same launches, run on the CPU.

It is for learning and testing, not for speed. `compiler.py` builds a kernel as C++, with `cuda.h`
in front of it. `runtime/` runs its threads, and checks and counts every access to memory. Read its
parts in the order in which `runtime/runtime.cpp` includes them.
"""

from functools import partial
from typing import Any

import numpy as np

from tiers.core import protocol
from tiers.core.plan import Plan
from tiers.core.problem import Problem
from tiers.cuda import ladder
from tiers.cudasim import compiler
from tiers.cudasim.compiler import KernelError
from tiers.cudasim.launch import MAX_SHARED_BYTES, Buffer, launch
from tiers.cudasim.raw_kernel import RawKernel
from tiers.cudasim.tensor_map import TensorMap
from tiers.cudasim.traffic import Traffic, count_traffic
from tiers.gpu import staging
from tiers.gpu.job import ROLES, base
from tiers.gpu.kernel import Kernel, source
from tiers.gpu.plan import Gpu, GpuPlan

__all__ = ["KernelError", "RawKernel", "TensorMap", "Traffic", "count_traffic", "gemm"]

VARIANTS = tuple(ladder.STEPS)
# It stands for an H100, which can run every step.
GPU = Gpu(capability=90, multiprocessors=132, shared_bytes=MAX_SHARED_BYTES)


def missing(variant: str | None) -> str | None:
    """It needs a C++ compiler."""
    return compiler.missing()


def plan(problem: Problem, variant: str | None) -> Plan | str:
    """Choose as `cuda` does."""
    return protocol.refusal(problem) or ladder.plan(problem, GPU, variant)


def run(problem: Problem, plan: GpuPlan) -> None:
    """Run the launches on the caller's own arrays, so that they meet their strides."""
    arrays = {role: getattr(problem, role) for role in ROLES}
    for role, layout in plan.staged.items():
        arrays[role] = staging.elements(arrays[role]).astype(layout.dtype, order="C")
    # Bytes of all ones are NaN, so a kernel that reads what nobody wrote gives a wrong result.
    arrays |= {f"workspace {i}": np.full(n, 0xFF, np.uint8) for i, n in enumerate(plan.workspace)}
    memory = [Buffer.of(name, x) for name, x in arrays.items() if x is not None]

    def load(kernel: Kernel) -> Any:
        return partial(launch, compiler.compile_kernel(source(kernel), "gemm"), memory=memory)

    for command in plan.commands:
        command.bind(load)(list(map(base, arrays.values())), problem)
    if "out" in plan.staged:
        staging.elements(problem.out)[...] = arrays["out"]


gemm = protocol.own_gemm(__name__)
