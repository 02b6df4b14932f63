"""The table of steps, and the choice among them."""

from tiers.core.problem import Problem
from tiers.cuda import hopper, paths
from tiers.cuda.step import Step, Tile
from tiers.gpu import staging
from tiers.gpu.plan import Gpu, GpuPlan, Workspace

LADDER = (
    Step("naive", "a thread for each element", Tile(32, 32, 1), (32, 32)),
    Step("coalesced", "neighbouring threads load neighbouring elements", Tile(32, 32, 1), (32, 32)),
    Step("shared", "tiles in shared memory", Tile(32, 32, 32), (32, 32)),
    Step("registers", "8 x 8 sums a thread, and vector loads", Tile(128, 128, 8), (256,), True),
    Step("warps", "warp tiles and double buffering", Tile(128, 128, 8), (128,), True, ("float32",)),
    Step("tensor", "tensor cores", Tile(128, 128, 32), (128,), True, ("float16", "bfloat16"), 80),
    hopper.WGMMA,
    hopper.PIPELINE,
)
STEPS = {step.name: step for step in LADDER}


def plan(problem: Problem, gpu: Gpu, variant: str | None) -> GpuPlan | str:
    """Plan it on the step called `variant`. For None take the highest step, or a path."""
    tier = "cudasim" if gpu.id is None else "cuda"
    job, staged = staging.describe(problem, reachable=problem.on_device or tier == "cudasim")
    if variant is None:
        able = (step for step in reversed(LADDER) if not step.refusal(problem, gpu))
        step = next(step for step in able if step.suits(job, gpu))
    elif why := (step := STEPS[variant]).refusal(problem, gpu):
        return why

    workspace = Workspace()
    if variant is None and (pieces := paths.choose(job, gpu, step.fastest)):
        covers = [path(piece, gpu, workspace) for path, piece in pieces]
        idea, launches = covers[0][0], [x for _, launches in covers for x in launches]
        reason = "the bare name takes this path in place of the step; it has not run on a GPU yet"
    else:
        # With no product only the epilogue is left, for which a thread for each element is enough.
        fitted = step.fit(job, gpu) if job.a and 0 not in job.out.shape else STEPS["coalesced"]
        launches = list(fitted.cover(job, gpu, workspace))
        idea, reason = f"{fitted.tile.m} x {fitted.tile.n} tiles", fitted.idea
    return GpuPlan((f"{tier}:{step.name}", idea, reason), problem, gpu, launches, staged, workspace)
