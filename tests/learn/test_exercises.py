"""Each exercise's check accepts the solution, and gives each wrong answer the hint that fits it."""

import re
import runpy
from functools import cache
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from lesson_harness import NOTEBOOKS, Lesson

from tiers.learn import problems, puzzles
from tiers.learn.problems.catalogue import PROBLEMS

FILES = sorted((Path(__file__).parent / "answers").glob("[0-9]*.py"))
WRONG = {file.stem: runpy.run_path(str(file))["WRONG"] for file in FILES}
#: These compile C or CUDA, or start a cluster. The default run tries a few, with one wrong answer.
COSTLY = re.compile(r"(5|6|1[0-2]|1[7-9]|20)\.\d+|3\.2|7\.2|13\.\d|23\.1")
SAMPLE = ("5.2", "6.2", "10.2", "12.1", "13.3", "17.2", "19.1")


def case(stem, number, *answer, index=0):
    quick = not COSTLY.fullmatch(number) or (number in SAMPLE and index <= 1)
    marks, name = [] if quick else [pytest.mark.slow], f"{number}-{index}" if index else number
    return pytest.param(stem, number, *answer, id=name, marks=marks)


EXERCISES = [case(stem, number) for stem in WRONG for number in WRONG[stem]]
ANSWERS = [
    case(stem, number, answer, index=index)
    for stem in WRONG
    for number, answers in WRONG[stem].items()
    for index, answer in enumerate(answers, 1)
]


@cache
def lesson(stem):
    return Lesson(NOTEBOOKS / f"{stem}.ipynb")


@pytest.fixture(autouse=True)
def no_figure_is_left_open():
    yield
    plt.close("all")


@pytest.fixture(autouse=True)
def only_the_answer_is_judged(monkeypatch):
    """No answer here crashes, so none needs a process of its own, and none is held to a speed."""
    monkeypatch.setattr(puzzles, "rehearse", lambda *_: None)
    monkeypatch.setattr(puzzles.pictures, "draw", lambda _: None)  # test_puzzles.py draws them.
    monkeypatch.setattr(problems, "run_isolated", lambda job, *args, **_: job(*args))
    for name, problem in PROBLEMS.items():
        monkeypatch.setitem(PROBLEMS, name, problem._replace(budget=0, timed=problem.cases[3]))


@pytest.mark.parametrize("stem", sorted(path.stem for path in NOTEBOOKS.glob("*.ipynb")))
def test_every_exercise_has_three_wrong_answers(stem):
    assert WRONG[stem].keys() == lesson(stem).checks.keys()
    assert all(len(set(answers)) >= 3 for answers in WRONG[stem].values())


@pytest.mark.parametrize(("stem", "number"), EXERCISES)
def test_the_solution_is_accepted(stem, number):
    said = lesson(stem).attempt(number, lesson(stem).solutions[number])
    assert f"Exercise {number}: solved." in said


@pytest.mark.parametrize(("stem", "number", "answer"), ANSWERS)
def test_a_wrong_answer_gets_its_hint(stem, number, answer):
    said = lesson(stem).attempt(number, answer.code(lesson(stem).solutions[number]))
    assert f"Exercise {number}: not yet." in said
    assert answer.hint in said
