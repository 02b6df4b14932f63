"""The paths of the bare name `cuda`: kernels for the shapes and dtypes that the steps serve badly.

A path is a function from a job to its launches, and `choose` below is the rule. `small.py` has the
paths for tiny matrices and for a few rows, and `ring.py` that for all else. Both split a long k, as
`path.py` describes. The sources are in `kernels/paths/`.

No path has run on a GPU, and their sizes and the rule are estimates.
"""

from collections.abc import Callable, Iterator

from tiers.cuda.align import has_vectors
from tiers.cuda.paths.path import LEAST_PART, Cover
from tiers.cuda.paths.ring import tiles
from tiers.cuda.paths.small import few_rows, tiny
from tiers.gpu.job import Job
from tiers.gpu.kernel import GRID_LIMIT, ceil_div
from tiers.gpu.plan import Gpu, Workspace

Path = Callable[[Job, Gpu, Workspace], Cover]
#: For each dtype of the operands: that of the sums, and those that the result may have.
DTYPES = {
    "float16": ("float32", ("float16", "float32")),
    "bfloat16": ("float32", ("bfloat16", "float32")),
    "float32": ("float32", ("float32",)),
    "float64": ("float64", ("float64",)),
    "int8": ("uint32", ("int32",)),
}
TINY, FEW_ROWS, THIN = 16, 4, 16
# The kernels count k, and tiny.cu its threads, in 32 bits.
MAX_K, MAX_TINY_BATCH = 2**30, 2**23


def choose(job: Job, gpu: Gpu, step_is_fastest: bool) -> list[tuple[Path, Job]]:
    """Cut `job` into pieces, each with its path. Return none if a step should do it instead."""
    if not _can_do(job, gpu):
        return []
    assert job.a
    if max(*job.out.shape[-2:], job.a.shape[-1]) <= TINY:
        pieces = (x for batch in job.with_one_batch_axis() for x in batch.cut(0, MAX_TINY_BATCH))
        return [(tiny, piece) for piece in pieces]

    chosen: list[tuple[Path, Job]] = []
    for piece in _arranged(job):
        if _has_few_rows(piece):
            chosen.append((few_rows, piece))
        elif step_is_fastest and not _is_thin_or_long(piece, gpu):
            return []
        else:
            chosen.append((tiles, piece))
    return chosen


def _can_do(job: Job, gpu: Gpu) -> bool:
    a, b, out = job.a, job.b, job.out
    if not (a and b) or gpu.capability < 80 or a.dtype != b.dtype or a.dtype.name not in DTYPES:
        return False
    sums, results = DTYPES[a.dtype.name]
    return (
        job.accumulator.name == sums
        and out.dtype.name in results
        and all(x.dtype == out.dtype for x in (job.c, job.bias) if x)
        and a.shape[-1] <= MAX_K
        # An operand may need an aligned copy, which would repeat what is broadcast in a matrix.
        and all(x.distinct_shape[-2:] == x.shape[-2:] for x in (a, b))
    )


def _arranged(job: Job) -> Iterator[Job]:
    """Yield pieces that fit a grid, transposed if that gives few rows or a row-major result."""
    for batch in job.with_one_batch_axis():
        piece = batch.batch_as_rows()
        _, m, n = piece.out.shape
        if m > FEW_ROWS and (n <= FEW_ROWS or piece.out.transposed):
            piece = piece.T.batch_as_rows()
        yield from piece.cut(0, GRID_LIMIT)


def _has_few_rows(job: Job) -> bool:
    """rows.cu reads b once, so it is worth taking only if b needs no copy."""
    b, (_, m, n) = job.b, job.out.shape
    assert b
    in_place = has_vectors(b.T) or (has_vectors(b) and n * b.itemsize % 16 == 0)
    return m <= FEW_ROWS and b.dtype.name != "int8" and in_place


def _is_thin_or_long(job: Job, gpu: Gpu) -> bool:
    """Would a step's tiles be mostly empty, or leave three quarters of the GPU idle for long?"""
    assert job.a
    count, m, n = job.out.shape
    idle = 4 * ceil_div(m, 64) * ceil_div(n, 128) < gpu.multiprocessors
    return m <= THIN or (count == 1 and idle and job.a.shape[-1] >= 2 * LEAST_PART)
