"""Time the five loops around micro-kernels of other shapes, and with other block sizes.

This is how the shipped tile and the fractions in `tiers/packed/lesson/blocking.pxi` are chosen.
It needs a C++ compiler, and an x86 CPU with AVX2 or AVX-512.
"""

import argparse
import ctypes
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import tiers
from tiers.packed import tier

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


def compile_kernel(variant: str, rows: int, vectors: int, folder: str) -> int:
    """Return the address of the shipped micro-kernel, compiled for another tile."""
    library = Path(folder, f"{rows}x{vectors}.so")
    flags = ["-O3", "-march=native", "-std=c++17", "-shared", "-fPIC", "-falign-loops=64"]
    command = ["c++", *flags, f"-I{Path(tiers.__file__).parents[1]}", "-xc++", "-", "-o", library]
    source = SOURCE.format(variant=variant, rows=rows, vectors=vectors)
    subprocess.run(command, input=source, text=True, check=True)
    return ctypes.cast(ctypes.CDLL(str(library)).kernel, ctypes.c_void_p).value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[720, 1500])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    variant = tier.find(None).name.partition(":")[2]
    shipped, lanes = tier.describe(), {"avx2": 8, "avx512": 16}[variant]

    rivals: dict[str, Callable] = {"numpy": np.matmul, "shipped": tier.multiply}
    with tempfile.TemporaryDirectory() as folder:
        for rows, vectors in SHAPES[variant]:
            kernel = compile_kernel(variant, rows, vectors, folder)
            tile = {"kernel": kernel, "mr": rows, "nr": vectors * lanes}
            rivals[f"tile {rows} x {vectors * lanes}"] = partial(tier.multiply, **tile)
    for name, unit in (("kc", 16), ("nc", shipped["nr"])):
        for factor in (0.5, 1.5, 2):
            size = round(shipped[name] * factor / unit) * unit
            rivals[f"{name} = {size}"] = partial(tier.multiply, **{name: size})

    print(f"{variant}, float32, one thread: {shipped['mr']} x {shipped['nr']} ships, with", end=" ")
    print(f"kc = {shipped['kc']} and nc = {shipped['nc']}. Speeds are against NumPy.")
    best = {name: [np.inf] * len(options.sizes) for name in rivals}
    for column, size in enumerate(options.sizes):
        a, b = np.random.default_rng(0).integers(-3, 4, (2, size, size)).astype(np.float32)
        for _ in range(options.rounds):
            for name, multiply in rivals.items():
                seconds = min(timeit.repeat(partial(multiply, a, b), number=1, repeat=2))
                best[name][column] = min(best[name][column], seconds)
        assert all(np.array_equal(multiply(a, b), a @ b) for multiply in rivals.values())
    print(f"{'':14}", *(f"{size:6}" for size in options.sizes))
    for name, times in best.items():
        print(f"{name:14}", *(f"{x / y:6.2f}" for x, y in zip(best["numpy"], times, strict=True)))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
