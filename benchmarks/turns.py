"""Two ways to compute one result are compared, then timed. Scripts beside this file share it."""

import argparse
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from tiers.bench.timing import Call, Context, Effort, Entrant, at_most, take_turns

EFFORT = Effort(rounds=3, least_rounds=3, block_seconds=0.04)


def thread_counts(description: str) -> list[int]:
    """Read the command line."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--threads", type=int, nargs="+", default=[1], help="(default: 1)")
    return parser.parse_args().threads


def race(
    theirs: Callable[[], Any], ours: Callable[[], Any], threads: int, context: Context = nullcontext
) -> list[float]:
    """Return the best seconds of each, once their results agree. Ours runs inside `context()`."""
    entrants = [Entrant(Call(theirs), threads), Entrant(Call(ours), threads, context)]
    with at_most(threads):
        _assert_agree(*(entrant.start(EFFORT) for entrant in entrants))
        take_turns(entrants, EFFORT)
    return [entrant.seconds for entrant in entrants]


def _assert_agree(expected: Any, found: Any) -> None:
    """Integers must be equal, and floats within 50 roundings of the largest."""
    inexact = np.issubdtype(expected.dtype, np.inexact)
    slack = 50 * np.finfo(expected.dtype).eps * np.abs(expected).max() if inexact else 0
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        raise AssertionError(f"{found.dtype} {found.shape} for {expected.dtype} {expected.shape}")
    if not (np.abs(found - expected) <= slack).all():
        raise AssertionError("the results differ")
