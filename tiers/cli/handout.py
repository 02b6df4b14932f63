"""``gemm-tiers handout``: a copy of the course for students, without the solutions."""

import argparse
import json
import os
import re
import shutil
import tempfile
from pathlib import Path
from urllib.parse import unquote

import tiers
from tiers.bench.tables import plain
from tiers.cli.arguments import UsageError, output_folder

# Only what is listed is copied, so nothing else in an instructor's checkout can slip in. The tests
# stay behind because they hold answers to the exercises, and so does the history.
COPIED = (
    *("Makefile", "make.py", "MANIFEST.in", "pyproject.toml", "setup.*", ".gitignore"),
    *("CONTRIBUTING.md", ".devcontainer/*", "notebooks/README.md", "notebooks/[0-9]*.ipynb"),
    *("docs/*.md", "docs/guide/*.md", "docs/results/*", "docs/jupyterlab/*", "tiers/**/*"),
)
LEFT_OUT = ("docs/solutions.md", "docs/instructors.md", "docs/index.md", "*.so", "*.py[cd]")
README = """\
# gemm-tiers: the students' copy

A course on fast matrix multiplication, with the library that it explains. You need Python 3.11 or
later, and on Linux and macOS a C and C++ compiler. The first command compiles for a few minutes.

```sh
python make.py notebooks   # open the lessons
python make.py bench       # time every step of the ladder on this machine
```

Begin with [the list of lessons](notebooks/README.md). Before you hand in a file,
[check it](docs/guide/checking.md) with `gemm-tiers check`, in JupyterLab's terminal.
This copy has no solutions and no tests, so `make test` and `make docs` do not work in it.
"""
LINK = re.compile(r"!?\[([^][]*)]\(([^()\s#]+)(#[^()\s]*)?\)")
# A sentence goes on until a full stop that is followed by a space, or until the paragraph ends.
IN_SENTENCE = r"(?:(?![.?!]\s|\n\s*\n|\n[-|#]).)*"
POINTER = r"(?:]\([^()\s]*\bsolutions[/.]|`solutions`|\b[Tt]he\s+solutions\b|docs/edition)"
#: A row of a table, or a sentence, that points to the solutions or to the lessons with output.
TO_ANSWERS = re.compile(
    rf"(?<=\n)\|[^\n]*{POINTER}[^\n]*\n"
    rf"|(?:^|(?<=[.?!]) |(?<=\n))(?=[A-Z]){IN_SENTENCE}{POINTER}{IN_SENTENCE}[.?!]?",
    re.DOTALL,
)
#: The Makefile's rule for that edition, its line of help, and its name in a list.
MAKE_EDITION = re.compile(r"(?m)^edition:.*\n(\t.*\n)+\n|^.*make edition.*\n| edition,?(?= )")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("out", metavar="DIR", help="a new or empty folder")
    about = "a clone of gemm-tiers (default: the one that this command runs from)"
    parser.add_argument("--from", dest="source", metavar="CLONE", help=about)


def run(args: argparse.Namespace) -> int:
    """Write the copy under another name and then rename it, so that it is whole or absent."""
    source = Path(args.source or Path(tiers.__file__).parents[1]).expanduser().resolve()
    out = Path(args.out).expanduser().resolve()
    if not (source / "notebooks/README.md").is_file():
        raise UsageError(f"{source} has no lessons. Name a clone of gemm-tiers with --from.")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{args.out} exists already. Name a new or empty folder.")
    found = (path for pattern in COPIED for path in source.glob(pattern) if path.is_file())
    files = [x.relative_to(source) for x in found if not any(map(x.match, LEFT_OUT))]
    with tempfile.TemporaryDirectory(dir=output_folder(out.parent)) as folder:
        copy = Path(folder, "copy")
        for file in files:
            (copy / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source / file, copy / file)
        (copy / "README.md").write_text(README, encoding="utf-8")
        for page in (x for x in copy.rglob("*.md") if not x.is_relative_to(copy / "tiers")):
            text = page.read_text(encoding="utf-8").partition("\n## Writing a lesson")[0]
            page.write_text(_for_students(text, page), encoding="utf-8")
        for file in copy.glob("Makefile"):
            file.write_bytes(MAKE_EDITION.sub("", file.read_text(encoding="utf-8")).encode())
        for lesson in (lessons := list(copy.glob("notebooks/*.ipynb"))):
            _clean_lesson(lesson)
        if out.exists():  # Windows will not replace even an empty folder.
            out.rmdir()
        copy.rename(out)
    print(f"wrote {len(lessons)} lessons, the library and its manual to {plain(args.out)}")
    return 0


def _clean_lesson(path: Path) -> None:
    """Clear its outputs, which may show an instructor's own answers, and mend its text."""
    notebook = json.loads(path.read_bytes())
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            cell.update(outputs=[], execution_count=None)
        else:
            cell["source"] = _for_students("".join(cell["source"]), path).splitlines(keepends=True)
    notebook["cells"] = [cell for cell in notebook["cells"] if cell["source"]]
    path.write_text(json.dumps(notebook, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def _for_students(text: str, page: Path) -> str:
    """Drop each sentence that points to answers. Leave no link to a file that is absent."""

    def relink(link: re.Match[str]) -> str:
        words, target, anchor = link[1], link[2], link[3] or ""
        if ":" in target or (page.parent / unquote(target)).exists():
            return link[0]
        # The manual's lessons/ is made from notebooks/ when the site is built.
        lesson = os.path.normpath(target.replace("lessons/", "../notebooks/"))
        return f"[{words}]({lesson}{anchor})" if (page.parent / lesson).exists() else words

    parts = re.split(r"(?s)(```.*?```)", text)
    parts[::2] = (LINK.sub(relink, TO_ANSWERS.sub("", prose)) for prose in parts[::2])
    return "".join(parts).rstrip() + "\n" * text.endswith("\n")
