"""The options with which `grade` marks the course's own homework, where right is not enough."""

import argparse
from collections.abc import Callable
from functools import partial

from tiers.cli.arguments import UsageError, as_usage_error
from tiers.grading.forms import PLAIN
from tiers.grading.grade import cores
from tiers.grading.hand_in import HandIn
from tiers.grading.isolation import HandInError, run_isolated
from tiers.learn import puzzles
from tiers.learn.puzzles.catalogue import PUZZLES
from tiers.learn.track import ideas, stages

#: Says what a right hand-in lacks, if anything.
Judge = Callable[[HandIn], str | None]


def prepare(args: argparse.Namespace) -> Judge:
    """Fill in the options that the stage or the puzzle implies, and return its judge."""
    if args.puzzle:
        if args.puzzle not in PUZZLES:
            raise UsageError(f"there is no puzzle {args.puzzle!r}. Try {', '.join(PUZZLES)}.")
        args.files = "*.cu" if args.files == "*" else args.files
        return partial(_over_budget, args.puzzle)
    with as_usage_error():
        stage = stages.stage(args.stage)
    usual = {"function": "gemm", "form": PLAIN, "goal": stage.goal, "dtype": "float32"}
    usual["sizes"] = ["x".join(map(str, stage.shape))]
    usual["threads"] = str(cores() if stage.threaded else 1)
    vars(args).update({name: getattr(args, name) or value for name, value in usual.items()})
    args.files = "*.c" if args.files == "*" else args.files
    args.multiple_of = max(args.multiple_of, stage.multiple_of)
    return partial(ideas.missing, stage=stage)


def _over_budget(puzzle: str, hand_in: HandIn) -> str | None:
    code, no_window = hand_in.source().text, {"MPLBACKEND": "agg"}
    try:
        run_isolated(puzzles.check, puzzle, code, environment=no_window, **hand_in.limits)
    except HandInError as error:
        return str(error).removeprefix("AssertionError: ")
    return None
