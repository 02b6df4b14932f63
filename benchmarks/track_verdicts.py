"""Are the track's verdicts steady? Run it beside a busy process, or let --busy start one.

Each stage's solution must reach its goal in every run. The solution before it, and the untouched
starter, must be wrong or lack the idea in every run. No speed can pass those, so they are untimed.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from tiers.learn.track import STAGES, Stage
from tiers.learn.track.attempt import Attempt
from tiers.learn.track.outcome import judge
from tiers.testing import compiler

SOLUTIONS = sorted((Path(__file__).parents[1] / "notebooks/solutions/track").glob("*.c"))


def is_steady(stage: Stage, runs: int) -> bool:
    """Print a stage's line, and tell whether all of its verdicts were the right ones."""
    solution = Attempt(SOLUTIONS[stage.number - 1], stage, time_limit=600)
    outcomes = [judge(solution, timed=True) for _ in range(runs)]
    shares = sorted(outcome.speed.share for outcome in outcomes if outcome.speed)
    reached = sum(outcome.reached for outcome in outcomes)

    starter = compiler.saved("starter.c", STAGES[0].starting_code)
    others = [Attempt(x, stage, 600) for x in [starter, *SOLUTIONS[: stage.number - 1][-1:]]]
    right = [other for other in others if other.grade(timed=False).ok]
    passed = sum(not other.missing_idea() for other in right for _ in range(runs))
    print(
        f"stage {stage.number}, goal {stage.goal:.0%}: the solution passed {reached} of {runs}, at "
        f"{shares[0]:.0%} to {shares[-1]:.0%}; others passed {passed} of {len(others) * runs}",
        *(outcome for outcome in outcomes if not outcome.reached),
        sep="\n",
        flush=True,
    )
    return reached == runs and not passed


def main() -> int:
    """Try the stages, and return 1 if any verdict was wrong."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", type=int, default=range(1, len(STAGES) + 1))
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--busy", action="store_true", help="keep one core busy meanwhile")
    args = parser.parse_args()
    with subprocess.Popen([sys.executable, "-c", f"while {args.busy}: pass"]) as neighbour:
        try:
            steady = [is_steady(STAGES[number - 1], args.runs) for number in args.stages]
        finally:
            neighbour.kill()
    return int(not all(steady))


if __name__ == "__main__":
    sys.exit(main())
