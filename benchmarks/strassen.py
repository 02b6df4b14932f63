"""Time large squares with compute="strassen", against the faster of NumPy and torch."""

import argparse
from functools import partial

import numpy as np
import torch

import tiers
from tiers.bench.timing import Effort, at_most, race


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    usual = ["float32:4096", "float64:4096", "float32:8192", "complex64:1024", "complex128:2048"]
    parser.add_argument("cases", nargs="*", default=usual, metavar="DTYPE:SIDE")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    effort = Effort(rounds=options.rounds, least_rounds=options.rounds)
    print("case             threads  ratio  largest error, over NumPy's")
    for case in options.cases:
        dtype, side = case.split(":")
        parts = 2 if "complex" in dtype else 1
        x = np.random.default_rng(0).standard_normal((2, int(side), parts * int(side)))
        a, b = x.astype(np.finfo(dtype).dtype).view(dtype)
        ways = [
            partial(tiers.gemm, a, b, compute="strassen"),
            partial(np.matmul, a, b),
            partial(torch.matmul, torch.from_numpy(a), torch.from_numpy(b)),
        ]
        exact = a[-2:].astype(np.clongdouble) @ b[:, -64:]
        with at_most(max(options.threads)):
            errors = [abs(way()[-2:, -64:] - exact).max() for way in ways[:2]]
        for threads in options.threads:
            with at_most(threads):
                ours, *peers = race(ways, effort, threads)
            print(f"{case:17}{threads:7}{min(peers) / ours:7.2f}{errors[0] / errors[1]:7.1f}")


if __name__ == "__main__":
    main()
