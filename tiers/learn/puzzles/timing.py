"""A puzzle's kernel on a real GPU, if there is one."""

from functools import partial

import numpy as np

from tiers.bench.device import QueuedCall
from tiers.bench.timing import Effort, Entrant, take_turns
from tiers.gpu import device
from tiers.learn.gpu import gpu_kernel, has_gpu_for
from tiers.learn.puzzles.puzzle import Puzzle


def speed_on_gpu(puzzle: Puzzle, code: str) -> str | None:
    """Time a kernel that is right on the simulator, on a case large enough to fill a GPU."""
    if not has_gpu_for(code):
        return None
    cupy, case = device.cupy(), puzzle.timed
    arrays = puzzle.arrays(case)
    there = [cupy.asarray(x) for x in arrays.values()]
    args = (*there, *map(np.int32, case.sizes.values()))
    run = partial(gpu_kernel(code), puzzle.grid(case), puzzle.block, args)

    run()  # The first launch compiles.
    if puzzle.wrong(cupy.asnumpy(there[-1]), puzzle.expected(arrays)).any():
        raise AssertionError(f"On the GPU the result is wrong for {case}. Is a size hard-coded?")
    take_turns([entrant := Entrant(QueuedCall(run))], Effort())
    text = f"On the {device.name()}, {case}: {1e3 * entrant.seconds:.3g} ms"
    gflops = 2 * case.m * case.n * case.k / entrant.seconds / 1e9
    return text + f", {gflops:,.0f} GFLOP/s" * puzzle.is_product + "."
