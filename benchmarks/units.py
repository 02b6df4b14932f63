"""Time bfloat16 and int8 against torch, as squares and as prepacked layers.

These are the products that a matrix unit takes. torch gets the better of two layouts of b.
"""

import argparse
from functools import partial
from statistics import geometric_mean

import ml_dtypes
import numpy as np
import torch

import tiers
from tiers.bench.timing import Effort, at_most, race

SQUARES = [(side, side, side) for side in (256, 512, 1024, 2048)]
LAYERS = [(1, 3072, 768), (16, 3072, 768), (64, 768, 3072)]


def ratio(dtype: str, shape: tuple[int, int, int], threads: int, rounds: int) -> float:
    m, n, k = shape
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-100, 100, x, np.int8) for x in [(m, k), (k, n)])
    x, y = (torch.from_numpy(z).to(getattr(torch, dtype)) for z in (a, b))
    a, b = (z.astype(getattr(ml_dtypes, dtype, dtype)) for z in (a, b))
    weights = tiers.prepack(b) if shape in LAYERS else b
    theirs, result = (torch._int_mm, "int32") if dtype == "int8" else (torch.mm, dtype)
    ways = [
        partial(tiers.gemm, a, weights, out_dtype=result),
        partial(theirs, x, y.T.contiguous().T),
        partial(theirs, x, y),
    ]
    with at_most(threads):
        ours, *peers = race(ways, Effort(rounds=rounds, budget_seconds=0.3), threads)
    return min(peers) / ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("dtype    threads   mean  worst  of", *SQUARES, *LAYERS)
    for dtype in ("bfloat16", "int8"):
        for threads in options.threads:
            ratios = [ratio(dtype, shape, threads, options.rounds) for shape in SQUARES + LAYERS]
            figures = [geometric_mean(ratios), min(ratios), *ratios]
            print(f"{dtype:9}{threads:7}", *(f"{x:6.2f}" for x in figures))


if __name__ == "__main__":
    main()
