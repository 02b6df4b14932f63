"""Each week's command in docs/instructors.md passes that week's solution, and not its starter."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from tiers.cli import main
from tiers.grading.assessment import Assessment
from tiers.learn.track import Track
from tiers.testing import compiler

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/instructors.md").read_text("utf-8")
OPTIONS = dict(re.findall(r"(?m)^\| (\d)\..*`(--.*)` \|$", PAGE))
TRACK = sorted(ROOT.glob("notebooks/solutions/track/*.c"))


def graded(week, monkeypatch):
    """Return each hand-in's status, diagnosis and note. No test may depend on their speed."""
    monkeypatch.setattr(Assessment, "time", lambda self: None)
    main(["grade", "class", *shlex.split(OPTIONS[str(week)]), "--time-limit", "600"])
    rows = json.loads(Path("results/grades.json").read_bytes())["results"]
    return {x["name"]: f"{x['status']} {x['diagnosis']} {x['note']}".strip() for x in rows}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("class").mkdir()


@pytest.mark.slow
@pytest.mark.parametrize(("week", "first", "last"), [(1, 1, 2), (2, 3, 4), (3, 5, 8)])
def test_a_week_of_the_track(monkeypatch, week, first, last):
    if last == 8 and compiler.refusal([compiler.OPENMP]):
        pytest.skip("the compiler has no OpenMP")
    shutil.copy(TRACK[last - 1], "class/solution.c")
    if first > 1:
        shutil.copy(TRACK[first - 2], "class/starter.c")
    Track("class/starter.c").begin(last)
    rows = graded(week, monkeypatch)
    assert rows["solution"] == "passed"
    # The last week's starter is wrong, as it has no code for the edges.
    lacks = f"failed technique missing The idea of stage {first}"
    assert rows["starter"].startswith(("failed", "crash") if week == 3 else lacks)


@pytest.mark.slow
def test_the_week_of_the_gpu(monkeypatch):
    (lesson,) = ROOT.glob("notebooks/*_gpu_puzzles.ipynb")
    cells = json.loads(lesson.read_bytes())["cells"]
    texts = {
        "starter": "".join(line for cell in cells for line in cell["source"]),
        "solution": (lesson.parent / f"solutions/{lesson.stem}.md").read_text("utf-8"),
    }
    for name, text in texts.items():
        code = text.partition("REGISTER_TILE = ")[2].split('"""')[1]
        Path(f"class/{name}.cu").write_text(code, "utf-8")
    rows = graded(4, monkeypatch)
    assert rows["solution"] == "passed"
    assert rows["starter"].startswith("failed technique missing Too many")
