"""Finding each student's file, and telling whether it calls a library."""

import os
import sys
from pathlib import Path

import pytest

from checker.hand_ins import CYTHON, PYTHON, C, notebook
from tiers.bench.cases import Case
from tiers.grading import folders, libraries
from tiers.testing import HandIn


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def write_all(files):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text, encoding="utf-8")

    return write_all


def test_each_student_has_a_file_or_a_subfolder(write):
    write(
        {
            "ada.v2.PY": PYTHON,
            "Bo, Li/src/GEMM.C": "\ufeff" + C,
            "Bo, Li/src/main.c": "void gemm(long m);\nint main() { gemm(1); }",
            "Bo, Li/test.py": "from mine import gemm",
            "cy/both.pyx": CYTHON,
            "cy/both.ipynb": notebook("x = 1", PYTHON),
            "cy/.ipynb_checkpoints/both-checkpoint.ipynb": notebook(PYTHON),
            "dan/only.py": "from helper import *",
            "eve/a.py": "",
            "eve/b.py": "",
            "fay/work.zip": "",
            "gus.rs": "",
            "__MACOSX/._ada.py": "",
            "results/grades.csv": "",
        }
    )
    if can_link := os.name != "nt":
        Path("hal.c").symlink_to("nowhere")
    entries, others, _ = folders.find(Path(), "gemm", skip=Path("results"))
    assert [(x.students[0].name, x.file, x.problem[:24]) for x in entries] == [
        ("ada.v2", "ada.v2.PY", ""),
        ("Bo, Li", "Bo, Li/src/GEMM.C", ""),
        ("cy", "cy/both.ipynb", ""),
        ("cy", "cy/both.pyx", ""),
        ("dan", "dan/only.py", ""),
        ("eve", "eve", "none of its files define"),
        ("fay", "fay", "fay/work.zip: it does no"),
        *[("hal", "hal.c", "the file cannot be read")] * can_link,
    ]
    assert entries[5].problem == "none of its files defines gemm: a.py, b.py"
    assert others == ["gus.rs"]
    chosen = folders.find(Path(), "gemm", "gemm.c")[0]
    assert [entry.students[0].name for entry in chosen if not entry.problem] == ["Bo, Li"]


def returns(expression, imports="import numpy as np"):
    return f"{imports}\ndef gemm(a, b):\n    return {expression}\n"


@pytest.mark.parametrize(
    ("name", "text", "found"),
    [
        ("a.py", returns("a @ b"), ("only", "@")),
        ("a.py", returns("np.array(a).dot(b).tolist()"), ("only", "dot")),
        ("a.py", returns("np.einsum(\n'ik,kj',\na,\nb)"), ("only", "einsum")),
        ("a.py", returns("f(a, b)", "from numpy import matmul as f"), ("only", "matmul")),
        ("a.py", returns("tiers.gemm(a, b)", "import tiers"), ("only", "gemm")),
        (
            "a.py",
            returns("f(1, a, b)", "from scipy.linalg.blas import sgemm as f"),
            ("only", "sgemm"),
        ),
        ("a.py", returns("a @ b if len(a) > 20 else None"), ("only", "@")),
        ("a.py", "from numpy import dot as gemm", ("only", "dot")),
        ("a.py", returns("np.array([row @ b for row in a])"), ("partly", "@")),
        ("a.py", PYTHON + "assert gemm(np.eye(1), np.eye(1)) == np.eye(1) @ np.eye(1)", ("", "")),
        ("a.py", returns("own_helper.dot(a, b)", "import own_helper"), ("", "")),
        ("a.py", returns("[[sum(map(np.multiply, x, y)) for y in b.T] for x in a]"), ("", "")),
        ("a.ipynb", notebook(returns("a @ b")), ("only", "@")),
        ("a.ipynb", notebook(f"%%cython\n{CYTHON}", "x @ y"), ("", "")),
        ("a.pyx", returns("np.asarray(a) @ b"), ("only", "@")),
        ("a.pyx", f"@cython.wraparound(False)  # unlike a @ b\n{CYTHON}", ("", "")),
        ("a.c", "void gemm() { cblas_sgemm(); }", ("only", "cblas_sgemm")),
        ("a.c", C.replace("c[i * n + j] = sum", "sgemv_()"), ("partly", "sgemv_")),
        ("a.c", f'// 80% of cblas_sgemm\n{C}void sgemm_kernel() {{ puts("cublas"); }}', ("", "")),
    ],
    ids=lambda x: str(x)[-24:],
)
@pytest.mark.usefixtures("in_process")
def test_a_library_is_seen_only_where_the_function_calls_one(write, monkeypatch, name, text, found):
    write({name: text, "own_helper.py": PYTHON.replace("gemm", "dot")})
    monkeypatch.delitem(sys.modules, "own_helper", raising=False)
    assert libraries.library_use(HandIn(f"{name}:gemm"), Case.of(30, 30, 30)) == found
