"""Imports point one way, as CONTRIBUTING.md describes."""

import graphlib
import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest

import tiers

ROOT = Path(tiers.__file__).parent
CPU_TIERS = {"naive", "blocked", "packed", "blas"}
GPU_TIERS = {"cublas", "cuda"}
LIBRARY = {"core", "gpu", "cudasim", "dispatch", "toolchain", *CPU_TIERS, *GPU_TIERS}
# What each part of the package may import, besides itself.
ALLOWED = {
    "core": set(),
    "gpu": {"core"},
    **dict.fromkeys(CPU_TIERS, frozenset({"core"})),
    **dict.fromkeys(GPU_TIERS, frozenset({"core", "gpu"})),
    "toolchain": set(),
    "cudasim": {"core", "gpu", "cuda", "toolchain"},
    "dispatch": LIBRARY,
    "interop": {*LIBRARY, "torch"},
    "testing": LIBRARY,
    "bench": {*LIBRARY, "interop", "testing"},
    "grading": {*LIBRARY, "testing", "bench"},
    "why": {*LIBRARY, "testing", "bench", "grading"},
    "learn": {*LIBRARY, "interop", "testing", "bench", "grading", "why"},
    "cli": {*LIBRARY, "interop", "testing", "bench", "grading", "why", "learn"},
    "torch": LIBRARY,
    **dict.fromkeys(["distributed", "layouts"], frozenset({"core", "dispatch"})),
}
DOTTED = re.compile(r"""^\s*(?:from|c?import) tiers\.(\w+)|(?:#include|from) "tiers/(\w+)""", re.M)
BY_NAME = re.compile(r"^\s*from tiers c?import (.+)", re.M)


def sources(part):
    paths = [*ROOT.glob(f"{part}/**/*"), *ROOT.glob(f"{part}.py")]
    suffixes = {".py", ".pyi", ".pyx", ".pxd", ".pxi", ".h", ".cpp", ".cu", ".cuh"}
    return [path for path in paths if path.suffix in suffixes]


def imported(text):
    """Return the parts of the package that a source names, inside its functions too."""
    parts = {dotted or included for dotted, included in DOTTED.findall(text)}
    for names in BY_NAME.findall(text):
        for name in re.findall(r"\b[a-z]\w*", names.partition("#")[0]):
            # A function such as gemm stands for the part that defines it.
            parts.add(name if name in ALLOWED else "dispatch")
    return parts


def module_of(path):
    """Return the module that a file is part of. A .pxi file is part of its folder's."""
    parts = path.relative_to(ROOT.parent).with_suffix("").parts
    return ".".join(parts[:-1] if path.suffix == ".pxi" or path.stem == "__init__" else parts)


def modules_in(text, known):
    """Return the modules that a source imports or cimports, also in functions or only for types."""
    found = set(re.findall(r"^\s*c?import (tiers[\w.]*)", text, re.M))
    for module, names in re.findall(r"^\s*from (tiers[\w.]*) c?import (\([^)]*|.*)", text, re.M):
        names = re.findall(r"\w+", re.sub(r"#.*| as \w+", "", names))
        found |= {f"{module}.{name}" if f"{module}.{name}" in known else module for name in names}
    return found


def cycle_in(files):
    """Return modules that import one another in a ring, given pairs of a module and a text."""
    graph = {module: set() for module, _ in files}
    for module, text in files:
        graph[module] |= modules_in(text, graph) - {module}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1][::-1]
    return []


def test_no_modules_import_one_another_in_a_ring():
    paths = [x for x in ROOT.rglob("*") if x.suffix in (".py", ".pyx", ".pxd", ".pxi")]
    assert cycle_in([(module_of(x), x.read_text("utf-8")) for x in paths]) == []


@pytest.mark.parametrize(
    "back",
    [
        "if TYPE_CHECKING:\n    from tiers.x.a import A",
        "def f():\n    from tiers.x import c, a as other",
        "from tiers.x cimport (\n    c,\n    a,\n)",
        "import tiers.x.a",
    ],
)
def test_a_ring_is_seen_however_it_is_spelled(back):
    files = [("tiers.x", ""), ("tiers.x.c", ""), ("tiers.x.a", "from tiers.x import b")]
    assert cycle_in([*files, ("tiers.x.b", "from tiers.x import c  # not a")]) == []
    assert set(cycle_in([*files, ("tiers.x.b", back)])) == {"tiers.x.a", "tiers.x.b"}


def test_every_part_is_listed():
    assert {path.stem for path in ROOT.iterdir() if sources(path.stem)} == {
        *ALLOWED,
        "__init__",
        "__main__",
    }


@pytest.mark.parametrize("part", sorted(ALLOWED))
def test_a_part_imports_only_what_lies_below_it(part):
    for path in sources(part):
        # These two give public names to parts of grading, which they load on first use.
        lent = ["grading"] * (path in (ROOT / "testing/__init__.py", ROOT / "bench/__init__.py"))
        assert imported(path.read_text()) <= {part, *ALLOWED[part], *lent}, path


def test_core_reaches_the_rest_of_the_package_only_through_its_hooks():
    whole = re.compile(r"""^\s*(import tiers$|from tiers import)|modules.{1,5}["']tiers""", re.M)
    by_name = re.compile(r"import_module|__import__")
    for path in sources("core"):
        assert not whole.search(path.read_text()) and not by_name.search(path.read_text()), path


def test_core_names_no_gpu_library():
    library = re.compile(r"""(import|from) (cupy|nvmath|cuda)|modules.{1,5}["']cupy""")
    assert [path for path in sources("core") if library.search(path.read_text())] == []


def test_every_kind_of_import_is_seen():
    text = """
from tiers.core.plan cimport Plan
    import tiers.gpu.device
from tiers import blas, gemm
#include "tiers/packed/lesson/contract.h"
"""
    assert imported(text) == {"core", "gpu", "blas", "dispatch", "packed"}


def test_the_package_loads_numpy_only_when_a_name_is_used():
    code = """if True:
        import pickle, sys, tiers
        assert "numpy" not in sys.modules and set(tiers.__all__) <= set(dir(tiers))
        weights = pickle.load(sys.stdin.buffer)
        assert (weights @ weights.dequantize()).shape == (2, 2)
        from tiers import *
        assert tiers.blocked.VARIANTS and not hasattr(tiers, "missing")
    """
    stored = pickle.dumps(tiers.quantize([[1.0, 2.0], [3.0, 4.0]], "int8"))
    subprocess.run([sys.executable, "-c", code], input=stored, check=True)


def test_an_operand_can_be_made_before_gemm_is_loaded():
    code = """if True:
        import sys, tiers
        tiers.quantize([[1.0]], "int4", axis=0)
        tiers.prepack(tiers.quantize([[1.0]], "int8"))
        assert "tiers.dispatch" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code], check=True)
