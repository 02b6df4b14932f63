"""``gemm-tiers gpu``."""

import argparse

from tiers import cublas
from tiers.bench import tables
from tiers.bench.gpu_suite import GROUPS
from tiers.cli.arguments import UsageError, chosen, output_folder
from tiers.cli.bench import time_groups
from tiers.gpu import device


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    about = f"(default: all of {', '.join(GROUPS)})"
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=about)
    parser.add_argument("--out", metavar="DIR", default="results", help="(default: results)")


def run(args: argparse.Namespace) -> int:
    """Time the GPU suite."""
    names = chosen(args.groups, "group", GROUPS) or GROUPS
    if why := device.missing() or cublas.missing(None):
        raise UsageError(f"cannot time a GPU: {why}.")
    path = output_folder(args.out) / "gpu.json"
    print(tables.fields([["GPU", device.name()]]))
    return time_groups({name: GROUPS[name] for name in names}, [1], path)
