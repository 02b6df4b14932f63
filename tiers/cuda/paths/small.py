"""The paths for stacks of tiny matrices (`tiny.cu`), and for a few rows (`rows.cu`)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiers.cuda.align import aligned_copy, has_vectors
from tiers.cuda.paths.fused import FusedStep
from tiers.cuda.paths.split import SplitStep
from tiers.cuda.step import Tile
from tiers.gpu.job import ALIGNMENT, Job
from tiers.gpu.kernel import Launch, ceil_div
from tiers.gpu.plan import Gpu, Workspace


class Tiny(FusedStep):
    """Its tile is one thread's."""

    def extras(self, job: Job, gpu: Gpu) -> tuple[Any, ...]:
        return (np.int32(job.out.shape[0]),)

    def cover(self, job: Job, gpu: Gpu, workspace: Workspace) -> Iterator[Launch]:
        count, m, n = job.out.shape
        tiles = count * ceil_div(m, self.tile.m) * (n // self.tile.n)
        grid = (ceil_div(tiles, self.threads[0]),)
        yield Launch(self.kernel(job), grid, self.threads, job, self.extras(job, gpu))


def tiny_for(job: Job) -> Tiny:
    """Load four elements at once, if every matrix is made of such vectors."""
    assert job.a
    in_fours = job.out.shape[-1] % 4 == job.a.shape[-1] % 4 == 0 and job.a.itemsize < 8
    width = (
        4 if in_fours and all(has_vectors(x, 4 * x.itemsize) for x in job.stacks.values()) else 1
    )
    return Tiny("paths/tiny", "tiny matrices", Tile(2, width, width), (128,))


@dataclass(frozen=True)
class FewRows(SplitStep):
    b_along_k: bool = True
    #: How many vectors of b a thread loads at a time.
    loads: int = 4

    def macros(self, job: Job) -> dict[str, Any]:
        return super().macros(job) | {"B_ALONG_K": self.b_along_k, "LOADS": self.loads}

    def cover(self, job: Job, gpu: Gpu, workspace: Workspace) -> Iterator[Launch]:
        assert job.a
        if not has_vectors(job.a):
            copy, launches = aligned_copy(job.a, job.accumulator, workspace, by_rows=True)
            job = job._replace(a=copy)
            yield from launches
        yield from self.launches(job, workspace)


def few_rows_for(job: Job, gpu: Gpu) -> SplitStep:
    """Lay the threads out so that neighbours read neighbouring vectors of b."""
    assert job.b
    rows, per_vector = 1 << (job.out.shape[1] - 1).bit_length(), ALIGNMENT // job.b.itemsize
    if along_k := has_vectors(job.b.T):
        # All lanes lie along k, and each loads a vector of every column.
        warps, loads = 4, 4
        tile = Tile(rows, loads, warps * 32 * per_vector)
    else:
        # The lanes lie 8 along k by 4 along n. A thread's share of a row of a is one vector.
        warps, loads = 16, min(4, per_vector)
        tile = Tile(rows, 4 * per_vector, warps * 8 * loads)
    step = FewRows("paths/rows", "few rows", tile, (32 * warps,), b_along_k=along_k, loads=loads)
    return step.split_to_fill(job, gpu.multiprocessors)
