"""A .ipynb hand-in. Only what its function needs is run, so its own tests and plots cost nothing.

The function may also be in a ``%%cython`` cell, or in one that ``%%writefile`` saves.
"""

import ast
import json
import re
import symtable
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path
from types import ModuleType
from typing import NamedTuple
from unittest.mock import MagicMock

from tiers.grading import languages
from tiers.grading.isolation import HandInError
from tiers.grading.languages import declarations
from tiers.grading.languages.python import MODULE
from tiers.grading.languages.source import Source, read_text
from tiers.testing.functions import Function

#: The magics that run their text as Python.
PYTHON_MAGICS = ("time", "capture", "prun")
#: The calls that change what an import finds, or how deep a function may recurse.
SETTINGS = re.compile(r"\bsys\.(path\.|setrecursionlimit)")
DEFINITIONS = (ast.FunctionDef, ast.ClassDef)


class Cell(NamedTuple):
    """A code cell, without the line of its cell magic."""

    #: The kind of file that it stands for, or "" if it is Python that the notebook runs.
    suffix: str
    text: str

    def defines(self, name: str | None) -> bool:
        """Tell by the text whether it has that function. None is `gemm`, or in C any product."""
        wanted = name or "gemm"
        if not languages.is_like_c(self.suffix):
            return bool(re.search(rf"(?m)^((cp)?def [^(]*\b{wanted}\s*\(|{wanted}\s*=)", self.text))
        if name is None and declarations.products(self.text, self.suffix == ".cu"):
            return True
        return any(x.name == wanted for x in declarations.definitions(self.text))


class Statement(NamedTuple):
    """One statement at the top level of a cell, and the global names that it sets and reads."""

    where: str
    node: ast.stmt
    sets: set[str]
    reads: set[str]
    #: The names whose objects it may change, as ``sizes.append(8)`` does. For a function f,
    #: "f 0" stands for its first argument.
    changes: set[str]


def load(source: Source) -> list[Function]:
    """Return the function, as the last cell that defines it has it."""
    if (home := home_of(source)).path != source.path:
        return languages.load(home)
    sys.modules[MODULE] = ModuleType(MODULE)
    names = vars(sys.modules[MODULE])
    names["get_ipython"] = MagicMock()  # A magic or a shell line is a call of this.
    first_error = None
    for statement in _needed(list(_statements(source)), function := source.function or "gemm"):
        try:
            exec(compile(ast.Module([statement.node], []), statement.where, "exec"), names)
        except Exception as error:  # As in Jupyter, later cells may still work.
            first_error = first_error or f"{statement.where}: {type(error).__name__}: {error}"
    if first_error and function not in names:
        raise HandInError(first_error)
    return source.find(names)


def home_of(source: Source) -> Source:
    """Return the cell that defines the function if it stands for a file, or else the notebook."""
    names = source.function or "gemm", source.function
    for name, cell in product(names, reversed(cells(source.path))):
        if cell.defines(name):
            path = source.path.with_suffix(cell.suffix)
            return source._replace(path=path, text=cell.text) if cell.suffix else source
    return source


def cells(path: Path) -> list[Cell]:
    """Return the notebook's code cells."""
    try:
        stored = json.loads(read_text(path))["cells"]
        texts = ["".join(cell["source"]) for cell in stored if cell["cell_type"] == "code"]
    except (ValueError, KeyError, TypeError):
        raise HandInError(f"{path} is not a Jupyter notebook") from None
    return list(map(_cell, texts))


def _cell(text: str) -> Cell:
    """Have IPython turn its own syntax, such as ``!ls``, ``len?`` and magics, into calls."""
    from IPython.core.inputtransformer2 import TransformerManager  # It is slow to import.

    with suppress(SyntaxError, ValueError):  # `_statements` reports it, if it matters.
        text = TransformerManager().transform_cell(text)  # type: ignore[no-untyped-call]
        match _magic(ast.parse(text).body):
            case [name, _, body] if name in PYTHON_MAGICS:
                return _cell(body)
            case ["cython", _, body]:
                return Cell(".pyx", body)
            case ["writefile" | "file", line, body]:
                suffix = Path(line.strip(" \r\"'")).suffix.lower()
                if suffix in languages.LANGUAGES.keys() - {".ipynb"}:
                    return Cell(suffix, body)
    return Cell("", text)


