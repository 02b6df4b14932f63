"""Shows the shipped source in a lesson, so that no lesson holds a copy that could go stale."""

import re
import textwrap
from itertools import takewhile
from pathlib import Path

from tiers.learn.markdown import Markdown, listing

PACKAGE = Path(__file__).parents[1]
LANGUAGES = {".py": "python", ".h": "cpp", ".cpp": "cpp", ".cu": "cuda", ".cuh": "cuda"}
#: How the definition of NAME begins: in Python or Cython, as a C++ type, and as a C++ function,
#: which has a type before its name and a body before any semicolon.
HEADERS = (
    r"(def|class|cp?def)\s([^(=#\n]*[ *])?NAME\s*[(:]",
    r"(struct|class|enum) NAME\b[^;{()]*\{",
    r"(?!(if|else|for|while|return)\b)\w[^=;{}\n]*[ *&]NAME\([^;{]*\{",
)
#: The lines above a definition that belong to it begin with one of these.
PREAMBLE = ("# ", "@", "//", "/*", "*", "template")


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
    text = file.read_text(encoding="utf-8")
    pieces = []
    for name in names:
        pattern = "|".join(HEADERS).replace("NAME", re.escape(name))
        if not (header := re.search(f"(?m)^( *)({pattern})", text)):
            raise LookupError(f"tiers/{path} does not define {name!r}.")
        pieces.append(_definition(text, header.start(), indent=header[1]))
    code = "\n\n\n".join(pieces) or text.rstrip()
    return listing(f"From `tiers/{path}`:", code, LANGUAGES.get(file.suffix, "cython"))


def _definition(text: str, start: int, indent: str) -> str:
    """Our source is formatted, so in any language a definition ends where its indentation does."""
    above, (header, *below) = text[:start].splitlines(), text[start:].splitlines()
    lines = [header]
    while above and above[-1].lstrip().startswith(PREAMBLE):
        lines.insert(0, above.pop())
    # The end of a long signature, a directive and the closing brace are not indented.
    belongs = re.compile(rf"$|{indent}[ )}}]|#\w")
    for line in takewhile(belongs.match, below):
        lines.append(line)
        if line.startswith(indent + "}"):
            break
    return textwrap.dedent("\n".join(lines)).rstrip()
