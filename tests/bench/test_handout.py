"""The students' copy has every lesson, no solution, and no link that leads nowhere."""

import json
import re
from pathlib import Path

import pytest

from tiers.cli import main

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("handout")
    assert main(["handout", str(folder), "--from", str(ROOT)]) == 0
    return folder


def cells(lesson, kind):
    found = json.loads(lesson.read_bytes())["cells"]
    return ["".join(cell["source"]) for cell in found if cell["cell_type"] == kind]


def test_every_lesson_keeps_its_code_and_all_text_but_the_pointers_to_solutions(copy):
    lessons = sorted(ROOT.glob("notebooks/[0-9]*.ipynb"))
    assert lessons
    for lesson in lessons:
        ours = copy / "notebooks" / lesson.name
        assert cells(ours, "code") == cells(lesson, "code")
        kept = "\n\n".join(cells(ours, "markdown"))
        paragraphs = "\n\n".join(cells(lesson, "markdown")).split("\n\n")
        assert all(x.strip() in kept for x in paragraphs if not re.search(r"solutions|]\(", x))


def test_no_solution_is_in_it(copy):
    files = [path for path in copy.rglob("*") if path.is_file()]
    assert not [x for x in files if {"solutions", "tests", ".git"} & set(x.relative_to(copy).parts)]
    assert not [x for x in files if x.suffix == ".so" or x.name.startswith("my_gemm")]


def test_nothing_points_to_the_solutions_or_to_the_edition(copy):
    pointer = re.compile(r"solutions/|the\s+solutions|\bedition\b", re.IGNORECASE)
    pages = [*copy.rglob("*.md"), *copy.rglob("*.ipynb"), copy / "Makefile"]
    assert [x.name for x in pages if pointer.search(x.read_text(encoding="utf-8"))] == []
    assert "make.py install" in (copy / "Makefile").read_text(encoding="utf-8")


def test_every_link_leads_somewhere(copy):
    pages = {page: page.read_text(encoding="utf-8") for page in copy.rglob("*.md")}
    pages |= {page: "\n".join(cells(page, "markdown")) for page in copy.rglob("*.ipynb")}
    links = [
        page.parent / target
        for page, text in pages.items()
        for target in re.findall(r"]\(([^():#\s]+)[#)]", re.sub(r"(?s)```.*?```", "", text))
    ]
    assert len(links) > 20
    assert [link for link in links if not link.exists()] == []


def test_it_has_what_the_build_and_make_notebooks_need(copy):
    sources = [
        x for x in ROOT.glob("tiers/**/*") if x.suffix in (".py", ".pyx", ".h", ".cu", ".md")
    ]
    needed = [*sources, *ROOT.glob("docs/jupyterlab/*"), ROOT / "setup.py"]
    assert all((copy / x.relative_to(ROOT)).read_bytes() == x.read_bytes() for x in needed)


def test_an_instructors_outputs_and_own_files_stay_behind(command):
    text = "Try it. The answer is in\n[a.md](solutions/a.md). Then [read](../gone.md) on."
    code = {"cell_type": "code", "source": "x", "outputs": ["42"], "execution_count": 1}
    Path("clone/notebooks").mkdir(parents=True)
    Path("clone/notebooks/README.md").write_text("Lessons")
    Path("clone/notebooks/my_gemm.c").write_text("solved")
    lesson = {"cells": [{"cell_type": "markdown", "source": text}, code]}
    Path("clone/notebooks/01_a.ipynb").write_text(json.dumps(lesson))
    assert command("handout", "new/copy", "--from", "clone")[0] == 0
    assert sorted(x.name for x in Path("new/copy/notebooks").iterdir()) == [
        "01_a.ipynb",
        "README.md",
    ]
    prose, code = json.loads(Path("new/copy/notebooks/01_a.ipynb").read_text("utf-8"))["cells"]
    assert (prose["source"], code["outputs"]) == (["Try it. Then read on."], [])


def test_nothing_is_overwritten(refusal):
    Path("mine").mkdir()
    Path("mine/notes").write_text("")
    assert "exists already" in refusal("handout", "mine", "--from", ROOT)
    assert "has no lessons" in refusal("handout", "new", "--from", "mine")
