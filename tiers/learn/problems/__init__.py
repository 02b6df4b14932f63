"""Three problems with no recipe: C that must be right, and reach a share of one core's peak.

`catalogue` defines them, and `judge` tries an answer. No solution is in this package.
"""

from tiers.grading.isolation import HandInError, run_isolated
from tiers.learn.compiler import PRELUDE
from tiers.learn.problems.catalogue import PROBLEMS
from tiers.learn.problems.judge import measure
from tiers.testing.compiler import CompileError, link, saved

__all__ = ["check"]

TOO_SLOW = "It is right, but too slow."
TIME_LIMIT = 120.0  # seconds


def check(name: str, code: str) -> None:
    """Judge C source as an answer to "correlation", "min-plus" or "int8", and print its speed.

    It runs in a process of its own. It may use the lab's `vec`, `load`, `store` and `UNROLLED`.

    Raises
    ------
    AssertionError
        If it is wrong or misses the budget. The message says which.
    """
    if name not in PROBLEMS:
        raise ValueError(f"there is no problem {name!r}. Choose from {', '.join(PROBLEMS)}.")
    problem = PROBLEMS[name]
    try:
        library = link(saved("answer.c", code), PRELUDE)
        rate, peak = run_isolated(measure, problem, str(library), time_limit=TIME_LIMIT)
    except (CompileError, HandInError) as error:
        raise AssertionError(str(error)[:1].upper() + str(error)[1:]) from None
    print(
        f"The results are right. For {problem.describe(problem.timed)} it reaches {rate:.1f} "
        f"GFLOP/s, which is {rate / peak:.1%} of the peak. The budget is {problem.budget:.0%}."
    )
    if rate < problem.budget * peak:
        raise AssertionError(f"{TOO_SLOW} It needs {problem.budget * peak / rate:.2f} times that.")