def _magic(nodes: list[ast.stmt]) -> list[str]:
    """If this is one call of a magic, return its name, its line and, for a cell magic, its body."""
    match nodes:
        case [ast.Expr(ast.Call(ast.Attribute(attr="run_line_magic" | "run_cell_magic"), words))]:
            return [str(word.value) for word in words if isinstance(word, ast.Constant)]
    return []


def _statements(source: Source) -> Iterator[Statement]:
    for number, cell in enumerate(cells(source.path), 1):
        where = f"<code cell {number}>"
        try:
            nodes = [] if cell.suffix else ast.parse(cell.text, where).body
        except SyntaxError as error:
            if cell.defines(source.function):
                raise HandInError(f"SyntaxError: {error}") from None
            continue
        for node in nodes:
            with suppress(SyntaxError):  # such as a `return` outside a function
                name, *code = _magic([node]) or [""]
                for inner in ast.parse(code[0]).body if name in PYTHON_MAGICS else [node]:
                    yield Statement(where, inner, *_names(inner))


def _names(node: ast.stmt) -> tuple[set[str], set[str], set[str]]:
    """Return the globals that a statement sets, reads and changes, its functions included."""
    top = symtable.symtable(ast.unparse(node), "cell", "exec")
    sets = {x.get_name() for x in top.get_symbols() if x.is_assigned() or x.is_imported()}
    reads, changes, tables = set[str](), set[str](), [top]
    for table in tables:
        tables += table.get_children()
        reads |= {x.get_name() for x in table.get_symbols() if x.is_global() and x.is_referenced()}
        changes |= {x.get_name() for x in table.get_symbols() if x.is_declared_global()}
    parameters = [x.arg for x in node.args.args] if isinstance(node, ast.FunctionDef) else []
    for part in ast.walk(node):
        match part:
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                owners = changes if isinstance(node, DEFINITIONS) else sets
            case ast.Expr(ast.Call(ast.Attribute())):
                owners = changes
            case _:
                continue
        if (owner := re.split(r"\W", ast.unparse(part))[0]) in parameters:
            changes |= {f"{name} {parameters.index(owner)}" for name in sets}
        elif owner in reads:
            owners.add(owner)
    return sets, reads, changes


def _needed(statements: list[Statement], function: str) -> list[Statement]:
    """Return the statements that set the function, those that set what they read, and so on."""
    definitions = [x for x in statements if isinstance(x.node, DEFINITIONS)]
    # A call such as np.testing.assert_allclose(...) changes nothing that the function needs.
    fixed = ast.Import | ast.ImportFrom | ast.FunctionDef
    variables = set[str]().union(*(x.sets for x in statements if not isinstance(x.node, fixed)))

    def serves(statement: Statement, names: set[str]) -> bool:
        _, node, sets, reads, changes = statement
        # An import of this form may be `import *`, or set a __future__.
        if isinstance(node, ast.ImportFrom):
            return True
        if statement in definitions or function in sets:
            return bool(sets & names)
        for _ in definitions:  # It does whatever the functions that it calls do, and so on.
            for called in [x for x in definitions if x.sets & reads]:
                reads, changes = reads | called.reads, changes | called.changes
        if function in reads:  # It tries the function out, as a loop over tile sizes does.
            return function not in statement.reads and bool(sets & names)
        for call in (x for x in ast.walk(node) if isinstance(x, ast.Call)):
            callee, *given = map(ast.unparse, [call.func, *call.args])
            changes = changes | {x for i, x in enumerate(given) if f"{callee} {i}" in changes}
        return bool((sets | changes & variables) & names or SETTINGS.search(ast.unparse(node)))

    names, chosen = {function}, list[Statement]()
    while (found := [x for x in statements if serves(x, names)]) != chosen:
        chosen = found
        names = names.union(*(statement.reads for statement in chosen))
    return chosen
