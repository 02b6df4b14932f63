"""Time the five loops around micro-kernels of other shapes, and with other block sizes.

This is how the shipped tile and the fractions in `tiers/packed/lesson/blocking.pxi` are chosen.
It needs a C++ compiler, and an x86 CPU with AVX2 or AVX-512.
"""

import argparse
import ctypes
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import tiers
from tiers import toolchain
from tiers.bench.timing import Effort, race
from tiers.packed import tier
from tiers.testing.compiler import FLAGS, saved

# Rows, and vectors in a row. Each leaves registers for a row of b and one element of a.
SHAPES = {"avx2": [(6, 2), (4, 3)], "avx512": [(6, 4), (8, 3), (9, 3), (5, 5), (12, 2), (14, 2)]}
SOURCE = """
#include "tiers/packed/isa/{variant}.h"
#include "tiers/packed/lesson/microkernel.h"
extern "C" void kernel(const Tile *tile) {{
    if (tile->rows == {rows} && tile->cols == {vectors} * LANES<float>)
        return multiply_tile<Plain<float>, {rows}, {vectors}, false>(*tile);
    Tile edge = *tile;  // The shipped kernel takes the edges, a piece at a time.
    for (ptrdiff_t i = 0; i < tile->rows; i += MR)
        for (ptrdiff_t j = 0; j < tile->cols; j += NR<Plain<float>>) {{
            edge.rows = min(MR, tile->rows - i), edge.cols = min(NR<Plain<float>>, tile->cols - j);
            edge.a = tile->a + i * tile->a_stride, edge.b = tile->b + 4 * j;
            edge.c = tile->c + i * tile->c_stride + 4 * j;
            microkernel<Plain<float>>(&edge);
        }}
}}
"""


def compile_kernel(variant: str, rows: int, vectors: int) -> int:
    """Return the address of the shipped micro-kernel, compiled for another tile."""
    source = saved("tile.cpp", SOURCE.format(variant=variant, rows=rows, vectors=vectors))
    library = source.with_suffix(toolchain.SYSTEM.suffix)
    flags = [*FLAGS, "-std=c++17", "-falign-loops=64", f"-I{Path(tiers.__file__).parents[1]}"]
    words = [*flags, *toolchain.library_flags(library), source.name, "-o", library.name]
    toolchain.build("C++", words, source.parent)
    return ctypes.cast(ctypes.CDLL(str(library)).kernel, ctypes.c_void_p).value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[720, 1500])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    variant = tier.find(None).name.partition(":")[2].replace("amx", "avx512")
    shipped, lanes = tier.describe(), {"avx2": 8, "avx512": 16}[variant]

    rivals: dict[str, Callable] = {"numpy": np.matmul, "shipped": tier.multiply}
    for rows, vectors in SHAPES[variant]:
        tile = {"kernel": compile_kernel(variant, rows, vectors), "mr": rows, "nr": vectors * lanes}
        rivals[f"tile {rows} x {vectors * lanes}"] = partial(tier.multiply, **tile)
    for name, unit in (("kc", 16), ("nc", shipped["nr"])):
        for factor in (0.5, 1.5, 2):
            size = round(shipped[name] * factor / unit) * unit
            rivals[f"{name} = {size}"] = partial(tier.multiply, **{name: size})

    print(f"{variant}, float32, one thread: {shipped['mr']} x {shipped['nr']} ships, with", end=" ")
    print(f"kc = {shipped['kc']} and nc = {shipped['nc']}. Speeds are against NumPy.")
    effort, speeds = Effort(rounds=options.rounds, least_rounds=options.rounds), []
    for size in options.sizes:
        a, b = np.random.default_rng(0).integers(-3, 4, (2, size, size)).astype(np.float32)
        assert all(np.array_equal(multiply(a, b), a @ b) for multiply in rivals.values())
        seconds = race([partial(multiply, a, b) for multiply in rivals.values()], effort)
        speeds.append([seconds[0] / each for each in seconds])
    print(f"{'':14}", *(f"{size:6}" for size in options.sizes))
    for name, *row in zip(rivals, *speeds, strict=True):
        print(f"{name:14}", *(f"{speed:6.2f}" for speed in row))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
