"""Shows the shipped source in a lesson, so that no lesson holds a copy that could go stale."""

import re
import textwrap
from pathlib import Path

from tiers.learn.markdown import Markdown, listing

PACKAGE = Path(__file__).parents[1]
INDENTED = {".py": "python", ".pyx": "cython", ".pxd": "cython", ".pxi": "cython"}
BRACED = {".h": "cpp", ".cpp": "cpp", ".cu": "cuda", ".cuh": "cuda"}


def show_source(path: str, *names: str) -> Markdown:
    """Show definitions from a file of the installed package, with the comments above them.

    Parameters
    ----------
    path : str
        A Python, Cython, C++ or CUDA file, relative to the folder ``tiers``.
    *names : str
        Functions, classes or structs. With none, the whole file is shown.

    Examples
    --------
    >>> from tiers.learn import show_source
    >>> "c[i, j] += a[i, p] * b[p, j]" in show_source("naive/loops.py", "multiply")
    True
    """
    file = PACKAGE / path
    lines = file.read_text(encoding="utf-8").splitlines()
    find = _indented if file.suffix in INDENTED else _braced
    pieces = []
    for name in names:
        if (span := find(lines, re.escape(name))) is None:
            raise LookupError(f"tiers/{path} does not define {name!r}.")
        start, stop = span
        while start and lines[start - 1].lstrip().startswith(_preamble(file)):
            start -= 1
        pieces.append(textwrap.dedent("\n".join(lines[start:stop])))
    code = "\n\n\n".join(pieces) if names else "\n".join(lines)
    return listing(f"From `tiers/{path}`:", code, (INDENTED | BRACED)[file.suffix])


def _preamble(file: Path) -> tuple[str, ...]:
    return ("#", "@") if file.suffix in INDENTED else ("//", "/*", "*", "template")


def _indented(lines: list[str], name: str) -> tuple[int, int] | None:
    """Find a definition that ends where the indentation does."""
    header = re.compile(rf"\s*(def|class|cp?def)\s([^(=#]*[\s*])?{name}\s*[(:]")
    start = next((i for i, line in enumerate(lines) if header.match(line)), None)
    if start is None:
        return None
    stop = start + 1
    for i, line in enumerate(lines[start + 1 :], start + 1):
        if not line.strip():
            continue
        # A long signature closes its bracket at the indentation of the `def`.
        if _indent(line) <= _indent(lines[start]) and not line.lstrip().startswith(")"):
            break
        stop = i + 1
    return start, stop


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _braced(lines: list[str], name: str) -> tuple[int, int] | None:
    """Find a definition that ends where its braces close."""
    code = "\n".join(line.partition("//")[0] for line in lines)
    # A type comes before a function's name, and a body follows before any semicolon.
    function = rf"^[ \t]*(?!(if|else|for|while|return)\b)\w[^=;{{}}\n]*[ *&]{name}\([^;{{]*\{{"
    struct = rf"^[^;\n]*\b(struct|class|enum)\s+{name}\b[^;{{()]*\{{"
    if not (found := re.search(f"{function}|{struct}", code, re.MULTILINE)):
        return None
    depth = 1
    for brace in re.compile("[{}]").finditer(code, found.end()):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return code.count("\n", 0, found.start()), code.count("\n", 0, brace.end()) + 1
    return None
