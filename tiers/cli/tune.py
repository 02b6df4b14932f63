"""``gemm-tiers tune``."""

import argparse

from tiers.bench import cpu_record, tables, tuning
from tiers.cli.arguments import UsageError, output_folder, progress
from tiers.core.parallel.threads import default_threads
from tiers.dispatch import auto, profile
from tiers.packed.machine import cpu_name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--dry-run", action="store_true", help="measure, but save nothing")
    action.add_argument("--reset", action="store_true", help="delete the profile")
    about = "measure packed's thresholds instead, and print them as a CPU record"
    action.add_argument("--record", action="store_true", help=about)


def run(args: argparse.Namespace) -> int:
    """Measure the crossovers, show them, and save them as this user's profile."""
    if args.record:
        for line in cpu_record.source():
            print(line, flush=True)
    elif args.reset:
        profile.path().unlink(missing_ok=True)
        print(f"tier='auto' follows its built-in rules: there is no {profile.path()}")
    elif args.dry_run:
        _measure()
    else:
        output_folder(profile.path().parent)
        profile.save(_measure())
        print(f"\nwrote {profile.path()}")
    auto.forget_profile()
    return 0


def _measure() -> profile.Crossovers:
    crossovers: profile.Crossovers = {}
    lines = [["dtype", "threads", "shape", "blas / packed, as sizes rise", "auto takes"]]
    counts = sorted({1, default_threads()})
    print(f"Timing packed against blas on {cpu_name()}. Keep the machine idle.", flush=True)
    for dtype, threads in progress([(x, count) for x in profile.DTYPES for count in counts]):
        try:
            kinds = tuning.race(dtype, threads)
        except ArithmeticError as error:
            raise UsageError(f"nothing was saved, because of {error}") from None
        for kind, races in kinds.items():
            size = crossovers[dtype, kind, threads > 1] = tuning.crossover(races)
            ratios = " ".join(f"{race.ratio:.2f}" for race in races)
            choice = "packed" if size is None else f"blas from m*n*k = {size:,}"
            lines.append([dtype, str(threads), kind, ratios, choice])
    print(f"\n{tables.columns(lines)}")
    return crossovers
