"""The puzzles' judge. `test_exercises.py` tries the solutions and the wrong answers."""

import dataclasses
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from gpu import double
from lesson_harness import NOTEBOOKS, Lesson

from tiers.learn import puzzles
from tiers.learn.puzzles import trial
from tiers.learn.puzzles.catalogue import PUZZLES
from tiers.learn.puzzles.puzzle import Case

LESSONS = [Lesson(NOTEBOOKS / f"{stem}.ipynb") for stem in ("12_gpu_puzzles", "17_attention")]
CODES = [
    (lesson.statements[position - 1].value.value, lesson.solutions[number].split('"""')[1])
    for lesson in LESSONS
    for number, (position, _) in lesson.checks.items()
]
STARTS = {name: start for name, (start, _) in zip(PUZZLES, CODES, strict=True)}
SOLUTIONS = {name: solution for name, (_, solution) in zip(PUZZLES, CODES, strict=True)}


@pytest.fixture(autouse=True)
def no_figure_is_left_open():
    yield
    plt.close("all")


@pytest.fixture
def unrehearsed(monkeypatch):
    """For kernels that neither crash nor hang, this saves starting a process."""
    monkeypatch.setattr(puzzles, "rehearse", lambda *_: None)


def edited(name, changes):
    code = SOLUTIONS[name]
    for old, new in changes.items():
        assert old in code
        code = code.replace(old, new)
    return code


@pytest.mark.slow
@pytest.mark.parametrize("name", PUZZLES)
def test_the_starting_code_is_refused_with_a_picture_and_no_line_of_the_answer(name, unrehearsed):
    with pytest.raises(AssertionError) as refusal:
        puzzles.check(name, STARTS[name])
    assert plt.get_fignums()
    answer = {line.strip() for line in SOLUTIONS[name].splitlines() if line not in STARTS[name]}
    answer -= {"}"}
    package = "".join(x.read_text("utf-8") for x in Path(puzzles.__file__).parent.glob("*.py"))
    assert answer
    assert not [line for line in answer if line in str(refusal.value) + package]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("banks", {"[33]": "[32]", "b_tile[y][x]": "b_tile[y][x ^ y]", "[x][l]": "[x][l ^ x]"}),
        (
            "barriers",
            {"__syncthreads();  // Every": "//", "a_tile[y][x]": "__syncthreads(); a_tile[y][x]"},
        ),
        (
            "double buffering",
            {
                "a_tile[now][y][x] = a_next;": "if (next < k) a_tile[now][y][x] = a_next;",
                "b_tile[now][y][x] = b_next;": "if (next < k) b_tile[now][y][x] = b_next;",
            },
        ),
    ],
)
def test_another_right_answer_is_accepted(name, changes, unrehearsed):
    puzzles.check(name, edited(name, changes))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("edges", {"sum = 0;": "sum = 0"}, r"does not compile:(?s:.*)kernel\.cu:[67]"),
        ("edges", {", int k)": ")", "float sum": "int k = 8; float sum"}, "Keep the arguments"),
        ("edges", {"float sum": "__builtin_trap(); float sum"}, "crashed"),
        ("edges", {"a[row * k + l]": "a[row * k + l - 1]"}, "before the start of a"),
        ("edges", {"c[row * n + col] = sum;": ""}, "No thread stores anything"),
        ("coalescing", {"l += 32": "l + 32"}, "never ends"),
        ("shared tile", {"__shared__": ""}, "Nothing is in shared memory"),
        ("shared tile", {"a_tile[y][x] =": "a_tile[y][0] ="}, "write the same word of a_tile"),
        ("shared tile", {"y * n + col": "y * n + x"}, "No thread loads columns 16 to 47 of b"),
        ("indexing", {"blockDim.y": "blockDim.x"}, "an index is too large"),
        ("double buffering", {"next < k ?": "next <= k ?"}, "a next step, which does not exist"),
        ("shared tile", {"[y][l]": "[y][l / 2]", "[l][x]": "[l / 2][x]"}, "lack .* and hold"),
        ("indexing", {"c[row": "for (col = 0; col < n; ++col) c[row"}, "stores by one thread"),
    ],
)
def test_any_mistake_gets_a_message_and_spares_the_notebook(name, changes, words, monkeypatch):
    monkeypatch.setattr(trial, "SECONDS", 0.5)
    if name in ("shared tile", "indexing", "double buffering"):  # These neither crash nor hang.
        monkeypatch.setattr(puzzles, "rehearse", lambda *_: None)
    with pytest.raises(AssertionError, match=words):
        puzzles.check(name, edited(name, changes))


def test_the_timeline_of_a_race_is_not_empty(unrehearsed):
    with pytest.raises(AssertionError, match="No barrier lies between"):
        puzzles.check("shared tile", edited("shared tile", {"__syncthreads();": ""}))
    assert any(lines.get_segments() for lines in plt.gca().collections)


def test_an_unknown_puzzle_is_refused_with_the_names():
    with pytest.raises(ValueError, match="indexing, edges"):
        puzzles.check("index", "")


@pytest.fixture
def gpu(monkeypatch, unrehearsed):
    """The stand-in for a GPU, with a product to time that is small enough for it."""
    small = dataclasses.replace(PUZZLES["edges"], timed=Case(40, 70, 9))
    monkeypatch.setitem(PUZZLES, "edges", small)
    with double.installed() as cupy:
        yield cupy


def test_with_a_gpu_a_right_answer_is_timed(gpu, capsys):
    puzzles.check("edges", SOLUTIONS["edges"])
    assert "On the Test double, m = 40, n = 70, k = 9: " in capsys.readouterr().out
    assert {grid for *_, grid in gpu.state.launches} == {(3, 5)}


@pytest.mark.slow
def test_with_a_gpu_attention_is_timed_too(gpu, capsys, monkeypatch):
    small = dataclasses.replace(PUZZLES["one pass"], timed=Case(192, 9, 16, scale=1 / 16))
    monkeypatch.setitem(PUZZLES, "one pass", small)
    puzzles.check("one pass", SOLUTIONS["one pass"])
    assert "On the Test double, m = 192, n = 9, k = 16: " in capsys.readouterr().out


@pytest.mark.slow
def test_a_wrong_result_on_the_gpu_is_not_timed(gpu, capsys):
    with pytest.raises(AssertionError, match="On the GPU the result is wrong"):
        puzzles.check("edges", edited("edges", {"l < k": "l < 8"}))
    assert "GFLOP" not in capsys.readouterr().out
