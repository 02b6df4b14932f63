"""The path for any larger product: tiles of several sizes, on the main loop of `ring.cuh`."""

from typing import NamedTuple

from tiers.cuda.align import aligned_copy, has_vectors
from tiers.cuda.paths.path import Cover, PathKernel, parts_to_fill
from tiers.cuda.step import Tile
from tiers.gpu.job import Job, Stack
from tiers.gpu.plan import Gpu, Workspace


class Ring(NamedTuple):
    idea: str
    tile: Tile
    #: The rows and columns of the tile that one warp computes.
    warp: tuple[int, int]
    stages: int = 3
    #: How many blocks should fit on a multiprocessor. This limits the registers.
    blocks: int = 2
    #: The copy of a tile is made in this many portions, between the slices of multiplying.
    portions: int = 1


#: By the bytes in an element, from the largest tile down.
RINGS = {
    4: (
        Ring("large tiles", Tile(128, 128, 16), (64, 64)),
        Ring("small tiles", Tile(64, 64, 16), (32, 32), blocks=4),
        Ring("thin tiles", Tile(16, 128, 32), (16, 32), blocks=4),
    ),
    2: (
        Ring("large tiles", Tile(128, 128, 64), (64, 64), portions=3),
        Ring("small tiles", Tile(64, 64, 64), (32, 32), stages=4, blocks=3, portions=3),
        Ring("thin tiles", Tile(16, 64, 128), (16, 16), stages=4),
    ),
    1: (Ring("int8 tensor cores", Tile(128, 128, 128), (64, 64), portions=3),),
    8: (Ring("float64 tensor cores", Tile(64, 128, 16), (32, 64), portions=3),),
}


def tiles(job: Job, gpu: Gpu, workspace: Workspace) -> Cover:
    """Take the largest tile that is more than half full, and keeps the multiprocessors busy."""
    assert job.a and job.b
    (_, m, n), rings = job.out.shape, RINGS[job.a.itemsize]
    for ring in rings[-1:] if m <= 16 else rings[:2]:
        parts = parts_to_fill(job, ring.tile, ring.blocks * gpu.multiprocessors)
        busy = ring.tile.needed_for(job.out.shape) * parts >= 0.9 * gpu.multiprocessors
        if busy and ring.tile.m < 2 * m and ring.tile.n < 2 * n:
            break

    operands, copies = [job.a, job.b.T], []
    along_k = [_along_k(x) for x in operands]
    for nth, (x, along) in enumerate(zip(operands, along_k, strict=True)):
        if not _is_readable(x, along):
            operands[nth], launches = aligned_copy(x, job.accumulator, workspace, by_rows=along)
            copies += launches
    job = job._replace(a=operands[0], b=operands[1].T)
    return _kernel(ring, job, along_k, gpu).in_parts(job, parts, copies, workspace)


def _kernel(ring: Ring, job: Job, along_k: list[bool], gpu: Gpu) -> PathKernel:
    """Work out the shared memory, and halve the depth of the tile if the GPU has less."""
    assert job.a
    size, (idea, tile, (warp_m, warp_n), stages, blocks, portions) = job.a.itemsize, ring

    def tile_bytes(width: int, along: bool) -> int:
        lines, length = (width, tile.k) if along and size != 4 else (tile.k, width)
        return lines * (length * size + max(16, 4 * size))

    shared = stages * sum(map(tile_bytes, tile[:2], along_k))
    if shared > gpu.shared_bytes:
        half = ring._replace(tile=tile._replace(k=tile.k // 2), portions=1)
        return _kernel(half, job, along_k, gpu)
    # The epilogue reuses that memory, for a slab of 16 rows a warp.
    warps = tile.m // warp_m * (tile.n // warp_n)
    shared = max(shared, warps * 16 * (warp_n + 8) * job.accumulator.itemsize)

    macros = {"WARP_M": warp_m, "WARP_N": warp_n, "A_ALONG_K": along_k[0], "B_ALONG_K": along_k[1]}
    macros |= {"STAGES": stages, "BLOCKS": blocks, "PORTIONS": portions}
    name = "paths/ring_float32" if size == 4 else "paths/ring_tensor"
    return PathKernel(name, idea, tile, (32 * warps,), shared_bytes=shared, own=macros)


def _along_k(x: Stack) -> bool:
    """Tell whether the kernel should read `x`, whose columns are k, along k. int8 must be."""
    if x.itemsize == 1 or _is_readable(x, True):
        return True
    return not (_is_readable(x, False) or x.transposed)


def _is_readable(x: Stack, along_k: bool) -> bool:
    if not along_k:
        return has_vectors(x.T)
    # Along k, float32 is copied a word at a time, so its rows may begin anywhere.
    return has_vectors(x, 4) if x.itemsize == 4 else has_vectors(x)
