"""Running a plan on a GPU: find the base of each buffer, and queue the commands."""

from functools import cache, partial
from typing import Any

import numpy as np

from tiers.core.problem import Problem
from tiers.gpu import arrays, calls, nvrtc, staging
from tiers.gpu.device import cupy
from tiers.gpu.job import ROLES
from tiers.gpu.kernel import Kernel
from tiers.gpu.plan import Gpu, GpuPlan


def run(problem: Problem, plan: GpuPlan) -> None:
    """Queue the commands of `plan` on the current stream of its GPU."""
    cuda = cupy().cuda
    if cuda.get_device_id() != plan.gpu.id:
        with cuda.Device(plan.gpu.id):
            return run(problem, plan)
    if plan.queues is None:  # Not while planning, since `explain` should compile nothing.
        plan.queues = [command.bind(partial(_load, plan.gpu)) for command in plan.commands]

    bases, copies, temporaries = calls.bases(problem), {}, []
    if plan.workspace_bytes:
        with arrays.temporaries():
            for role, layout in plan.staged.items():
                x = getattr(problem, role)
                copies[role] = cupy().empty(layout.nbytes, "u1") if role == "out" else _copy_in(x)
                bases[ROLES.index(role)] = copies[role].data.ptr
            for size in plan.workspace:
                temporaries.append(cuda.alloc(size))
                bases.append(temporaries[-1].ptr)

    for queue in plan.queues:
        queue(bases, problem)
    if "out" in copies:
        _copy_out(copies["out"], problem.out)


@cache
def _load(gpu: Gpu, kernel: Kernel) -> Any:
    return nvrtc.load(cupy().cuda, kernel, gpu.capability)


def _copy_in(x: Any) -> Any:
    if not isinstance(x, np.ndarray):
        return staging.elements(x).copy()
    tight = np.ascontiguousarray(staging.elements(x), x.dtype.newbyteorder("="))
    return cupy().asarray(tight.reshape(-1).view(np.uint8))


def _copy_out(copy: Any, out: Any) -> None:
    target = staging.elements(out)
    if isinstance(out, np.ndarray):
        copy = cupy().asnumpy(copy).view(out.dtype.newbyteorder("="))
    target[...] = copy.reshape(target.shape)
