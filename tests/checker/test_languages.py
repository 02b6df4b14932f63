"""Each kind of file: right ones pass, and the usual mistakes are named."""

import sys
from pathlib import Path

import numpy as np
import pytest
from gpu import double

from checker.hand_ins import CUDA, CYTHON, SHORT_CYTHON, C, compiler_without_openmp, notebook
from tiers import bench
from tiers.grading.isolation import HandInError
from tiers.testing import HandIn, check_gemm, compiler
from tiers.testing.compiler import FILL_LOCALS

# Windows allows no " in a name, and only Linux links a library that lacks a function.
QUOTE = "'" if sys.platform == "win32" else '"'
UNDEFINED = "It is linked with no other file" if sys.platform == "linux" else "does not compile"


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Save a hand-in and load it in this process, which is much quicker than in its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def save_and_load(name, text, **options):
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return HandIn(f"{name}:gemm", **options).load(checking=True)

    return save_and_load


def test_c_as_people_write_it(load):
    Path("sizes.h").write_text("typedef int size;")
    text = '#include "sizes.h"\nstatic ' + C.partition("\n")[2] + "int main(void) { return 0; }"
    text = text.replace("long", "size").replace("const ", "").replace("= 0;", "= ZERO;")
    saved = b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode() + b" // caf\xe9"
    assert check_gemm(load(f"-张伟 {QUOTE}final{QUOTE} (2).C", saved, flags=["-DZERO=0"])).ok


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("] = sum", "] += sum", "uninitialised result"),
        ("sum = 0", "sum", "uninitialised sums"),
        ("j < n;", "j < (n + 7) / 8 * 8;", "ragged edge"),
        ("] = sum;", "] = sum; ((volatile float *)c)[m * n] += 0;", "stray write"),
        ("sum = 0;", "sum, more[2]; sum += more[0] + more[1];", "uninitialised sums"),
        ("i < m;", "i < m / 4 * 4;", "ragged edge"),
        ("j < n;", "j < n / 64 * 64 && i < m / 6 * 6;", "ragged edge"),
        ("p < k;", "p < (k + 3) / 4 * 4;", "k tail"),
    ],
)
def test_mistakes_in_c_are_named(load, old, new, cause):
    if cause == "uninitialised sums" and compiler.refusal([FILL_LOCALS]):
        pytest.skip("this compiler cannot fill local variables")
    assert check_gemm(load("a.c", C.replace(old, new), form="assigns")).failures[0].cause == cause


def test_sums_from_malloc_are_uninitialised_too(tmp_path):
    text = C.replace("float sum = 0;", "volatile float *s = malloc(4), sum = *s; free((void *)s);")
    (tmp_path / "a.c").write_text(text)
    assert HandIn(tmp_path / "a.c").check().message == "uninitialised sums"


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.c", C.replace("float sum", "flaot sum"), "does not compile: a.c:5:"),
        ("a.c", C.replace("float", "short"), "wrong arguments in gemm(long m"),
        ("a.c", C.rstrip("}\n"), "does not compile: a.c:"),
        ("a.c", C.replace("gemm", "matmul") + "// gemm(", "no function 'gemm'"),
        ("a.c", "float f(void);\n" + C.replace("sum = 0", "sum = f()"), UNDEFINED),
        ("a.cu", C, "no kernel 'gemm'"),
        ("a.cu", CUDA.replace("float sum", "flaot sum"), "does not compile: kernel.cu:8:"),
        pytest.param(
            "a.pyx",
            "def gemm(a, b)\n",
            "does not compile: submission.pyx:1:",
            marks=pytest.mark.slow,
        ),
        ("a.ipynb", "print(1)", "not a Jupyter notebook"),
        ("a.ipynb", notebook("x = 1"), "no function 'gemm'"),
        ("a.ipynb", notebook("x = 1", "def gemm(a, b)\n"), "cell 2"),
        ("a.ipynb", notebook("import nosuch", "@nosuch.jit\ndef gemm(): 1"), "No module named"),
    ],
    ids=lambda x: x[:12],
)
def test_a_file_that_does_not_load_says_why(load, name, text, words):
    with pytest.raises(HandInError) as caught:
        load(name, text)
    assert words in str(caught.value)


@pytest.mark.slow
def test_cython(load):
    assert check_gemm(load("my kernel.pyx", CYTHON, flags=["-O0"])).ok
    cells = notebook("%load_ext cython", f"%%cython -a\n{SHORT_CYTHON}")
    assert check_gemm(load("a.ipynb", cells, flags=["-O0"])).ok


def test_cuda_runs_on_the_simulator(load):
    function = load("a.cu", CUDA)
    assert check_gemm(function).ok
    (record,) = bench.run([function], [9], threads=[1, 2])
    assert (record.status, record.device) == ("ok", "cpu")
    assert "gemm (simulated)" in bench.table([record])


def test_the_simulator_names_a_kernels_fault(load):
    (failure,) = check_gemm(load("a.cu", CUDA.replace("i >= m || ", ""))).failures
    assert (failure.cause, "m is a multiple of 4" in failure.advice) == ("ragged edge", True)
    assert "outside" in failure.symptom


