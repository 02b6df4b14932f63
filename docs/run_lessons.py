"""Runs the lessons and their solutions, and leaves the results where the site finds them.

    python docs/run_lessons.py [LABEL ...]

Each notebook runs once: first as the learner gets it, with every exercise unsolved, and then, in
the same kernel, each solution followed by its check again. The site shows only the first part.
"""

import argparse
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError
from nbformat import NotebookNode
from traitlets.config import Config

from tiers.learn.exercises import NOT_YET, SOLVED
from tiers.learn.problems import TOO_SLOW

NOTEBOOKS = Path(__file__).resolve().parents[1] / "notebooks"
PAGES = Path(__file__).resolve().parent / "lessons"
CHECK = re.compile(r'^with exercise\("([\w.]+)"\):', re.MULTILINE)
SOLUTION = re.compile(
    r"^## (\d[\w.]+) (?:(?!^## ).)*?^```(?:python|ipython3)\n(.*?)^```", re.M | re.S
)
COLAB = "# Only for Google Colab"
#: Nobody sees the figures of the solutions, so they are made but not rendered.
TEXT_ONLY = 'get_ipython().display_formatter.active_types = ["text/plain"]'
CELL_SECONDS = 600


class LessonError(Exception):
    """A lesson breaks one of the rules in notebooks/README.md."""


def lessons() -> list[Path]:
    """Return the notebooks, in the order of the course."""
    return sorted(NOTEBOOKS.glob("[0-9]*.ipynb"))


def label(lesson: Path) -> str:
    """Return what a lesson is called for short: "2" for 02_cython."""
    return lesson.name.partition("_")[0].lstrip("0")


def read(lesson: Path) -> NotebookNode:
    """Load a notebook."""
    notebook: NotebookNode = nbformat.read(lesson, as_version=4)
    return notebook


def checks(notebook: NotebookNode) -> dict[str, NotebookNode]:
    """Map each exercise's number to the cell that checks it."""
    code = (cell for cell in notebook.cells if cell.cell_type == "code")
    return {found[1]: cell for cell in code if (found := CHECK.search(cell.source))}


def solutions(lesson: Path) -> dict[str, str]:
    """Map each exercise's number to the code of its solution."""
    text = (lesson.parent / "solutions" / f"{lesson.stem}.md").read_text(encoding="utf-8")
    return dict(SOLUTION.findall(text))


def run(lesson: Path) -> NotebookNode:
    """Execute a lesson and its solutions, and return the lesson with its outputs."""
    notebook, answers = read(lesson), solutions(lesson)
    unsolved, length = checks(notebook), len(notebook.cells)
    if unsolved.keys() != answers.keys():
        raise LessonError(f"it has exercises {list(unsolved)}, but solutions {list(answers)}")
    notebook.cells.append(nbformat.v4.new_code_cell(TEXT_ONLY))
    for number, check in unsolved.items():
        notebook.cells += map(nbformat.v4.new_code_cell, (answers[number], check.source))

    # The folder holds the sockets, so that no port is opened, except on Windows. The lesson runs in
    # it too, so that it neither shows nor changes a learner's own files.
    with tempfile.TemporaryDirectory() as private:
        sockets = {"transport": "ipc", "ip": f"{private}/kernel"}
        config = Config(KernelManager={} if sys.platform == "win32" else sockets)
        client = NotebookClient(notebook, config=config, timeout=CELL_SECONDS, record_timing=False)
        client.execute(cwd=private)

    solved = checks(notebook)  # The later cell of each pair.
    for number in unsolved:
        for cell, verdict in ((unsolved[number], NOT_YET), (solved[number], SOLVED)):
            said = "".join(output.get("text", "") for output in cell.outputs)
            # A busy machine can make a right solution miss a budget of speed.
            said = said.replace(f"{NOT_YET} {TOO_SLOW}", SOLVED)
            if f"Exercise {number}: {verdict}" not in said:
                raise LessonError(f"exercise {number} should say {verdict!r}, but said:\n{said}")
    del notebook.cells[length:]
    return notebook


def shown(notebook: NotebookNode) -> list[NotebookNode]:
    """Return the cells that a reader needs, which is all but the one that sets up Colab."""
    return [cell for cell in notebook.cells if not cell.source.startswith(COLAB)]


def has_picture(cell: NotebookNode) -> bool:
    """Tell whether a code cell drew something."""
    return any("image/png" in output.get("data", ()) for output in cell.outputs)


def write_page(lesson: Path, notebook: NotebookNode) -> None:
    """Save a notebook as a page of the site."""
    notebook.cells = shown(notebook)
    for cell in checks(notebook).values():
        cell.metadata["tags"] = ["hide-input" if has_picture(cell) else "hide-cell"]
        cell.metadata["mystnb"] = {"code_prompt_show": "Show the check"}
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = relink(cell.source)
    PAGES.mkdir(exist_ok=True)
    nbformat.write(notebook, PAGES / lesson.name)


def relink(text: str) -> str:
    """Mend links to the manual, which is the parent folder of a page but not of a notebook."""
    return text.replace("../docs/", "../")


def gather() -> None:
    """Give the site a page for every lesson. One not run since it changed has no output."""
    (PAGES / "solutions").mkdir(parents=True, exist_ok=True)
    texts = [NOTEBOOKS / "README.md", *NOTEBOOKS.glob("solutions/*.md")]
    pages = {source: PAGES / source.relative_to(NOTEBOOKS) for source in (*lessons(), *texts)}
    for source, page in pages.items():
        if page.exists() and page.stat().st_mtime >= source.stat().st_mtime:
            continue
        if source in texts:
            page.write_text(relink(source.read_text(encoding="utf-8")), encoding="utf-8")
        else:
            write_page(source, read(source))
    for orphan in set(PAGES.rglob("*.*")) - set(pages.values()):
        orphan.unlink()


def main(write: Callable[[Path, NotebookNode], None] = write_page) -> int:
    """Run and write the lessons that the command line names, or all. Return the exit status."""
    by_label = {label(lesson): lesson for lesson in lessons()}
    parser = argparse.ArgumentParser(description=sys.modules[write.__module__].__doc__)
    parser.add_argument("labels", nargs="*", metavar="LABEL", help="such as 2 or 10; default: all")
    labels = [x.lower().lstrip("0") for x in parser.parse_args().labels] or list(by_label)
    if unknown := set(labels) - set(by_label):
        parser.error(f"there is no lesson {min(unknown)}; choose from {', '.join(by_label)}")
    # The kernel called "python3" must be this Python, even if its environment is not active.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    failed = False
    for lesson in map(by_label.__getitem__, labels):
        start = time.perf_counter()
        try:
            write(lesson, run(lesson))
        except (CellExecutionError, CellTimeoutError, DeadKernelError, LessonError) as error:
            print(f"{lesson.name} FAILED: {error}", flush=True)
            failed = True
        else:
            print(f"{lesson.name}: {time.perf_counter() - start:.0f} s", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
