"""``gemm-tiers sweep``."""

from __future__ import annotations

import argparse
from collections.abc import Collection, Sequence
from statistics import geometric_mean

from tiers.bench import tables
from tiers.bench.sweep import grid, race
from tiers.bench.sweep.race import Outcome
from tiers.cli import arguments
from tiers.cli.arguments import UsageError, as_usage_error
from tiers.cli.bench import progress
from tiers.packed.machine import cpu_name

#: The summary counts the calls whose ratio is under this.
LOSS = 0.85


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument(
        "kinds", nargs="*", metavar="KIND", help=f"(default: all) {', '.join(grid.KIND_NAMES)}"
    )
    for option, metavar, about in [
        ("--sizes", "SIZE", "N or MxNxK, in place of the kinds"),
        ("--dtype", "DTYPE", "such as int8, bool, or uint8@float32 for a pair (default: all)"),
        ("--layouts", "LAYOUT", f"(default: all) {', '.join(grid.LAYOUTS)}"),
        ("--threads", "N", "thread counts (default: 1)"),
    ]:
        parser.add_argument(option, nargs="+", action="extend", metavar=metavar, help=about)
    parser.add_argument(
        "--random", type=int, metavar="N", help="this many random shapes, in place of the kinds"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of --random (default: 0)")
    ours = parser.add_mutually_exclusive_group()
    ours.add_argument("--tier", default="auto", metavar="NAME", help="(default: auto)")
    ours.add_argument(
        "--accelerate", action="store_true", help="race numpy.matmul inside tiers.accelerate()"
    )
    parser.add_argument(
        "--rounds", type=int, default=3, metavar="N", help="more resist more noise (default: 3)"
    )
    parser.add_argument(
        "--worst", type=int, default=25, metavar="N", help="how many calls to list (default: 25)"
    )


def run(args: argparse.Namespace) -> int:
    """Race the selected calls and print the worst. The status is 1 if a result was wrong."""
    if args.rounds < 1 or args.worst < 1:
        raise UsageError("--rounds and --worst take a whole number from 1.")
    points, status = _points(args), 0
    entrant = race.accelerated() if args.accelerate else race.on_tier(args.tier.strip().lower())
    for threads in arguments.thread_counts(args.threads or ["1"]):
        with as_usage_error():
            outcomes = [
                outcome
                for group in progress(race.groups(points))
                for outcome in race.run(group, entrant, threads, args.rounds)
            ]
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
    kinds = _chosen(args.kinds, "KIND", grid.KIND_NAMES)
    layouts = _chosen(args.layouts, "--layouts", grid.LAYOUTS)
    words = arguments.items(args.dtype, "--dtype", lower=False) if args.dtype else []
    dtypes = list(dict.fromkeys("@".join(map(_dtype, word.split("@", 1))) for word in words))
    if args.sizes and kinds:
        raise UsageError("--sizes takes the place of the kinds, so give one or the other.")
    if args.random is not None:
        if args.sizes or kinds:
            raise UsageError("--random takes the place of the kinds and --sizes, so give only one.")
        if args.random < 1 or args.seed < 0:
            raise UsageError("--random takes a whole number from 1, and --seed one from 0.")
        return grid.at_random(args.random, dtypes, layouts, seed=args.seed)
    if args.sizes:
        shapes = [grid.sizes(*size) for size in arguments.sizes(args.sizes)]
        return list(grid.cross({"given": shapes}, dtypes, layouts))
    if points := grid.select(kinds, dtypes, layouts):
        return points
    raise UsageError("the sweep has no call of that kind in that dtype. Name a size with --sizes.")


def _dtype(word: str) -> str:
    return "bool" if word.lower() == "bool" else arguments.dtypes([word])[0]


def _chosen(words: Sequence[str] | None, option: str, known: Collection[str]) -> list[str]:
    names = arguments.items(words, option) if words else []
    for name in names:
        if name not in known:
            raise UsageError(f"{option} has no {name!r}. Choose from {', '.join(known)}.")
    return names


def _describe(point: grid.Point) -> list[str]:
    return [point.name, point.kind, point.dtypes, point.layout]


def _worst(outcomes: Sequence[Outcome], count: int) -> str:
    rows = [
        [*_describe(x.point), *map(tables.duration, (x.numpy, x.ours)), f"{x.ratio:.2f}"]
        for x in sorted(outcomes, key=lambda x: x.ratio)[:count]
    ]
    heads = ["the worst calls", "kind", "dtype", "layout", "NumPy", "ours", "ratio"]
    return tables.columns([heads, *rows])


def _summary(outcomes: Sequence[Outcome]) -> str:
    rows = [["kind", "calls", f"under {LOSS}", "worst", "geometric mean"]]
    for kind in dict.fromkeys([*(x.point.kind for x in outcomes), "all"]):
        ratios = [x.ratio for x in outcomes if kind in (x.point.kind, "all")]
        counts = [len(ratios), sum(ratio < LOSS for ratio in ratios)]
        rows.append(
            [kind, *map(str, counts), f"{min(ratios):.2f}", f"{geometric_mean(ratios):.2f}"]
        )
    return tables.columns(rows)