def test_cuda_goes_through_cupy_where_there_is_a_gpu(load, monkeypatch):
    def launch(kernel, grid, block, args, shared_mem=0):
        double.run_kernel(kernel.code, kernel.name, grid, block, args, shared_mem)

    monkeypatch.setattr(double.RawKernel, "__call__", launch)
    with double.installed():
        function = load("a.cu", CUDA)
        assert check_gemm(function, multiple_of=4, contiguous=True).ok
        (record,) = bench.run([function], [9])
    assert (function.device, record.status, record.device) == ("gpu", "ok", "gpu")


def test_a_notebook_runs_only_what_its_function_needs(load):
    cells = [
        "!pip install numpy\n%matplotlib inline\nimport numpy as np\nimport nosuch",
        "def gemm(a, b):\n    return 'a first draft'",
        "a = open('ran', 'w')\nc = gemm(a, a)\n%timeit gemm(a, a)",
        "%%bash\nls -l",
        "this is not Python",
        "sizes = {}\nsizes['k'] = 2\nSTEP = 1",
        "%%time\ndef gemm(a, b):\n    c = product(a, b) * STEP\n    return c * sizes['k']",
        "for STEP in (8, 16):\n    gemm(np.eye(2), np.eye(2))",
        "def product(a, b):\n    return (np.dot(a, b)\n        % 100)",
    ]
    assert load("a.ipynb", notebook(*cells))(np.eye(1), [[103]]) == 6
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "cell", [f"%%writefile my.c\n{C}", "%%writefile my.py\ndef gemm(a, b):\n    return a @ b"]
)
def test_a_notebook_may_write_its_function_to_a_file(load, cell):
    two = np.full((1, 1), 2, np.float32)
    assert load("a.ipynb", notebook(cell, "!cc my.c"))(two, two) == 4


@pytest.mark.parametrize(
    "cell",
    [
        *(f"import numpy as np\n{line}" for line in ("! echo hello", "len?", "?len", "np.dot??")),
        *(f"import numpy as np\n{line}" for line in ("!!ls", "x, y = !ls", "!ls \\\n  -l")),
        "import numpy as np\nif np:\n    %  who",
        ">>> import numpy as np",
        "    import numpy as np",
        "\n%%capture out\n! echo hello\nimport numpy as np",
        "%time import numpy as np",
    ],
)
def test_a_cell_is_read_as_ipython_reads_it(load, cell):
    function = load(
        "a.ipynb", notebook(cell, "def gemm(a, b):\n    !touch ran\n    return np.dot(a, b)")
    )
    assert function(2, 3) == 6
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "cell",
    [
        "sizes.append(8)",
        "for size in (8,):\n    sizes.extend([size])",
        "def fill():\n    sizes.append(8)\nfill()",
        "def fill(these):\n    these.append(8)\nfill(sizes)",
        "def fill():\n    global sizes\n    sizes = [8]\ndef set_up():\n    fill()\nset_up()",
        "import sys\nif sys:\n    sys.path.append('more')\nimport extras\nsizes = extras.SIZES",
    ],
)
def test_a_call_that_changes_what_the_function_needs_is_run(load, cell):
    Path("more").mkdir()
    Path("more/extras.py").write_text("SIZES = [8]")
    others = [
        "def gemm(a, b):\n    return np.array(sizes * len([a]))",
        "def try_out():\n    sizes.append(16)\n    gemm(1, 1)\ntry_out()",
        "def demo(out, given):\n    out.append(np.save('ran', given))\ndemo([], sizes)",
        "np.save('ran', sizes)\nprint(len(sizes), file=open('ran.npy', 'w'))",
    ]
    function = load("a.ipynb", notebook("import numpy as np\nsizes = []", cell, *others))
    assert function(1, 1).tolist() == [8]
    assert not Path("ran.npy").exists()


@pytest.mark.parametrize(
    "start",
    [
        "#ifdef _OPENMP\n#include <omp.h>\n#endif",
        "// To do: try omp here.",
        "void unused(void) {\n#pragma omp parallel\n{} }",
    ],
)
def test_c_that_can_do_without_openmp_needs_none(load, monkeypatch, tmp_path, start):
    monkeypatch.setenv("CC", compiler_without_openmp(tmp_path))
    two = np.full((1, 1), 2, np.float32)
    assert load("a.c", f"{start}\n{C}")(two, two) == 4


@pytest.mark.parametrize("start", ["#include <omp.h>", "int omp_no_such(void);"])
def test_c_that_needs_openmp_is_told_what_is_missing(load, monkeypatch, tmp_path, start):
    monkeypatch.setenv("CC", compiler_without_openmp(tmp_path))
    with pytest.raises(HandInError, match="This compiler lacks OpenMP"):
        load("a.c", f"{start}\n{C.replace('sum = 0', 'sum = omp_no_such()')}")


def test_a_header_gets_openmp_wherever_the_compiler_has_it(load):
    Path("threads.h").write_text("#ifdef _OPENMP\n#define START 1\n#else\n#define START 0\n#endif")
    function = load("a.c", '#include "threads.h"\n' + C.replace("sum = 0", "sum = START"))
    zero = np.zeros((1, 1), np.float32)
    assert function(zero, zero) == (compiler.refusal(["-fopenmp"]) is None)


def test_a_wild_pointer_is_a_crash_on_every_system(tmp_path):
    (tmp_path / "a.c").write_text(C.replace("c[i * n + j] =", "*(volatile float *)8 ="))
    verdict = HandIn(tmp_path / "a.c").check()
    assert (verdict.status, "Segmentation fault" in verdict.message) == ("crash", True)
