"""``gemm-tiers gpu``."""

import argparse

from tiers import cublas
from tiers.bench import gpu_suite, hardware, results
from tiers.bench.records import Record
from tiers.cli.arguments import UsageError, items, output_folder
from tiers.cli.plot import write_plots
from tiers.gpu import device


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    about = f"(default: all of {', '.join(gpu_suite.GROUPS)})"
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=about)
    parser.add_argument("--out", metavar="DIR", default="results", help="(default: results)")


def run(args: argparse.Namespace) -> int:
    """Time the GPU suite. The status is 1 if a result of ours was wrong or missing."""
    names = items(args.groups, "GROUP") if args.groups else list(gpu_suite.GROUPS)
    if unknown := [name for name in names if name not in gpu_suite.GROUPS]:
        raise UsageError(
            f"unknown group {unknown[0]!r}. Choose from {', '.join(gpu_suite.GROUPS)}."
        )
    if why := device.missing() or cublas.missing(None):
        raise UsageError(f"cannot time a GPU: {why}.")
    path = output_folder(args.out) / "gpu.json"

    print(f"{device.name()}. Above 1 we are faster than the peer (lowest-highest round).")
    records: list[Record] = []
    for name in dict.fromkeys(names):
        group = gpu_suite.GROUPS[name]
        own = [record for case in group.cases for record in gpu_suite.run_case(name, group, case)]
        print(f"\n{gpu_suite.table(name, group, own)}", flush=True)
        records += own
    machine = hardware.describe([1], gpu=True)
    results.save(path, records, machine)
    print(f"\n{gpu_suite.overall(records)}\nwrote {path}")
    write_plots(records, machine, path, ["ratios"])
    # A named tier may decline, as cublas does bfloat16 on an old GPU. `auto` has to do every case.
    due = [x for x in records if x.subject == "auto" or x.status != "unsupported"]
    return int(any(not x.ok for x in due if x.role == "tier"))
