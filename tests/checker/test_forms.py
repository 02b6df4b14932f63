"""Every form of hand-in passes with no flag, and being lenient passes no wrong kernel."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from gpu import double

from checker import kernels
from checker.forms import COPIES, HEADERS, KERNEL, LISTS, QUICK, ROWS, SCALARS, SLOW, SQUARE
from checker.hand_ins import C
from tiers import UnsupportedError, bench
from tiers.bench.cases import Case
from tiers.bench.timing import Effort
from tiers.cli import main
from tiers.grading import timing
from tiers.grading.folders import hand_ins_among
from tiers.grading.forms import PLAIN, Fixed
from tiers.grading.isolation import HandInError, run_isolated
from tiers.grading.languages import declarations
from tiers.testing import HandIn, check_gemm

EXAMPLES = [
    pytest.param(x, id=name, marks=[pytest.mark.slow] * (name in SLOW))
    for name, x in (QUICK | SLOW).items()
]
BRIEF = Effort(rounds=2, block_seconds=0, run_seconds=0)


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")

    def save(name, text, encoding="utf-8", **options):
        for file, code in (HEADERS | {name: text}).items():
            Path(file).write_text(code, encoding, newline="\r\n")
        return HandIn(name, time_limit=600, **options)

    return save


@pytest.mark.parametrize("example", EXAMPLES)
def test_each_form_passes_and_its_twin_fails_with_the_cause(saved, example):
    unit, quickly = example.multiple_of, ["-O0"] * (example.file == "a.pyx")
    right = saved(example.file, example.text, flags=quickly).load(True, multiple_of=unit)
    assert str(right) == example.form
    assert (report := check_gemm(right, empty=False, multiple_of=unit)).ok, report
    assert bench.run([right], [8 if unit == 1 else unit], dtype=right.dtype, max_seconds=0.01)[0].ok

    wrong = saved(example.file, example.twin, flags=quickly).load(True, multiple_of=unit)
    assert check_gemm(wrong, empty=False, multiple_of=unit).failures[0].cause == example.cause


def test_a_kernel_that_adds_here_and_assigns_there_fits_no_form(saved):
    for rule, cause in [("m > 4", "overwritten c"), ("m < 4", "uninitialised result")]:
        text = C.replace("= sum;", f"= sum + ({rule} ? c[i * n + j] : 0);")
        assert check_gemm(saved("a.c", text).load(True)).failures[0].cause == cause


@pytest.mark.parametrize(
    ("form", "cause"), [("Row major", "wrong order"), ("assigns", "uninitialised result")]
)
def test_a_form_that_is_fixed_fails_any_other(saved, form, cause):
    other = "adds" if cause == "wrong order" else "column-major"
    function = saved("a.c", SQUARE, form=f"{form}, {other}").load(True)
    assert check_gemm(function).failures[0].cause == cause


def test_arguments_that_are_fixed_must_be_there(saved, in_process):
    with pytest.raises(HandInError, match=r"takes \(n, a, b, c\), and must take \(m, n, k, a"):
        saved("a.c", SQUARE, form=PLAIN).load()
    verdict = saved("a.c", SQUARE).check(dtypes="float32")
    assert (verdict.status, verdict.dtype) == ("error", "float64")
    assert verdict.message == "wrong arguments: it takes float64, and must take float32"


@pytest.mark.parametrize(
    ("form", "cause"),
    [("rows", "no word 'rows'"), ("adds assigns", "both"), ("m,a,b,c", "not the arguments")],
)
def test_a_mistake_in_a_form_is_named(form, cause):
    with pytest.raises(ValueError, match=cause):
        Fixed.of(form)


@pytest.mark.parametrize(
    ("parameters", "roles"),
    [
        ("float *C, const float *A, const float *B, size_t N", "c a b n"),
        ("int K, int M, int N, double A[], double B[], double C[]", "k m n a b c"),
        ("int lda, double *A, double *B, double *C", "n a b c"),
        ("float *out, float const *x, const float *w, int r, int s, int t", "c a b m n k"),
        ("int n, float *x, int s, float *y, int t, float *z, int u", "n a lda b ldb c ldc"),
        ("int n, float *a, float *b, float *c, int ldc, int lda, int ldb", "n a b c ldc lda ldb"),
        (
            "int n, float *a, float *b, float *c, float beta, const float *alpha",
            "n a b c beta alpha",
        ),
        ("int n, float **a, float **b, float **c", "n a b c"),
        ("int n, float ***a, float ***b, float ***c", None),
        ("int n, float *a, float *b, double *c", None),
        ("int n, int *a, int *b, int *c", None),
        ("int n, int threads, float *a, float *b, float *c", None),
        ("", None),
    ],
)
def test_roles_are_read_from_the_declaration(parameters, roles):
    code = f"/* void g() {{ */ __attribute__((hot)) int f({parameters}) {{ return '}}'; }}"
    found = [" ".join(x.forms[0].arguments) for x in declarations.products(code)]
    assert found == ([roles] if roles else [])


def test_of_two_products_neither_is_guessed():
    code = C.replace("gemm", "first") + C.replace("gemm", "second")
    with pytest.raises(HandInError, match=r"has first and second: name one, as in a\.c:first"):
        declarations.find(code, None, "a.c")
    launched = COPIES.replace("gemm", "kernel").replace("solve", "run_naive")
    assert (
        declarations.find(launched + C.replace("gemm", "cpu"), None, "", True).name == "run_naive"
    )
    assert declarations.find(code + C, None, "a.c").name == "gemm"


@pytest.mark.parametrize(
    ("own", "other"), [("gemm_refactored", "gemm_ref"), ("a_times_b", "time_it")]
)
def test_a_product_is_not_taken_for_a_test_by_part_of_a_word(own, other):
    code = C.replace("gemm", other) + C.replace("gemm", own)
    assert declarations.find(code, None, "a.c").name == own


def test_the_hand_in_is_found_among_its_tests(saved):
    test = "int gemm(long m);\n" + C.replace("gemm", "expected") + "int main() { gemm(1); }"
    saved("test.c", test), saved("mine.c", C.replace("void", "int"), "utf-16")
    saved("other.c", SQUARE), saved("plot.py", "import numpy")

    def among(*names, function=None):
        return [path.name for path in hand_ins_among(list(map(Path, names)), function)]

    assert among("test.c", "mine.c", "other.c", "plot.py") == ["mine.c"]
    assert among("test.c", "other.c") == ["other.c"]
    saved("my_refactored.c", C), saved("gemm_ref.c", C)
    assert among("my_refactored.c", "gemm_ref.c") == ["my_refactored.c"]
    assert among("test.c", "plot.py", function="gemm") == []


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-8-sig", "cp1252"])
def test_files_as_editors_save_them(saved, encoding):
    two = np.full((1, 1), 2, np.float32)
    python = '"""Größe"""\ndef gemm(a, b):\n    return a @ b  # é\n'
    assert saved("a.py", python, encoding).load()(two, two) == 4
    if encoding == "utf-16":
        assert saved("a.c", f'#include "sizes.h" // é\n{C}', encoding).load()(two, two) == 4


@pytest.mark.parametrize(
    ("file", "text"),
    [("a.c", C), ("src/a.c", C), pytest.param("src/a.cu", KERNEL, marks=pytest.mark.slow)],
    ids=["beside it", "beside its folder", "CUDA"],
)
def test_headers_may_be_in_a_folder_named_include(saved, file, text):
    Path("src").mkdir(), Path("include").mkdir()
    Path("include/outer.h").write_text('#include "inner.h"\n')
    Path("include/inner.h").write_text("#define ZERO 0\n", "utf-16")
    text = '#include "outer.h"\n' + text.replace("sum = 0", "sum = ZERO")
    assert "ZERO" in text
    function = saved(file, text).load()
    two = np.full((1, 1), 2, function.dtype)
    assert function(two, two) == 4


def test_cuda_may_not_take_pointers_to_rows(saved):
    with pytest.raises(HandInError, match="wrong arguments in multiply"):
        saved("a.cu", ROWS.replace("void multiply", "__global__ void multiply")).load()


def test_python_may_name_its_code_page(saved):
    text = "# coding: cp1251\ndef gemm(a, b):\n    сумма = a @ b\n    return сумма\n"
    assert saved("a.py", text, "cp1251").load()(np.eye(1), np.eye(1)) == 1


def test_a_size_of_0_fails_only_if_the_instructor_says_so(saved, request):
    hand_in = saved("a.c", C.replace("c) {", "c) { if (!k) abort();"))
    verdict = hand_in.check()
    assert (verdict.ok, verdict.dtype) == (True, "float32")
    assert "form:          gemm(m, n, k, a, b, c), float32, row-major, assigns\n" in str(verdict)
    assert verdict.note.startswith("it cannot take a size of 0: its process died")
    request.getfixturevalue("in_process")
    raises = saved("a.py", "def gemm(a, b):\n    return a @ b + 0 * a[0, 0]")
    assert "IndexError" in raises.check().note
    assert raises.check(empty=True).message == "empty matrix"


def test_a_misspelt_option_is_not_blamed_on_the_hand_in(saved):
    with pytest.raises(TypeError, match="sead"):
        saved("a.c", C).check(sead=1)


def test_a_result_that_is_remembered_by_address_fails_the_check():
    last = {}

    def lazy(a, b):
        if last.get("key") != (a.ctypes.data, a.shape, b.tobytes()):
            last.update(key=(a.ctypes.data, a.shape, b.tobytes()), kept=a, result=a @ b)
        return last["result"]

    assert check_gemm(lazy).failures[0].cause == "remembered result"


def test_no_timed_call_has_the_operands_of_an_earlier_one():
    seen = []
    (record,) = bench.run([lambda a, b: seen.append((a + 0, b + 0)) or a @ b], [40], threads=1)
    timed = seen[-50:]
    assert record.ok
    assert all(len({x.tobytes() for x in side}) == len(timed) for side in zip(*timed, strict=True))


def test_every_timed_call_is_checked_and_returned(saved, monkeypatch, in_process):
    monkeypatch.setattr(timing, "wait_for_idle_workers", lambda: None)

    def timings(text, case=Case.of(9, 9, 9)):  # noqa: B008
        return timing.Timer(saved("a.c", text), beside_blas=True).timings(case, [1], BRIEF)

    assert [(len(record.rounds), len(cpu)) for record, cpu in timings(SCALARS)] == [(2, 2)] * 2
    # It works in the calls that settle its form, the first one, and the probes.
    tires = C.replace("c) {", "c) { static int calls; if (m == 9 && ++calls > 3) return;")
    record = timings(tires)[0].record
    assert (record.status, "in a timed call" in record.note) == ("wrong", True)
    record = timings(SQUARE, Case.of(9, 9, 8, dtype="float64"))[0].record
    assert (record.status, record.note) == ("unsupported", "it multiplies only square matrices")


@pytest.mark.slow
def test_a_kernel_with_scalars_goes_through_cupy(saved, monkeypatch):
    def launch(kernel, grid, block, args, shared_mem=0):
        double.run_kernel(kernel.code, kernel.name, grid, block, args, shared_mem)

    monkeypatch.setattr(double.RawKernel, "__call__", launch)
    text = KERNEL.replace("int N)", "int N, double alpha)").replace(
        "d_C[i * N + j] = sum", "d_C[j * N + i] += alpha * sum"
    )
    text = text.replace("d_A[i * N + p] * d_B[p * N + j]", "d_A[p * N + i] * d_B[j * N + p]")
    with double.installed():
        function = saved("a.cu", text).load(True)
        (record,) = bench.run([function], [9], dtype="float64", max_seconds=0.01)
    assert "alpha), float64, column-major, adds" in str(function)
    assert (record.status, record.device) == ("ok", "gpu")


@pytest.mark.slow
def test_bench_times_each_hand_in_in_its_own_dtype(saved, monkeypatch, capsys, in_process):
    monkeypatch.setattr("tiers.cli.bench._save", lambda records, *_: found.extend(records))
    saved("a.c", SQUARE), saved("b.py", LISTS)
    found = []
    assert main(["bench", "a.c", "b.py", "--sizes=8", "--max-seconds=.1", "--time-limit=600"]) == 0
    own = [(x.subject, x.dtype, x.status) for x in found if x.role == "function"]
    assert own == [("b.py", "float32", "ok"), ("a.c", "float64", "ok")]
    assert "a.c: square_dgemm(n, a, b, c), float64, column-major, adds" in capsys.readouterr().out


def test_a_product_can_be_held_to_the_bound_of_strassens_method():
    strassen = partial(kernels.strassen, levels=1)

    def rounded(a, b):
        return strassen(a.astype(np.float16).astype(a.dtype), b)

    assert check_gemm(strassen, multiple_of=2).failures[0].cause == "lost precision"
    assert check_gemm(strassen, multiple_of=2, compute="strassen").ok
    with pytest.raises(UnsupportedError, match="no compute='strassen'"):
        check_gemm("blocked", compute="strassen")
    assert check_gemm(rounded, compute="strassen").failures[0].cause == "lost precision"


FORKS = """
import os, time, numpy
held = numpy.ones(10**8, 'u1')
for _ in range(3):
    if not os.fork():
        held[: {written}] = 2
        time.sleep(600)
time.sleep({seconds})
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells each process's share")
def test_memory_that_workers_share_counts_once():
    limits = {"time_limit": 600, "memory_limit": 3e8}
    assert run_isolated(exec, FORKS.format(written=0, seconds=1), **limits) is None
    with pytest.raises(HandInError, match=r"more than 0\.3 GB"):
        run_isolated(exec, FORKS.format(written=10**8, seconds=600), **limits)
