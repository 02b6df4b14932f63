"""Our own GPU kernels: a ladder of steps, each of which changes one thing.

A step is a file in `kernels/` and a row of the table in `ladder.py`. Read `naive.cu`,
`coalesced.cu` and `shared.cu` first, then `tiles.cuh`, which serves `registers.cu`, `warps.cu` and
`tensor.cu`, and last `boxes.cuh`, which serves `wgmma.cu` and `pipeline.cu`. Each kernel receives a
`Job` (`tiers/gpu/job.cuh`), and hands its sums to `finish` (`tiers/gpu/epilogue.cuh`). `step.py`
turns a row of the table into macros and launches, and `hopper.py` does so for the last two.

The bare name, `cuda` with no step after it, takes the highest step that suits a call. It also has
kernels for thin, long and tiny products, which are in `paths/`.
"""

from collections.abc import Collection

from tiers.core import protocol
from tiers.core.plan import Plan
from tiers.core.problem import Problem
from tiers.cuda import ladder
from tiers.gpu import device, runner
from tiers.gpu.cache import planned
from tiers.gpu.plan import Gpu, GpuPlan

__all__ = ["gemm"]

VARIANTS = tuple(ladder.STEPS)


def missing(variant: str | None) -> str | None:
    """It needs CuPy, NVRTC and a GPU."""
    step = ladder.STEPS[variant or "naive"]
    return device.missing() or step.lacks(device.describe(device.current()))


def plan(problem: Problem, variant: str | None, ignores: Collection[str] = ()) -> Plan | str:
    """Plan it for the operands' GPU. `auto` names `compute` modes that the tier may ignore."""
    why = protocol.refusal(problem, compute=ignores, device=True)
    return why or planned(_plan, problem, variant)


def _plan(problem: Problem, gpu: Gpu, variant: str | None) -> GpuPlan | str:
    why = device.cannot_hold(problem) or device.cannot_compile(gpu)
    return why or ladder.plan(problem, gpu, variant)


run = runner.run
gemm = protocol.own_gemm(__name__)
