"""``gemm-tiers sweep``."""

import argparse
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np

import tiers
from tiers.bench import tables
from tiers.bench.sweep import grid, race
from tiers.bench.sweep.race import Outcome
from tiers.cli import arguments
from tiers.cli.arguments import UsageError, as_usage_error, chosen, count, progress
from tiers.packed.machine import cpu_name

#: The summary counts the calls whose ratio is under this.
LOSS = 0.85


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    add = parser.add_argument
    about = f"(default: all) {', '.join(grid.KIND_NAMES)}; gram is a @ a.T, mask is bool, and "
    about += "adjacency is 0 and 1 in int64 against a float64 cast"
    add("kinds", nargs="*", metavar="KIND", help=about)
    for option, metavar, about in [
        ("--sizes", "SIZE", f"{arguments.SIZES_HELP}, in place of the kinds"),
        ("--dtype", "DTYPE", "such as int8, bool, or uint8@float32 for a pair (default: all)"),
        ("--layouts", "LAYOUT", f"{', '.join(grid.LAYOUTS)} (default: all; with --random, three)"),
        ("--threads", "N", "thread counts (default: 1)"),
        ("--without", "PATH", "paths of packed to leave out"),
    ]:
        add(option, nargs="+", action="extend", default=[], metavar=metavar, help=about)
    about = "this many random shapes in place of the kinds, 3 in 10 of them stacks"
    add("--random", type=count, metavar="N", help=about)
    add("--seed", type=int, default=0, metavar="N", help="of --random (default: 0)")
    ours = parser.add_mutually_exclusive_group()
    ours.add_argument("--tier", default="auto", metavar="NAME", help="(default: auto)")
    about = "race numpy.matmul inside tiers.accelerate()"
    ours.add_argument("--accelerate", action="store_true", help=about)
    about = f"take this path of packed wherever it can: {', '.join(tiers.packed.PATHS)}"
    add("--force", metavar="PATH", help=about)
    add("--rounds", type=count, default=3, metavar="N", help="twice that for a loss (default: 3)")
    add("--worst", type=count, default=25, metavar="N", help="calls to list (default: 25)")


def run(args: argparse.Namespace) -> int:
    """Race the selected calls and print the worst. The status is 1 if a result was wrong."""
    points, tier, status = _points(args), args.tier.strip().lower(), 0
    matmul: Any = tiers.matmul if tier == "auto" else partial(tiers.matmul, tier=tier)
    context: Any = nullcontext
    if args.accelerate:
        matmul, context = np.matmul, tiers.accelerate

    def race_all(points: Sequence[grid.Point], threads: int) -> list[Outcome]:
        outcomes: list[Outcome] = []
        for start in progress(range(0, len(points), race.GROUP)):
            group = points[start : start + race.GROUP]
            with as_usage_error(), tiers.packed.planning(force=args.force, without=args.without):
                outcomes += race.run(group, matmul, context, threads, args.rounds)
        return outcomes

    for threads in arguments.thread_counts(args.threads or ["1"]):
        outcomes = race_all(points, threads)
        # A shared machine's slow spells outlast a call's rounds, so losses race again at the end.
        again = {x.point: x for x in race_all([x.point for x in outcomes if x.ratio < 1], threads)}
        outcomes = [x.with_best_of(again.get(x.point, x)) for x in outcomes]
        if not outcomes:
            raise UsageError(f"{args.tier} takes none of these calls here. See `gemm-tiers info`.")
        print(f"{cpu_name()}, {tables.count(threads, 'thread')}. Above 1 we are faster than NumPy.")
        if right := [outcome for outcome in outcomes if not outcome.fault]:
            print(_worst(right, args.worst), _summary(right), sep="\n\n")
        for wrong in (outcome for outcome in outcomes if outcome.fault):
            print(f"wrong: {' '.join(_describe(wrong.point))}: {wrong.fault}")
            status = 1
    return status


def _points(args: argparse.Namespace) -> list[grid.Point]:
    kinds = chosen(args.kinds, "kind", grid.KIND_NAMES)
    layouts = chosen(args.layouts, "layout", grid.LAYOUTS)
    words = arguments.items(args.dtype, "--dtype", lower=False) if args.dtype else []
    dtypes = list(dict.fromkeys("@".join(map(_dtype, word.split("@", 1))) for word in words))
    if sum(map(bool, (kinds, args.sizes, args.random))) > 1:
        raise UsageError("--sizes and --random take the place of the kinds, so give only one.")
    if args.random:
        with as_usage_error("--seed: "):
            return grid.at_random(args.random, dtypes or grid.DTYPES, layouts, seed=args.seed)
    if args.sizes:
        shapes = [grid.sizes(*size) for size in arguments.sizes(args.sizes)]
        return list(grid.cross({"given": shapes}, dtypes, layouts))
    if points := grid.select(kinds, dtypes, layouts):
        return points
    raise UsageError("the sweep has no call of that kind in that dtype. Name a size with --sizes.")


def _dtype(word: str) -> str:
    return "bool" if word.lower() == "bool" else arguments.dtypes([word])[0]


def _describe(point: grid.Point) -> list[str]:
    return [point.name, point.kind, point.dtypes, point.layout]


def _worst(outcomes: Sequence[Outcome], most: int) -> str:
    rows = [
        [*_describe(x.point), *map(tables.duration, (x.numpy, x.ours)), f"{x.ratio:.2f}"]
        for x in sorted(outcomes, key=lambda x: x.ratio)[:most]
    ]
    heads = ["the worst calls", "kind", "dtype", "layout", "NumPy", "ours", "ratio"]
    return tables.columns([heads, *rows])


def _summary(outcomes: Sequence[Outcome]) -> str:
    rows = [["kind", "calls", f"under {LOSS}", "worst", "geometric mean"]]
    for kind in dict.fromkeys([*(x.point.kind for x in outcomes), "all"]):
        ratios = [x.ratio for x in outcomes if kind in (x.point.kind, "all")]
        counts = [str(len(ratios)), str(sum(ratio < LOSS for ratio in ratios))]
        rows.append([kind, *counts, f"{min(ratios):.2f}", f"{geometric_mean(ratios):.2f}"])
    return tables.columns(rows)
