"""Aligned copies, for kernels that load 16 bytes at a time and have no code for odd strides."""

from typing import Any

import numpy as np

from tiers.cuda.step import KERNELS
from tiers.gpu.job import ALIGNMENT, Job, Stack
from tiers.gpu.kernel import GRID_LIMIT, Kernel, Launch, ceil_div
from tiers.gpu.plan import Workspace

THREADS = 256


def has_vectors(x: Stack, size: int = ALIGNMENT) -> bool:
    """Tell whether the rows of `x` are contiguous, and each begins at a multiple of `size`."""
    starts = (x.address, *x.strides[:-1])
    return x.strides[-1] == x.itemsize and all(start % size == 0 for start in starts)


def padded(shape: tuple[int, ...], dtype: np.dtype[Any], workspace: Workspace) -> Stack:
    """Allocate matrices whose rows begin at multiples of 128 bytes, or of 16 if they are short."""
    unit = (128 if shape[-1] >= 512 else ALIGNMENT) // dtype.itemsize
    length = ceil_div(shape[-1], unit) * unit
    return workspace.allocate((*shape[:-1], length), dtype)._replace(shape=shape)


def aligned_copy(
    x: Stack, accumulator: np.dtype[Any], workspace: Workspace, by_rows: bool = False
) -> tuple[Stack, list[Launch]]:
    """Return a copy of `x` that has vectors, and the launches that make it.

    Unless it must be `by_rows`, a column-major `x` stays so. A broadcast batch is copied once.
    """
    if x.transposed and not by_rows:
        copy, launches = aligned_copy(x.T, accumulator, workspace)
        return copy.T, launches
    copy = padded(x.distinct_items.shape, x.dtype, workspace)
    macros = {"SUM": accumulator, "ELEMENT": x.dtype, "THREADS": THREADS, "DOWN": x.transposed}
    kernel = Kernel.of(KERNELS / "paths" / "align.cu", macros)
    vectors = x.shape[-2] * ceil_div(x.shape[-1] * x.itemsize, ALIGNMENT)
    launches = [
        Launch(kernel, (ceil_div(vectors, THREADS), 1, piece.out.shape[0]), (THREADS,), piece)
        for batch in Job(copy, accumulator, x.distinct_items).with_one_batch_axis()
        for piece in batch.cut(0, GRID_LIMIT)
    ]
    return copy._replace(shape=x.shape), launches
