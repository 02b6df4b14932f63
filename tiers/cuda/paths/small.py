"""The paths for stacks of tiny matrices (`tiny.cu`), and for a few rows (`rows.cu`)."""

import numpy as np

from tiers.cuda.align import aligned_copy, has_vectors
from tiers.cuda.paths.path import Cover, PathKernel, parts_to_fill
from tiers.cuda.step import Tile
from tiers.gpu.job import ALIGNMENT, Job
from tiers.gpu.kernel import Launch, ceil_div
from tiers.gpu.plan import Gpu, Workspace


def tiny(job: Job, gpu: Gpu, workspace: Workspace) -> Cover:
    """Give each thread a tile, four elements wide if every matrix is made of such vectors."""
    assert job.a
    in_fours = job.out.shape[-1] % 4 == job.a.shape[-1] % 4 == 0 and job.a.itemsize < 8
    aligned = all(has_vectors(x, 4 * x.itemsize) for x in job.stacks.values())
    width, threads = 4 if in_fours and aligned else 1, 128
    path = PathKernel("paths/tiny", "tiny matrices", Tile(2, width, width), (threads,))
    grid, count = (ceil_div(path.tile.needed_for(job.out.shape), threads),), job.out.shape[0]
    return path.idea, [Launch(path.kernel(job), grid, path.threads, job, (np.int32(count),))]


def few_rows(job: Job, gpu: Gpu, workspace: Workspace) -> Cover:
    """Lay the threads out so that neighbours read neighbouring vectors of b, `loads` at a time."""
    assert job.a and job.b
    rows, per_vector = 1 << (job.out.shape[1] - 1).bit_length(), ALIGNMENT // job.b.itemsize
    if along_k := has_vectors(job.b.T):
        # All lanes lie along k, and each loads a vector of every column.
        warps, loads = 4, 4
        tile = Tile(rows, loads, warps * 32 * per_vector)
    else:
        # The lanes lie 8 along k by 4 along n. A thread's share of a row of a is one vector.
        warps, loads = 16, min(4, per_vector)
        tile = Tile(rows, 4 * per_vector, warps * 8 * loads)
    macros = {"B_ALONG_K": along_k, "LOADS": loads}
    path = PathKernel("paths/rows", "few rows", tile, (32 * warps,), own=macros)

    copies: list[Launch] = []
    if not has_vectors(job.a):
        a, copies = aligned_copy(job.a, job.accumulator, workspace, by_rows=True)
        job = job._replace(a=a)
    return path.in_parts(job, parts_to_fill(job, tile, gpu.multiprocessors), copies, workspace)
