"""`Step`: what a kernel of the ladder declares, and how that becomes macros and launches."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from tiers.core.problem import Problem
from tiers.gpu.device import too_old
from tiers.gpu.job import Job
from tiers.gpu.kernel import Kernel, Launch, ceil_div, tile_grids
from tiers.gpu.plan import Gpu, Workspace

KERNELS = Path(__file__).with_name("kernels")


class Tile(NamedTuple):
    """A block computes m x n elements of the result, and takes k terms of each sum at a time."""

    m: int
    n: int
    k: int

    def needed_for(self, shape: tuple[int, ...]) -> int:
        """Return how many tiles cover a result of this shape."""
        return math.prod(shape[:-2]) * ceil_div(shape[-2], self.m) * ceil_div(shape[-1], self.n)


@dataclass(frozen=True)
class Step:
    """One file in `kernels/`. A step that needs more than these fields overrides the methods."""

    name: str
    idea: str
    tile: Tile
    #: A block's threads, along x and any further axes.
    threads: tuple[int, ...]
    #: It loads vectors, so it is compiled for each pair of transposes, and for 32-bit sums only.
    vectors: bool = False
    #: If any dtypes are named, it takes only these operands, and is compiled for each.
    elements: tuple[str, ...] = ()
    #: The least compute capability, times ten.
    capability: int = 70
    #: The size of its ``extern __shared__`` array.
    shared_bytes: int = 0
    #: How many blocks form a cluster, in which they can reach each other's shared memory.
    cluster: int = 1
    #: NVRTC's options, such as "-arch=sm_90a".
    options: tuple[str, ...] = ()
    #: No path of the bare name is expected to beat it on a result of many tiles.
    fastest: bool = False

    def lacks(self, gpu: Gpu) -> str | None:
        """Say why `gpu` cannot run it at all."""
        return too_old(gpu, self.capability)

    def refusal(self, problem: Problem, gpu: Gpu) -> str | None:
        """Say why it cannot do `problem` on `gpu`."""
        if why := self.lacks(gpu):
            return why
        a, b = problem.a_dtype, problem.b_dtype
        if self.elements and (a != b or a.name not in self.elements):
            return f"it takes two operands of {' or '.join(self.elements)}, not {a} and {b}"
        if self.vectors and problem.accumulator.name not in ("float32", "uint32"):
            return f"it sums in 32 bits, but this call sums in {problem.accumulator}"
        return None

    def suits(self, job: Job, gpu: Gpu) -> bool:
        """Tell whether the bare name `cuda` should take this step, given that it can do `job`."""
        # A guess, not a measurement: so small a result would leave a large tile nearly empty.
        return self.tile.m <= 32 or max(job.out.shape[-2:]) > 32

    def fit(self, job: Job, gpu: Gpu) -> Self:
        """Return the step with the sizes that are best for `job`."""
        return self

    def macros(self, job: Job) -> dict[str, Any]:
        """Return what the source is compiled for. Each size reaches it only in this way."""
        macros: dict[str, Any] = {"SUM": job.accumulator, "THREADS": math.prod(self.threads)}
        macros |= dict(zip(("TILE_M", "TILE_N", "TILE_K"), self.tile, strict=True))
        macros |= {"CLUSTER": self.cluster, "SHARED_BYTES": self.shared_bytes}
        if self.vectors and job.a and job.b:
            macros |= {"A_ALONG_K": not job.a.transposed, "B_ALONG_K": job.b.transposed}
        if self.elements and job.a:
            macros["ELEMENT"] = job.a.dtype
        return macros

    def kernel(self, job: Job) -> Kernel:
        path = KERNELS / f"{self.name}.cu"
        return Kernel.of(path, self.macros(job), self.shared_bytes, self.options)

    def cover(self, job: Job, gpu: Gpu, workspace: Workspace) -> Iterator[Launch]:
        """Yield the launches that do `job`, in order. They may use buffers from `workspace`."""
        kernel = self.kernel(job)
        for grid, piece in tile_grids(job, self.tile.m, self.tile.n):
            yield Launch(kernel, grid, self.threads, piece)
