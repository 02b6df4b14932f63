"""Imports point one way, as CONTRIBUTING.md describes."""

import re
from pathlib import Path

import pytest

import tiers

ROOT = Path(tiers.__file__).parent
CPU_TIERS = {"naive", "blocked", "packed", "blas"}
GPU_TIERS = {"cublas", "cuda"}
LIBRARY = {"core", "gpu", "cudasim", "dispatch", *CPU_TIERS, *GPU_TIERS}
# What each part of the package may import, besides itself.
ALLOWED = {
    "core": set(),
    "gpu": {"core"},
    **dict.fromkeys(CPU_TIERS, frozenset({"core"})),
    **dict.fromkeys(GPU_TIERS, frozenset({"core", "gpu"})),
    "cudasim": {"core", "gpu", "cuda"},
    "dispatch": LIBRARY,
    "interop": LIBRARY,
    "testing": LIBRARY,
    "bench": {*LIBRARY, "interop", "testing"},
    "grading": {*LIBRARY, "testing", "bench"},
    "learn": {*LIBRARY, "interop", "testing", "bench", "grading"},
    "cli": {*LIBRARY, "interop", "testing", "bench", "grading", "learn"},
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


def test_every_part_is_listed():
    assert {path.stem for path in ROOT.iterdir() if sources(path.stem)} == {
        *ALLOWED,
        "__init__",
        "__main__",
    }


@pytest.mark.parametrize("part", ALLOWED)
def test_a_part_imports_only_what_lies_below_it(part):
    for path in sources(part):
        # These two give public names to parts of grading, which they load on first use.
        lent = ["grading"] * (path in (ROOT / "testing/__init__.py", ROOT / "bench/__init__.py"))
        assert imported(path.read_text()) <= {part, *ALLOWED[part], *lent}, path


def test_core_never_imports_the_whole_package():
    whole = re.compile(r"^\s*import tiers$", re.M)
    assert [x.name for x in sources("core") if whole.search(x.read_text())] == []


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
