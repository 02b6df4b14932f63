"""`why` names a planted cause. The machine is a model here, so that no verdict depends on speed."""

import platform

import pytest

from tiers import cli
from tiers.testing import HandIn
from tiers.why import costs, explain, instructions, report, trace, tracing
from why import kernels

KIB, SIDE = 1024, 192
FORM = "m,n,k,a,b,c,row-major,assigns"


@pytest.fixture(autouse=True)
def small_machine(monkeypatch):
    """At 1 GHz, with two units, and with caches that a small product overflows."""
    monkeypatch.setattr(tracing, "cache_sizes", lambda: (32 * KIB, 256 * KIB, 8192 * KIB))
    monkeypatch.setattr(report, "MOST_ACCESSES", 2_000_000)
    monkeypatch.setattr(costs, "gigahertz", lambda: 1)
    monkeypatch.setattr(costs, "peak", lambda dtype: costs.vector_bytes() * 32 / int(dtype[-2:]))
    slowness = costs.vector_bytes() / 32  # The cycles of a line's multiply-adds depend on this.
    cycles = [(1, 2, 5, 25), (2, 3, 5, 50), (25, 25, 25, 75)]
    monkeypatch.setattr(costs, "line_cycles", lambda tlbs, caches: cycles[tlbs][caches] / slowness)


def hand_in(tmp_path, body):
    (path := tmp_path / "kernel.c").write_text(kernels.source(body), "utf-8")
    return HandIn(path, form=FORM)


def planted(body, cause, shape=(SIDE,) * 3, slow=True):
    return pytest.param(body, shape, cause, id=cause, marks=[pytest.mark.slow] * slow)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="they are sized for x86")
@pytest.mark.parametrize(
    ("body", "shape", "cause"),
    [
        planted(kernels.COLUMNS, "strided access", (96, 960, 960), slow=False),
        planted(kernels.SCALAR_ROWS, "scalar instructions"),
        planted(kernels.DOTS, "a chain of dependent sums", slow=False),
        planted(kernels.tiles(12, 4), "spills", slow=False),
        planted(kernels.ROWS, "too many loads for each multiply-add"),
        planted(kernels.ROWS, "misses in L2", (96, 960, 960)),
        planted(kernels.tiles(6, 2, gap=1024), "page misses", (48, 96, 2880)),
    ],
)
def test_it_names_the_planted_cause(tmp_path, body, shape, cause):
    found = explain(hand_in(tmp_path, body), shape, gflops=0.01)
    assert found.cause.name == cause
    assert found.cause.evidence in found.brief and found.loop.text[0] in str(found)
    assert (kernels.SOLUTIONS.parents[1] / f"{found.cause.lesson}.ipynb").is_file()


@pytest.mark.slow
def test_it_blames_nothing_on_the_last_solution_however_slowly_that_ran(monkeypatch):
    monkeypatch.setattr(tracing, "cache_sizes", lambda: (32 * KIB, 1024 * KIB, 32768 * KIB))
    monkeypatch.setattr(report, "MOST_ACCESSES", 30_000_000)
    found = explain(HandIn(kernels.SOLUTIONS / "8_threads.c", form=FORM), (960,) * 3, gflops=0.01)
    assert found.cause is None and not found.brief and "No cause found" in str(found)


@pytest.mark.slow
def test_a_kernel_that_beats_a_bound_disproves_it(tmp_path):
    found = explain(hand_in(tmp_path, kernels.DOTS), (96,) * 3, gflops=2)
    assert "a chain of dependent sums" not in [cause.name for cause in found.causes]


@pytest.mark.slow
def test_an_address_that_stays_put_is_no_walk_across_pages(tmp_path):
    found = explain(hand_in(tmp_path, kernels.SHALLOW), (960, 96, 960), gflops=0.01)
    assert found.causes and "page misses" not in [cause.name for cause in found.causes]


@pytest.mark.slow
def test_a_bound_is_not_raised_to_the_measured_speed(tmp_path):
    # Each multiply-add waits 3 or 4 cycles for the one before.
    found = explain(hand_in(tmp_path, kernels.DOTS), (96,) * 3, gflops=0.9)
    assert 0.49 < found.cause.gflops < 0.7 and "faster than the estimate" in str(found)


def test_a_trace_counts_each_byte_and_each_thread():
    solution = HandIn(kernels.SOLUTIONS / "8_threads.c", form=FORM)
    found, matrix = trace(solution, (SIDE,) * 3, threads=2), 4 * SIDE**2
    # Each thread packs all of b. C is cleared, and then added to.
    assert [found.read[name] for name in "abc"] == [matrix, 2 * matrix, matrix]
    assert [found.written[name] for name in "abc"] == [0, 0, 2 * matrix]
    assert len(found.threads) == 2 and min(found.threads) > 0.45 * sum(found.threads)
    assert found.misses(3)["a"] == pytest.approx(matrix / 64, rel=0.01)


@pytest.mark.parametrize(
    ("loop", "places", "cycles"),
    [
        (["vfmadd231ps ymm0, ymm1, [rax]", "vfmadd231ps ymm2, ymm1, [rax + 32]"], {}, 4),
        (["vmulss xmm1, xmm2, [rax]", "vaddss xmm0, xmm0, xmm1", "addss xmm0, xmm1"], {}, 6),
        (["vmovups ymm0, [rax]", "vfmadd213ps ymm0, ymm1, [rbx]", "vmovups [rbx], ymm0"], {}, 0),
        (["vaddps ymm0, ymm1, [rsp]", "vmovaps [rsp], ymm0"], {0: "sum", 1: "sum"}, 11),
        (["ldp q1, q2, [x0], 32", "fmla v0.4s, v1.4s, v2.4s", "fmla v0.4s, v1.4s, v2.s[0]"], {}, 8),
    ],
)
def test_a_chain_runs_through_registers_and_fixed_addresses(loop, places, cycles):
    assert instructions.chain(loop, places) == cycles


@pytest.mark.slow
def test_the_command_takes_another_form_and_measures_it(tmp_path, monkeypatch, capsys):
    monkeypatch.undo()
    monkeypatch.setenv("NUMPY_MADVISE_HUGEPAGE", "1")
    (path := tmp_path / "square.cpp").write_text(
        """void square_dgemm(int n, double *a, double *b, double *c) {
            for (int j = 0; j < n; j++) for (int p = 0; p < n; p++)
                for (int i = 0; i < n; i++) c[i + j * n] += a[i + p * n] * b[p + j * n];
        }"""
    )
    assert cli.main(["why", str(path), "--size", "100"]) == 0
    said = capsys.readouterr().out
    assert "GFLOP/s" in said and "near line 3" in said and "writes C" in said
    assert cli.main(["why", str(path), "--size", "8x16x8"]) == 1
    assert "only square" in capsys.readouterr().out


@pytest.mark.slow
def test_a_wrong_kernel_gets_no_advice_on_speed(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("NUMPY_MADVISE_HUGEPAGE", "1")
    wrong = hand_in(tmp_path, kernels.COLUMNS.replace("+=", "-="))
    assert cli.main(["why", wrong.name, "--size", "32"]) == 1
    assert "cannot be explained: wrong" in capsys.readouterr().out


def test_python_is_refused_in_one_line(tmp_path, capsys):
    (path := tmp_path / "mine.py").touch()
    assert cli.main(["why", str(path)]) == 2
    assert "reads machine code" in capsys.readouterr().err
