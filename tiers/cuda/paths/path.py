"""What the paths share: a kernel that is compiled for the job's epilogue, and the split along k.

A result may have too few tiles to keep the GPU busy. Then k is cut into parts, and the product of
each part is one item of a batch, whose results go to a temporary. A second launch, of `reduce.cu`,
adds them in a fixed order and does the epilogue.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tiers.cuda.align import padded
from tiers.cuda.step import Step, Tile
from tiers.gpu.job import ALIGNMENT, Job
from tiers.gpu.kernel import GRID_LIMIT, Launch, ceil_div
from tiers.gpu.plan import Workspace

#: A shorter part would spend too much of its time on starting, and on storing its sums.
LEAST_PART = 512
#: What a path makes of a job: its name in `explain`, and its launches.
Cover = tuple[str, list[Launch]]


@dataclass(frozen=True)
class PathKernel(Step):
    """It is compiled for one dtype of operands, one of results, and one activation."""

    #: The macros that only this kernel has.
    own: dict[str, Any] = field(default_factory=dict)

    def macros(self, job: Job) -> dict[str, Any]:
        assert job.a
        activation = (job.activation or "none").upper()
        compiled_in = {"ELEMENT": job.a.dtype, "RESULT": job.out.dtype, "ACTIVATION": activation}
        return super().macros(job) | compiled_in | self.own

    def in_parts(self, job: Job, parts: int, copies: list[Launch], workspace: Workspace) -> Cover:
        """Cover `job` after the `copies` of its operands, with k in at most so many parts."""
        a, b = job.a, job.b
        assert a and b
        (_, m, n), k = job.out.shape, a.shape[-1]
        if parts == 1:
            return self.idea, [*copies, *self._grids(job, k)]
        each = ceil_div(ceil_div(k, self.tile.k), parts) * self.tile.k
        parts = ceil_div(k, each)
        a = a.moved(0, (parts, m, each), (each * a.strides[2], *a.strides[1:]))
        b = b.moved(0, (parts, each, n), (each * b.strides[1], *b.strides[1:]))
        sums = padded((parts, m, n), job.accumulator, workspace)
        products = self._grids(Job(sums, job.accumulator, a, b), k - (parts - 1) * each)
        total = _reduce(job._replace(a=sums, b=None), parts)
        return f"{self.idea}, with k split", [*copies, *products, total]

    def _grids(self, job: Job, last_k: int) -> Iterator[Launch]:
        """The kernel's second argument is the length of k in the batch's last item."""
        for piece in job.cut(1, GRID_LIMIT * self.tile.m):
            count, m, n = piece.out.shape
            grid = (ceil_div(n, self.tile.n), ceil_div(m, self.tile.m), count)
            yield Launch(self.kernel(piece), grid, self.threads, piece, (np.int32(last_k),))


def parts_to_fill(job: Job, tile: Tile, blocks: int) -> int:
    """Return as many parts as give about `blocks` blocks, if k is long enough."""
    assert job.a
    most = job.a.shape[-1] // max(LEAST_PART, tile.k) if job.out.shape[0] == 1 else 1
    return max(1, min(blocks // tile.needed_for(job.out.shape), most))


def _reduce(job: Job, parts: int) -> Launch:
    (_, m, n), threads = job.out.shape, 256
    kernel = PathKernel("paths/reduce", "the sum of the parts", Tile(1, 1, 1), (threads,))
    vectors = m * ceil_div(n * job.accumulator.itemsize, ALIGNMENT)
    # If a small result has many parts, several threads share each of its vectors.
    sharers = 1
    while sharers < 32 and 4 * sharers < parts and vectors * sharers < 1 << 16:
        sharers *= 2
    width = threads // sharers
    grid = (ceil_div(vectors, width),)
    return Launch(kernel.kernel(job), grid, (width, sharers), job, (np.int32(parts),))
