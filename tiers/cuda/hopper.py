"""The two steps for Hopper GPUs, which load through tensor maps and multiply with wgmma.

`tiers/gpu/tensor_map.py` defines boxes, lines, and which operands the copy engine can address.
These kernels have run only on the simulator. docs/performance.md has the prototypes that were timed
on an H200, which had the same main loops, but not the general epilogue or wgmma.cu's stores. Two
gains were left out for simplicity: setmaxnreg, 6% with gelu, and programmatic dependent launch,
10% at 1024 cubed.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np

from tiers.core.problem import Problem
from tiers.cuda.align import aligned_copy
from tiers.cuda.step import Step, Tile
from tiers.gpu.job import Job, Stack
from tiers.gpu.kernel import Launch, tile_grids
from tiers.gpu.plan import Gpu, Workspace
from tiers.gpu.tensor_map import BOX_WIDTH, MAP_BYTES, Layout, addressable, by_columns

# TMA's coordinates are 32-bit integers, and a tile may reach past the edge.
MAX_SIZE = 2**31 - 1024
# In pipeline.cu each consumer warp has this many outboxes, each of this many lines.
OUTBOXES, OUTBOX_LINES = 2, 16
MAPS = np.dtype(f"V{3 * MAP_BYTES}")


@dataclass(frozen=True)
class Wgmma(Step):
    """wgmma.cu, and all that pipeline.cu shares with it."""

    vectors: bool = True
    elements: tuple[str, ...] = ("float16", "bfloat16")
    capability: int = 90
    options: tuple[str, ...] = ("-arch=sm_90a",)

    def lacks(self, gpu: Gpu) -> str | None:
        if gpu.capability > self.capability:
            return f"only compute capability 9.0 has wgmma, and this is {gpu.capability / 10}"
        return super().lacks(gpu)

    def refusal(self, problem: Problem, gpu: Gpu) -> str | None:
        if max(problem.m, problem.n, problem.k) > MAX_SIZE:
            return f"m, n and k must be at most {MAX_SIZE}"
        return super().refusal(problem, gpu)

    def suits(self, job: Job, gpu: Gpu) -> bool:
        """The bare name takes this step only for operands that need no copy."""
        if not (job.a and job.b and addressable(job.a) and addressable(job.b)):
            return False
        # A guess, not a measurement: only a long product makes up for the general epilogue.
        return (is_quick(by_rows(job)) or job.a.shape[-1] >= 4096) and super().suits(job, gpu)

    def macros(self, job: Job) -> dict[str, Any]:
        assert job.a and job.b
        lines = {"A_ALONG_K": not by_columns(job.a), "B_ALONG_K": by_columns(job.b)}
        quick = is_quick(job)
        epilogue = {
            "QUICK": quick,
            "SCALED": quick and job.scaled,
            "BIASED": quick and job.bias is not None,
            "BIAS": job.bias.dtype if quick and job.bias else job.accumulator,
            "ACTIVATION": job.activation.upper() if quick and job.activation else "NONE",
        }
        return super().macros(job) | lines | epilogue

    def cover(self, job: Job, gpu: Gpu, workspace: Workspace) -> Iterator[Launch]:
        copies: dict[Stack, Stack] = {}
        for tiles, piece in tile_grids(by_rows(job), self.cluster * self.tile.m, self.tile.n):
            assert piece.a and piece.b
            for x in (piece.a, piece.b):
                if not addressable(x) and x not in copies:
                    copies[x], launches = aligned_copy(x, job.accumulator, workspace)
                    yield from launches
            piece = piece._replace(a=copies.get(piece.a, piece.a), b=copies.get(piece.b, piece.b))
            yield self.launch(piece, tiles, gpu)

    def launch(self, job: Job, tiles: tuple[int, int, int], gpu: Gpu) -> Launch:
        """Launch a block for each tile. `tiles` counts them across, down and through the batch."""
        return Launch(self.kernel(job), tiles, self.threads, job, (tensor_maps(job, gpu),))


@dataclass(frozen=True)
class Pipeline(Wgmma):
    """pipeline.cu. Its threads and shared bytes follow from its tile and stages: see `sized`."""

    fastest: bool = True
    stages: int = 0

    def sized(self, rows: int, cols: int, stages: int) -> Self:
        consumers = 4 * rows // BOX_WIDTH
        lines = stages * (rows + cols) + consumers * OUTBOXES * OUTBOX_LINES
        return replace(
            self,
            tile=Tile(rows, cols, BOX_WIDTH),
            stages=stages,
            threads=(32 * (consumers + 1),),
            shared_bytes=2 * BOX_WIDTH * lines + 1024,  # The last kilobyte holds the barriers.
        )

    def fit(self, job: Job, gpu: Gpu) -> Self:
        """Take a smaller tile if this one would leave half of the multiprocessors idle."""
        blocks = self.tile.needed_for(by_rows(job).out.shape)
        return self if 2 * blocks > gpu.multiprocessors else self.sized(64, 128, stages=8)

    def macros(self, job: Job) -> dict[str, Any]:
        return super().macros(job) | {"STAGES": self.stages, "OUTBOXES": OUTBOXES}

    def launch(self, job: Job, tiles: tuple[int, int, int], gpu: Gpu) -> Launch:
        """Launch no more blocks than the GPU runs at once. Each takes tile after tile."""
        across, down, count = tiles
        items = count if is_quick(job) else 1  # See `for_each_tile`.
        clusters = min(items * down * across, gpu.multiprocessors // self.cluster)
        grid = (clusters * self.cluster, 1, count // items)
        extras = (tensor_maps(job, gpu), np.int32(items))
        return Launch(self.kernel(job), grid, self.threads, job, extras)


WGMMA = Wgmma("wgmma", "bulk copies, and one product for four warps", Tile(128, 128, 64), (256,))
PIPELINE = Pipeline(
    "pipeline", "warps that load and warps that multiply", WGMMA.tile, (), cluster=2
).sized(128, 256, stages=4)


def by_rows(job: Job) -> Job:
    """Turn a job with a column-major result into its transpose, since the kernels store rows."""
    return job.T if job.out.transposed else job


def is_quick(job: Job) -> bool:
    """Tell whether `job` is one that boxes.cuh calls QUICK."""
    out, bias = job.out, job.bias
    if job.c or not job.a or out.dtype != job.a.dtype:
        return False
    if bias and (bias.dtype not in (out.dtype, job.accumulator) or not _one_for_each_column(bias)):
        return False
    # TMA stores whole pieces of 16 bytes, so it would overrun a row that ends inside one.
    return addressable(out) and not by_columns(out) and out.shape[-1] % 8 == 0


def _one_for_each_column(bias: Stack) -> bool:
    return math.prod(bias.distinct_shape[:-1]) == 1 and bias.strides[-1] == bias.itemsize


def tensor_maps(job: Job, gpu: Gpu) -> Callable[[Sequence[int]], Any]:
    """Return a function from a call's bases to the argument `Maps` of boxes.cuh."""
    assert job.a and job.b
    stacks = [job.a, job.b, job.out] if is_quick(job) else [job.a, job.b]
    lines = (BOX_WIDTH, BOX_WIDTH, OUTBOX_LINES)
    layouts = list(map(Layout.of, stacks, lines))

    # A program mostly comes back to a few addresses, and then need not ask the driver again.
    @lru_cache(maxsize=256)
    def encode(nth: int, address: int) -> bytes:
        if gpu.id is None:
            return layouts[nth].for_simulator(address)
        return layouts[nth].for_gpu(address, gpu.id)

    def maps(bases: Sequence[int]) -> Any:
        encoded = b"".join([encode(nth, x.at(bases)) for nth, x in enumerate(stacks)])
        return np.frombuffer(encoded.ljust(MAPS.itemsize, b"\0"), MAPS)

    return maps
