"""Runs the lessons, and writes them with their output to docs/edition.

The edition is Markdown and PNG, which any repository browser shows. It is kept in git, so that the
course can be read before anything is installed. The exercises in it are unsolved.
"""

import base64
import io
import platform
import re
import sys
import tempfile
from pathlib import Path

import run_lessons
from nbformat import NotebookNode
from PIL import Image

import tiers
from tiers.core.parallel.threads import default_threads
from tiers.packed.machine import cpu_name

ROOT = run_lessons.NOTEBOOKS.parent
EDITION = ROOT / "docs" / "edition"
#: Every renewal stays in git's history, so the edition must be small.
MOST_BYTES = 4_000_000
#: Enough for plots, and it makes their files about a third of the size.
COLOURS = 64

INDEX = """\
# The course, with its output

These are the lessons as they ran on one machine, which each page names. Your own numbers will
differ. To run them and solve the exercises, [open the notebooks](../../notebooks/README.md).

{table}

`make edition` writes these pages again. Do not edit them by hand.
"""


def write_page(lesson: Path, notebook: NotebookNode) -> None:
    """Save an executed lesson as Markdown, with its figures in a folder beside it."""
    figures = EDITION / "figures"
    figures.mkdir(parents=True, exist_ok=True)
    for old in figures.glob(f"{lesson.stem}-*.png"):
        old.unlink()

    parts, checks = [], run_lessons.checks(notebook).values()
    for number, cell in enumerate(run_lessons.shown(notebook)):
        if cell.cell_type == "markdown":
            parts.append(relink(cell.source))
        elif cell not in checks or run_lessons.has_picture(cell):
            language = "cython" if cell.source.startswith("%%cython") else "python"
            parts.append(fenced(cell.source, language))
            for nth, output in enumerate(merged(cell.outputs)):
                parts.append(render(output, figures / f"{lesson.stem}-{number}-{nth}.png"))

    title, _, text = "\n\n".join(parts).partition("\n")
    source = f"[the notebook](../../notebooks/{lesson.name})"
    stamp = f"*The output of {source} on {machine()}. [All lessons](README.md).*"
    (EDITION / f"{lesson.stem}.md").write_text(f"{title}\n\n{stamp}\n{text}\n", encoding="utf-8")


def machine() -> str:
    """Name what the timings depend on."""
    return (
        f"{cpu_name()} with {default_threads()} threads, {platform.system()}, "
        f"Python {platform.python_version()} and gemm-tiers {tiers.__version__}"
    )


def merged(outputs: list[NotebookNode]) -> list[NotebookNode]:
    """Join what was printed in pieces, and drop stderr, which holds only progress bars."""
    kept: list[NotebookNode] = []
    for output in outputs:
        if output.get("name") == "stderr":
            continue
        if kept and "text" in output and "text" in kept[-1]:
            kept[-1].text += output.text
        else:
            kept.append(output)
    return kept


def render(output: NotebookNode, figure: Path) -> str:
    """Return one output as Markdown. A picture is saved as `figure`."""
    data = output.get("data", {})
    if "image/png" in data:
        picture = Image.open(io.BytesIO(base64.b64decode(data["image/png"]))).convert("RGB")
        picture.quantize(COLOURS, Image.Quantize.MAXCOVERAGE).save(figure, optimize=True)
        return f"![The figure that this cell draws](figures/{figure.name})"
    if "text/markdown" in data:
        return without_local_paths(data["text/markdown"])
    if "text/html" in data and data["text/plain"].startswith("<IPython"):
        return "*This output is interactive. Run the notebook to see it.*"
    return fenced(without_local_paths(data.get("text/plain", output.get("text", ""))), "text")


def fenced(text: str, language: str) -> str:
    return f"````{language}\n{text.rstrip()}\n````"


def without_local_paths(text: str) -> str:
    """Replace the folders that are particular to this machine. One may lie inside the next."""
    text = text.replace(f"{sys.prefix}/", ".venv/").replace(f"{ROOT}/", "")
    text = re.sub(rf"{re.escape(tempfile.gettempdir())}/[^/\s]+", "TEMP", text)
    return text.replace(f"{Path.home()}/", "~/")


def relink(text: str) -> str:
    """Point a link to a lesson at its page, and any other link at the same file as before."""

    def target(link: re.Match[str]) -> str:
        path = (run_lessons.NOTEBOOKS / link[1]).resolve()
        if path.suffix == ".ipynb":
            return f"]({path.stem}.md"
        return f"](../../{path.relative_to(ROOT).as_posix()}"

    return re.sub(r"\]\(([\w./-]+\.\w+)(?=[#)])", target, text)


def write_index() -> None:
    """List the lessons as notebooks/README.md does, and remove the pages of any that are gone."""
    EDITION.mkdir(exist_ok=True)
    stems = {lesson.stem for lesson in run_lessons.lessons()}
    for file in [*EDITION.glob("[0-9]*.md"), *EDITION.glob("figures/*")]:
        if file.stem.partition("-")[0] not in stems:
            file.unlink()
    readme = (run_lessons.NOTEBOOKS / "README.md").read_text(encoding="utf-8")
    table = re.search(r"(?m)^\| \| lesson .*(?:\n\|.*)+", readme)
    assert table, "notebooks/README.md has no table of lessons"
    (EDITION / "README.md").write_text(INDEX.format(table=relink(table[0])), encoding="utf-8")


def main() -> int:
    """Renew the lessons that the command line names, or all, and return the exit status."""
    status = run_lessons.main(write_page)
    write_index()
    size = sum(file.stat().st_size for file in EDITION.rglob("*.*"))
    print(f"docs/edition has {size / 1e6:.1f} MB, of the {MOST_BYTES / 1e6:g} MB that it may have.")
    return status or int(size > MOST_BYTES)


if __name__ == "__main__":
    sys.exit(main())
