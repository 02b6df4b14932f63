"""NVIDIA's cuBLAS, called on the caller's own memory wherever it can address it.

It is column-major like any BLAS, so read `tiers.core.column_major` first. Then `route.py` for what
is copied, and `vendor.py`, the call itself. `lt.py` is the call to cuBLASLt.
"""

from functools import cache

from tiers.core import protocol
from tiers.core.column_major import MAX_SIZE
from tiers.core.plan import Plan
from tiers.core.problem import Problem
from tiers.cublas import lt, vendor
from tiers.cublas.route import Route, finish
from tiers.gpu import device, runner, staging
from tiers.gpu.cache import planned
from tiers.gpu.kernel import Launch
from tiers.gpu.plan import Command, Gpu, GpuPlan, Workspace

__all__ = ["gemm"]

VARIANTS: tuple[str, ...] = ()
BLAS_DTYPES = {"float32", "float64", "complex64", "complex128"}
# The other operands, which must both have one dtype, and the results that they can give.
NARROW_DTYPES = {
    "float16": ("float16", "float32"),
    "bfloat16": ("bfloat16", "float32"),
    "int8": ("int32",),
}
# Up to here no sum of int8 products overflows. Beyond it tensor cores may saturate, not wrap.
MAX_INT8_DEPTH = 2**17 - 1


def missing(variant: str | None) -> str | None:
    """It needs CuPy, a GPU and the cuBLAS library. Only copies and epilogues need NVRTC."""
    return device.missing(compiles=False) or _no_library()


@cache  # A search that fails takes milliseconds, and `auto` would repeat it in every call.
def _no_library() -> str | None:
    try:
        vendor.library()
    except ImportError:
        return f"CuPy finds no cuBLAS library: {device.INSTALL}"
    return None


def plan(problem: Problem, variant: str | None, with_lt: bool = True) -> Plan | str:
    """Decide what must be copied before cuBLAS can address it, and what must follow it."""
    why = protocol.refusal(problem, compute=("float16", "tf32"), device=True)
    found = why or planned(_plan, problem, with_lt)
    if isinstance(found, str) or found.capturable:
        return found
    if device.cupy().cuda.get_current_stream(found.gpu.id).is_capturing():
        return "CuPy does not call cuBLAS while the stream is being captured into a graph"
    return found


def _plan(problem: Problem, gpu: Gpu, with_lt: bool) -> GpuPlan | str:
    if why := _refusal(problem, gpu):
        return why
    job, staged = staging.describe(problem, reachable=problem.on_device)
    workspace = Workspace()
    commands: list[Command]
    if job.a is None or 0 in job.out.shape:
        commands, path, reason = list(finish(job)), "epilogue", "there is no product"
    elif with_lt and (fused := lt.fuse(job, problem.compute, gpu, workspace)):
        commands, path = [fused], "direct"
        reason = "cuBLASLt adds the bias in the same kernel, which has not run on a GPU yet"
    else:
        route = Route(job, problem, workspace)
        commands, path = route.commands, "copy" if route.copied else "direct"
        reason = _reason(route, problem)
    if any(isinstance(x, Launch) for x in commands) and (why := device.cannot_compile(gpu)):
        return f"it needs a kernel of ours for a copy or the epilogue, but {why}"
    made = GpuPlan(("cublas", path, reason), problem, gpu, commands, staged, workspace)
    made.capturable = not any(isinstance(x, vendor.Gemm) for x in commands)
    return made


def _reason(route: Route, problem: Problem) -> str:
    reason = "cuBLAS addresses every matrix in place"
    if route.copied:
        reason = f"cuBLAS cannot use {' or '.join(sorted(route.copied))} in place"
    if not route.fused:
        reason += "; a second kernel does the epilogue"
    if problem.compute:
        reason += f"; it sums in {route.mode or problem.accumulator}"
    return reason


def _refusal(problem: Problem, gpu: Gpu) -> str | None:
    a, b, result = (x.type.__name__ for x in (problem.a_dtype, problem.b_dtype, problem.dtype))
    if not BLAS_DTYPES.issuperset((a, b, result)) and (
        a != b or result not in NARROW_DTYPES.get(a, ())
    ):
        return (
            f"cuBLAS has no {a} x {b} -> {result}, only the four BLAS types, float16 and bfloat16 "
            "(also to float32), and int8 to int32"
        )
    if max(problem.m, problem.n, problem.k) > MAX_SIZE - 3 * (a == "int8"):
        return f"m, n, k = {problem.m}, {problem.n}, {problem.k} do not fit cuBLAS's 32-bit sizes"
    if a == "int8" and problem.k > MAX_INT8_DEPTH:
        return f"at k = {problem.k} an int32 sum can overflow, and cuBLAS does not promise to wrap"
    too_old = device.too_old(gpu, 80) if a == "bfloat16" else None
    return too_old or device.cannot_hold(problem)


run = runner.run
gemm = protocol.own_gemm(__name__)
