"""Choosing a compiler, and what we lend to one that lacks OpenMP or aligned_alloc."""

import ctypes
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from checker.hand_ins import CUDA, SHORT_CYTHON, C
from tiers import toolchain
from tiers.cudasim import compiler as simulator
from tiers.grading import isolation
from tiers.learn import assembly, compile_c
from tiers.testing import HandIn, compiler

needs_zig = pytest.mark.skipif(not find_spec("ziglang"), reason="ziglang is not installed")
SOLUTION = Path(__file__).parents[2] / "notebooks/solutions/track/8_threads.c"


@pytest.fixture
def no_compiler(monkeypatch, tmp_path):
    """Leave only an empty folder on the path, and return it."""
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    return tmp_path


@needs_zig
def test_the_variable_comes_first_then_the_path_then_zig(no_compiler, monkeypatch):
    monkeypatch.setattr(toolchain, "sys", SimpleNamespace(platform="linux"))
    assert toolchain.is_zig("C") and toolchain.command("C++")[1] == "c++"
    for name in ("clang", "clang.exe"):
        (no_compiler / name).touch(0o755)
    assert toolchain.command("C") == ["clang"]
    monkeypatch.setattr(toolchain, "sys", SimpleNamespace(platform="win32"))
    assert toolchain.is_zig("C")
    monkeypatch.setenv("CC", r'"C:\Program Files\gcc.exe" -IC:\include')
    assert toolchain.command("C") == [r"C:\Program Files\gcc.exe", r"-IC:\include"]


def test_with_no_compiler_at_all_the_cure_is_one_line(no_compiler, monkeypatch):
    monkeypatch.setattr(toolchain, "find_spec", lambda name: None)
    with pytest.raises(OSError, match=r"^there is no C compiler: pip install ziglang.*$"):
        compile_c("int x;")
    assert "no C++ compiler: pip install ziglang" in simulator.missing()


@pytest.mark.parametrize(("status", "cause"), [(0xC0000005, "Segmentation fault"), (3, None)])
def test_a_crash_on_windows_has_a_name(status, cause):
    assert isolation.cause_of_death(status) == cause


CONSTRUCTS = r"""
#include <assert.h>
#include <omp.h>
#ifdef NDEBUG
#error asserts are off
#endif
#define PRAGMA(text) _Pragma(#text)
#define LOOP(T, ...)                                                              \
    PRAGMA(omp parallel for lastprivate(last) reduction(+ : sum) __VA_ARGS__)     \
    for (T i = 0; i < (T)n; i++) visits[i]++, sum += i, last = i;                 \
    if (n && last != n - 1) return -1;                                            \
    last = -1;

int loops(int n, int *visits) {
    int sum = 0, last = -1;
    LOOP(int) LOOP(unsigned, schedule(static, 2)) LOOP(long long, schedule(dynamic))
    LOOP(unsigned long long, schedule(guided, 3)) LOOP(int, if (n > 5)) LOOP(int, num_threads(5))
    LOOP(int, schedule(runtime))
    return sum;
}

void region(int *out) {
    int arrived = 0;
#pragma omp parallel
    {
#pragma omp critical
        arrived++;
#pragma omp barrier
#pragma omp single
        out[0] += arrived;
#pragma omp atomic
        out[1] += 1 << omp_get_thread_num();
#pragma omp parallel
#pragma omp atomic
        out[2] += omp_get_num_threads();
    }
}
"""


@needs_zig
def test_the_stand_in_shares_out_every_kind_of_loop(no_compiler, monkeypatch):
    library = compile_c(CONSTRUCTS, ["-fopenmp"])
    for threads in (1, 3, 4):
        monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
        for n in (0, 1, 2, 5, 12, 101):
            visits = np.zeros(n + 8, np.int32)
            assert library.loops(n, visits.ctypes) == 7 * sum(range(n))
            assert visits.tolist() == [7] * n + [0] * 8
        library.region(out := (ctypes.c_int * 3)())
        assert list(out) == [threads, 2**threads - 1, threads]
    assert not hasattr(library, "omp_get_thread_num")  # A real OpenMP must not find it.


@needs_zig
@pytest.mark.slow
def test_what_the_stand_in_lacks_is_no_fault_of_the_code(no_compiler):
    task = "void f(int *x) {\n#pragma omp task\n++*x;\n}\n"
    (path := no_compiler / "a.c").write_text(
        task + C.replace("float sum", "f(&(int){0}); float sum")
    )
    assert "This compiler lacks OpenMP" in HandIn(path).check().message


@needs_zig
@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".c", ".pyx", ".cu"])
def test_zig_builds_each_language_in_any_folder(no_compiler, monkeypatch, suffix):
    (folder := no_compiler / "José's week 2").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    text = {".c": SOLUTION.read_text("utf-8"), ".pyx": SHORT_CYTHON, ".cu": CUDA}[suffix]
    (path := folder / f"año{suffix}").write_text(text, "utf-8")
    verdict = HandIn(f"{path}:gemm", time_limit=600).check()
    assert verdict.ok, verdict


@needs_zig
@pytest.mark.slow
@pytest.mark.parametrize(
    ("system", "target"), [("win32", "x86_64-windows-gnu"), ("darwin", "aarch64-macos")]
)
def test_our_c_compiles_for_other_systems(no_compiler, monkeypatch, system, target):
    monkeypatch.setattr(toolchain, "SYSTEM", toolchain.SYSTEMS[system])
    for language, source in [
        ("C", SOLUTION),
        ("C", compiler.STAND_IN / "stand_in.c"),
        ("C++", simulator.HERE / "runtime/runtime.cpp"),
    ]:
        flags = ["-target", target, f"-I{compiler.STAND_IN}", "-DGEMM_TIERS_CORES=2", "-c"]
        toolchain.build(language, [*flags, str(source), "-o", f"{source.stem}.o"], no_compiler)
    assert len(list(no_compiler.glob("*.o"))) == 3


@needs_zig
@pytest.mark.slow
def test_zig_keeps_a_loop_that_never_ends(no_compiler):
    (path := no_compiler / "a.c").write_text(C.replace("p++", "p + 1"))
    assert HandIn(path, time_limit=5).check().status == "timeout"


def test_arms_machine_code_is_read_too(monkeypatch):
    monkeypatch.setattr(compiler, "X86", False)
    monkeypatch.setattr(assembly, "_capstone", assembly._capstone.__wrapped__)
    code = np.uint32([0x3CC10401, 0x4E22CC20, 0xF1000421, 0x54FFFFA1, 0xD65F03C0, 0, 0, 0])
    loop = assembly.inner_loop(code.ctypes.data)
    assert [line.split()[0] for line in loop] == ["ldr", "fmla", "subs", "b.ne"]
    assert (loop[-1], assembly.multiplies(loop)) == ("b.ne <the top>", 1)


def test_aligned_alloc_takes_any_size_and_free_takes_any_block():
    library = compile_c("""
        #include <stdlib.h>
        int misaligned(int size) {
            char *volatile x = aligned_alloc(4096, size), *volatile y = malloc(size);
            const int wrong = !x || (size_t)x % 4096;
            x[size - 1] = y[size - 1] = 1;
            free(x), free(y), free(NULL);
            return wrong;
        }""")
    assert not any(library.misaligned(size) for size in (1, 100, 4096, 1 << 24))
