"""What cuBLAS can do in the caller's own memory, and what must be copied or finished for it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tiers.core.problem import Problem
from tiers.cublas.vendor import MAX_BATCH, Gemm, is_addressable
from tiers.gpu.job import Job, Stack
from tiers.gpu.kernel import Kernel, Launch, ceil_div, tile_grids
from tiers.gpu.plan import Command, Workspace

INT8, INT32, FLOAT16, FLOAT32 = map(np.dtype, ("int8", "int32", "float16", "float32"))


class Route:
    """The commands for a job with a product: copies, calls of cuBLAS, and then the epilogue."""

    def __init__(self, job: Job, problem: Problem, workspace: Workspace) -> None:
        assert job.a
        self.job, self.workspace, self.int8 = job, workspace, job.a.dtype == INT8
        #: The dtypes in which cuBLAS reads the operands, and keeps unrounded sums.
        self.element = job.a.dtype if job.a.itemsize <= 2 else job.accumulator
        self.wide = INT32 if self.int8 else job.accumulator
        #: The int8 kernels want k, every leading dimension and the result's rows in fours.
        self.multiple = 4 if self.int8 else 1
        self.commands: list[Command] = []
        #: The names of the matrices that cuBLAS cannot use in place.
        self.copied: list[str] = []

        direct = self._may_write_out()
        #: Whether cuBLAS also does the whole epilogue.
        self.fused = direct and self._only_scales()
        #: The `compute` mode, where cuBLAS has it for these types.
        self.mode = problem.compute if self._has_mode(problem, direct) else None

        # A temporary is row-major, as most results are, so cuBLAS computes its transpose.
        swap = not direct or self._is_column_major(job.out.T)
        product = self._product(job.T if swap else job, "ba" if swap else "ab", direct)
        if self.fused:
            product = product._replace(c=job.c and product.out, scaled=job.scaled)
        for batch in product.with_one_batch_axis():
            self.commands += (Gemm(piece, self.mode) for piece in batch.cut(0, MAX_BATCH))
        if not self.fused:
            sums = product.out.T if swap else product.out
            self.commands += finish(job._replace(a=sums._replace(shape=job.out.shape), b=None))

    def _product(self, job: Job, names: str, direct: bool) -> Job:
        """Return the plain ``a @ b``, with copies in place of what cuBLAS cannot address."""
        assert job.a and job.b
        m, k = (ceil_div(size, self.multiple) * self.multiple for size in job.a.shape[-2:])
        (*batch, _, n), out = job.out.shape, job.out
        # int8 reaches the tensor cores only if k runs through memory in both operands.
        a_fits = is_addressable(job.a, self.multiple, "T" if self.int8 else "NTC")
        b_fits = is_addressable(job.b, self.multiple, "N" if self.int8 else "NTC")
        a = self._operand(names[0], job.a, (m, k), a_fits)
        b = self._operand(names[1], job.b.T, (n, k), b_fits).T
        if not direct:
            self.copied.append("out")
            out = self.workspace.allocate((*batch, n, m), self.wide).T
        return Job(out, job.accumulator, a, b)

    def _operand(self, name: str, x: Stack, sizes: tuple[int, int], addressable: bool) -> Stack:
        """Return `x`, or a row-major copy of these sizes. Its padding is 0, and adds nothing."""
        if addressable and x.dtype == self.element and x.shape[-2:] == sizes:
            return x
        self.copied.append(name)
        source, accumulator = x.distinct_items, self.job.accumulator
        copy = self.workspace.allocate((*source.shape[:-2], *sizes), self.element)
        if copy.shape != source.shape:
            self.commands += finish(Job(copy, accumulator))
        self.commands += finish(Job(copy._replace(shape=source.shape), accumulator, source))
        return copy._replace(shape=(*x.shape[:-2], *sizes))

    def _only_scales(self) -> bool:
        """Is the epilogue no more than cuBLAS's own: alpha, and beta on the result itself?"""
        job = self.job
        if job.bias or job.activation:
            return False
        # We promise that integers wrap, and cuBLAS does not say how it scales them.
        return not (job.c or job.scaled) if self.int8 else job.c in (None, job.out)

    def _may_write_out(self) -> bool:
        """May cuBLAS write straight into the result?"""
        out = self.job.out
        if not (self._is_column_major(out) or self._is_column_major(out.T)):
            return False
        if self._only_scales():
            return out.dtype in (self.wide, self.element)
        # A kernel will finish the sums, so they may neither be rounded to 16 bits nor replace c.
        return out.dtype == self.wide and self.job.c != out

    def _is_column_major(self, x: Stack) -> bool:
        return is_addressable(x, self.multiple, "N") and x.shape[-2] % self.multiple == 0

    def _has_mode(self, problem: Problem, direct: bool) -> bool:
        """Can cuBLAS use the caller's permission to sum in lower precision?"""
        if problem.compute != "float16":
            return self.element == FLOAT32  # TF32 is not for wider sums.
        # Its alpha and beta are then float16 too, which must not turn them into 0 or infinity.
        limits: Any = np.finfo(FLOAT16)
        fit = all(limits.tiny <= abs(x) <= limits.max for x in (problem.alpha, problem.beta) if x)
        return direct and problem.dtype == FLOAT16 and fit


def finish(job: Job) -> Iterator[Launch]:
    """Launch `finish.cu`, which is both the epilogue and the copy."""
    tile, rows_at_once = 32, 8
    macros = {"SUM": job.accumulator, "TILE": tile, "ROWS_AT_ONCE": rows_at_once}
    kernel = Kernel.of(Path(__file__).with_name("finish.cu"), macros)
    for grid, piece in tile_grids(job, tile, tile):
        yield Launch(kernel, grid, (tile, rows_at_once), piece)
