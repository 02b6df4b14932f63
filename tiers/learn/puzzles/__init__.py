"""The GPU puzzles: small kernels that must give the right result within a budget.

`catalogue` lists the puzzles. `trial` runs a learner's kernel on the simulator, `mistakes` says why
its result is wrong, `budgets` counts what it asked of memory, and `pictures` draws that. The
starting code and the hints are in the notebook, and no solution is in this package.
"""

from tiers.learn.puzzles import mistakes, pictures
from tiers.learn.puzzles.budgets import MEASURES
from tiers.learn.puzzles.catalogue import PUZZLES
from tiers.learn.puzzles.timing import speed_on_gpu
from tiers.learn.puzzles.trial import Trial, rehearse

__all__ = ["check"]


def check(name: str, code: str) -> None:
    """Judge the CUDA source `code` as an answer to a puzzle, and draw its accesses to memory.

    If the result is right, print its counts beside the budgets, and time it if there is a GPU.

    Raises
    ------
    AssertionError
        If the puzzle is not solved. The message names the first mistake.
    """
    if name not in PUZZLES:
        raise ValueError(f"there is no puzzle {name!r}. Choose from {', '.join(PUZZLES)}.")
    puzzle = PUZZLES[name]
    rehearse(puzzle, code)

    for case in puzzle.cases:
        trial = Trial(puzzle, case, code)
        if mistake := mistakes.find(trial):
            pictures.draw(trial)
            raise AssertionError(f"For {case}:\n{mistake}")

    pictures.draw(trial)
    print(f"The results are right. For {trial.case}:")
    spent = [(MEASURES[x], MEASURES[x].count(trial), most) for x, most in puzzle.budgets.items()]
    for measure, used, most in spent:
        print(f"  {measure.name:<32}{used:>9,}   budget {most:,}")
    if speed := speed_on_gpu(puzzle, code):
        print(speed)
    for measure, used, most in spent:
        if used > most:
            raise AssertionError(f"Too many {measure.name}.\n{measure.explain(trial)}")
