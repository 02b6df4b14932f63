"""NVIDIA's cuBLAS, called on the caller's own memory wherever it can address it.

It is column-major like any BLAS, so read `tiers.core.column_major` first. Then `_commands` below,
`route.py` for what is copied, and `vendor.py`, the call itself. `lt.py` is the call to cuBLASLt.
"""

from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path

from tiers.core import protocol
from tiers.core.column_major import MAX_SIZE
from tiers.core.plan import Plan
from tiers.core.problem import Problem
from tiers.cublas import lt, vendor
from tiers.cublas.route import Route, route, sides
from tiers.gpu import device, runner, staging
from tiers.gpu.cache import planned
from tiers.gpu.job import Job, Stack
from tiers.gpu.kernel import Kernel, Launch, tile_grids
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
        commands, path, notes = list(_finish(job)), "epilogue", ["there is no product"]
    elif with_lt and (fused := _through_lt(job, problem, gpu, workspace)):
        commands, path = [fused], "direct"
        notes = ["cuBLASLt adds the bias in the same kernel, which has not run on a GPU yet"]
    else:
        way = route(job, problem)
        commands, path = list(_commands(job, way, workspace)), "copy" if way.copied else "direct"
        notes = _notes(way, problem)
    if not problem.on_device:
        notes.append("host arrays are copied to the GPU and back")
    if any(isinstance(x, Launch) for x in commands) and (why := device.cannot_compile(gpu)):
        return f"it needs a kernel of ours for a copy or the epilogue, but {why}"
    made = GpuPlan(("cublas", path, "; ".join(notes)), gpu, commands, staged, workspace)
    made.capturable = not any(isinstance(x, vendor.Gemm) for x in commands)
    return made


def _through_lt(job: Job, problem: Problem, gpu: Gpu, workspace: Workspace) -> Command | None:
    """Fuse a bias that is the whole epilogue, if there is one product and it needs no copy."""
    first, *others = islice(job.with_one_batch_axis(), 2)
    job = first.batch_as_rows()
    if others or not job.bias or job.c or job.activation or job.out.shape[1] > MAX_SIZE:
        return None
    way = route(job._replace(bias=None), problem)
    return None if way.copied else lt.fuse(job.T if way.swap else job, way.mode, gpu, workspace)


def _notes(way: Route, problem: Problem) -> list[str]:
    notes = [
        f"cuBLAS cannot use {' or '.join(way.copied)} in place"
        if way.copied
        else "cuBLAS addresses every matrix in place"
    ]
    if not way.fused:
        notes.append("a second kernel does the epilogue")
    if problem.compute:
        notes.append(f"it sums in {way.mode or problem.accumulator}")
    return notes


def _commands(job: Job, way: Route, workspace: Workspace) -> Iterator[Command]:
    """Copy what cuBLAS cannot read, call it, and do in a kernel what it has left undone."""
    operands = []
    for x, layout in zip(sides(job, way.swap), (way.left, way.right), strict=True):
        operands.append(workspace.allocate(layout) if layout else x)
        if layout:
            yield from _copy(job, x, operands[-1])
    sums = workspace.allocate(way.sums) if way.sums else job.out.T if way.swap else job.out
    product = Job(sums, job.accumulator, operands[0], operands[1].T)
    if way.fused:
        yield from vendor.commands(product._replace(c=job.c and sums, scaled=job.scaled), way.mode)
    else:
        yield from vendor.commands(product, way.mode)
        sums = (sums.T if way.swap else sums)._replace(shape=job.out.shape)
        yield from _finish(job._replace(a=sums, b=None))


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


def _copy(job: Job, x: Stack, copy: Stack) -> Iterator[Launch]:
    """Copy `x` into `copy`. Any padding becomes zero, and so adds nothing to the sums."""
    batch = copy.distinct_shape[:-2]  # A broadcast matrix is copied once.
    if copy.shape != x.shape:
        yield from _finish(Job(copy._replace(shape=(*batch, *copy.shape[-2:])), job.accumulator))
    shape = (*batch, *x.shape[-2:])
    yield from _finish(Job(copy._replace(shape=shape), job.accumulator, x._replace(shape=shape)))


def _finish(job: Job) -> Iterator[Launch]:
    tile, rows_at_once = 32, 8
    macros = {"SUM": job.accumulator, "TILE": tile, "ROWS_AT_ONCE": rows_at_once}
    kernel = Kernel.of(Path(__file__).with_name("finish.cu"), macros)
    for grid, piece in tile_grids(job, tile, tile):
        yield Launch(kernel, grid, (tile, rows_at_once), piece)


run = runner.run
gemm = protocol.own_gemm(__name__)
