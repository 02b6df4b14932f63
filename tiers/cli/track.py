"""``gemm-tiers track``."""

import argparse
import re
import textwrap
from pathlib import Path

from matplotlib.figure import Figure

from tiers.bench import tables
from tiers.cli.arguments import add_command, as_usage_error
from tiers.learn.track import STAGES, Track, chart
from tiers.learn.track.progress import percent


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the actions and their options."""
    parser.set_defaults(act=_status, file="my_gemm.c")
    actions = parser.add_subparsers(metavar="ACTION")
    begin, check, hint, plot, status = (
        add_command(actions, name, text)
        for name, text in {
            "begin": "go to a stage: add its starting code to your file, and show its task",
            "check": "check and time your file; the exit status is 1 if it is wrong",
            "hint": "show a hint for the stage that you are at",
            "plot": "draw your stages beside the shipped ladder",
            "status": "list the stages and your speeds (the default)",
        }.items()
    )
    for each in (begin, check):
        each.add_argument("stage", nargs="?", type=int, help="1 to 8 (default: where you are)")
    check.add_argument("--untimed", action="store_true", help="only check that it is right")
    hint.add_argument("step", nargs="?", type=int, default=1, help="1, 2 or 3 (default: 1)")
    plot.add_argument("--out", type=Path, help="the picture (default: FILE's name, with .png)")
    acts = {begin: _begin, check: _check, hint: _hint, plot: _plot, status: _status}
    for each, act in acts.items():
        each.set_defaults(act=act)
    for each in (parser, *acts):
        each.add_argument("--file", default=argparse.SUPPRESS, help="(default: my_gemm.c)")


def run(args: argparse.Namespace) -> int:
    """Do the action."""
    with as_usage_error():
        return int(args.act(Track(args.file), args) or 0)


def _begin(track: Track, args: argparse.Namespace) -> None:
    print(_plain(track.begin(args.stage)))
    print("Edit it, and run `gemm-tiers track check`. If you are stuck: `gemm-tiers track hint 1`.")


def _check(track: Track, args: argparse.Namespace) -> int:
    print(outcome := track.check(args.stage, timed=not args.untimed))
    if f"Begin stage {outcome.stage.number + 1}" in outcome.text:
        print(f"To do that, run `gemm-tiers track begin {outcome.stage.number + 1}`.")
    return int(not outcome.ok)


def _hint(track: Track, args: argparse.Namespace) -> None:
    print(_plain(track.hint(args.step)))


def _plot(track: Track, args: argparse.Namespace) -> None:
    figure = Figure(chart.INCHES, layout="constrained")
    track.plot(figure.subplots())
    figure.savefig(path := args.out or track.path.with_suffix(".png"), dpi=130)
    print(f"wrote {path}")


def _status(track: Track, args: argparse.Namespace) -> None:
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
