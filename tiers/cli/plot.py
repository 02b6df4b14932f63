"""``gemm-tiers plot``."""

import argparse
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tiers.bench import figures, results
from tiers.bench.hardware import Machine
from tiers.bench.records import Record
from tiers.bench.style import Picture
from tiers.cli.arguments import UsageError, as_usage_error, output_folder
from tiers.dispatch.storage import write_atomically


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("result", metavar="RESULT.json", help="a file that `bench` wrote")
    about = (
        "only this plot: speed against size, a bar for each step of the ladder, both as an "
        "overview, ratios to the best peer, scaling with threads, or the roofline (default: all)"
    )
    parser.add_argument("--kind", choices=figures.KINDS, help=about)
    about = "draw the ratios of every subject to this one (default: to the best peer)"
    parser.add_argument("--baseline", metavar="NAME", help=about)
    parser.add_argument("--out", metavar="DIR", help="where to write (default: beside the file)")


def run(args: argparse.Namespace) -> int:
    """Draw from the file alone, so that the plots are those of the machine that measured."""
    path = Path(args.result).expanduser()
    try:
        with as_usage_error():
            records, machine = results.load(path)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}.") from None
    result = output_folder(args.out or path.parent) / path.name
    if kind := args.kind or (args.baseline and "ratios"):
        with as_usage_error(f"{path}: "):
            _write(figures.draw(records, kind, machine, args.baseline), result, kind)
    elif not write_plots(records, machine, result, list(figures.KINDS)):
        raise UsageError(f"{path} has nothing to draw.")
    return 0


def write_plots(records: Sequence[Record], machine: Machine, result: Path, kinds: list[str]) -> int:
    """Write the plots that the records allow, named after `result`, and return how many."""
    written = 0
    for kind in kinds:
        with suppress(figures.NothingToDrawError):
            _write(figures.draw(records, kind, machine), result, kind)
            written += 1
    return written


def _write(picture: Picture, result: Path, kind: str) -> None:
    ending = ".png" if kind == "overview" else f"-{kind}.png"
    write_atomically(path := result.with_name(result.stem + ending), picture.png())
    print(f"wrote {path}")
