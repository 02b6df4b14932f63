"""``gemm-tiers track``."""

import argparse
import re
import textwrap
from pathlib import Path

from matplotlib.figure import Figure

from tiers.bench import tables
from tiers.cli.arguments import add_command, as_usage_error
from tiers.learn.track import STAGES, Track, chart
from tiers.learn.track.speed import percent

ACTIONS = {
    "begin": "go to a stage: add its starting code to your file, and show its task",
    "check": "check and time your file; the exit status is 1 if it is wrong",
    "hint": "show a hint for the stage that you are at",
    "plot": "draw your stages beside the shipped ladder",
    "status": "list the stages and your speeds (the default)",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the actions and their options."""
    parser.set_defaults(file="my_gemm.c")
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    begin, check, hint, plot, status = (add_command(actions, *each) for each in ACTIONS.items())
    for each in (begin, check):
        each.add_argument("stage", nargs="?", type=int, help="1 to 8 (default: where you are)")
    check.add_argument("--untimed", action="store_true", help="only check that it is right")
    hint.add_argument("step", nargs="?", type=int, default=1, help="1, 2 or 3 (default: 1)")
    plot.add_argument("--out", type=Path, help="the picture (default: FILE's name, with .png)")
    for each in (parser, begin, check, hint, plot, status):
        each.add_argument("--file", default=argparse.SUPPRESS, help="(default: my_gemm.c)")


@as_usage_error()
def run(args: argparse.Namespace) -> int:
    """Do the action."""
    track = Track(args.file)
    match args.action:
        case "begin":
            print(_plain(track.begin(args.stage)))
            print("Edit it, and run `gemm-tiers track check`. For help: `gemm-tiers track hint 1`.")
        case "check":
            print(outcome := track.check(args.stage, timed=not args.untimed))
            if outcome.reached and outcome.stage is not STAGES[-1]:
                print(f"To do that, run `gemm-tiers track begin {outcome.stage.number + 1}`.")
            return int(not outcome.ok)
        case "hint":
            print(_plain(track.hint(args.step)))
        case "plot":
            figure = Figure(chart.INCHES, layout="constrained")
            track.plot(figure.subplots())
            figure.savefig(path := args.out or track.path.with_suffix(".png"), dpi=130)
            print(f"wrote {path}")
        case _:
            _status(track)
    return 0


def _status(track: Track) -> None:
    progress, lines = track.progress, [["stage", "goal", "your best share of BLAS", ""]]
    for stage in STAGES:
        speed = progress.speeds.get(stage.number)
        here = "you are here" if stage.number == progress.stage and track.path.exists() else ""
        share = percent(speed.share) if speed else "-"
        lines.append([f"{stage.number}. {stage.title}", f"{stage.goal:.0%}", share, here])
    print(tables.columns(lines))
    if not track.path.exists():
        print(f"\nThere is no {track.path} yet. Start with `gemm-tiers track begin 1`.")


def _plain(markdown: str) -> str:
    """Drop the marks that only a notebook would render, and indent the code."""
    parts = re.split(r"(?m)^```.*\n?", markdown)
    parts[::2] = [prose.replace("### ", "").replace("**", "") for prose in parts[::2]]
    parts[1::2] = [textwrap.indent(code, "    ") for code in parts[1::2]]
    return "".join(parts).rstrip()
