from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

import tiers
from tiers.learn import assembly, curves, lab
from tiers.learn.lab import experiments
from tiers.testing.compiler import CompileError

SIGNATURE = "long depth, const float* a, long lda, const float* b, long ldb, float* c, long ldc"
C = f"""void kernel({SIGNATURE}) {{
    vec sums[MR] = {{0}};
    for (long p = 0; p < depth; p++)
        UNROLLED for (int i = 0; i < MR; i++) sums[i] += a[i * lda + p] * load(b + p * ldb);
    UNROLLED for (int i = 0; i < MR; i++) store(c + i * ldc, load(c + i * ldc) + sums[i]);
}}"""
CYTHON = f"""cdef void kernel({SIGNATURE}) noexcept nogil:
    cdef long i, j, p
    for p in range(depth):
        for i in range(MR):
            for j in range(NR):
                c[i * ldc + j] += a[i * lda + p] * b[p * ldb + j]
"""


@cache
def build(source=C, mr=5):
    return lab.kernel(source, mr=mr, nr=lab.vector_registers()[1])


def whole_numbers(m, n, k):
    random = np.random.default_rng(0)
    return (random.integers(-9, 10, shape).astype(np.float32) for shape in [(m, k), (k, n)])


@pytest.mark.parametrize(
    "options", [{}, {"pack": False}, {"mc": 7, "kc": 70, "nc": 21}, {"kc": 10**6}, {"threads": 2}]
)
def test_a_whole_tile_kernel_is_right_on_ragged_sizes(options):
    a, b = whole_numbers(103, 107, 201)
    assert_array_equal(build()(a, b, **options), a @ b)


def test_it_is_the_learners_kernel_that_runs():
    a, b = whole_numbers(13, 37, 40)
    wrong_if_deep = build(C.replace("+ sums[i]", "+ sums[i] * (depth > 20 ? 2.f : 1.f)"))
    assert_array_equal(wrong_if_deep(a, b), 2 * a @ b)
    assert not wrong_if_deep.check().ok
    with pytest.raises(ValueError, match="gives a wrong product"):
        lab.sweep_blocks(wrong_if_deep, [32], [32], (13, 37, 40))


@pytest.mark.parametrize(
    ("source", "options"),
    [
        pytest.param(CYTHON, {"nr": 7, "language": "cython"}, marks=pytest.mark.slow),
        (C, {"nr": 1, "simd": False}),
    ],
)
def test_cython_and_scalar_kernels(source, options):
    a, b = whole_numbers(13, 37, 40)
    assert_array_equal(lab.kernel(source, mr=3, **options)(a, b), a @ b)


@pytest.mark.parametrize(
    ("right", "wrong", "diagnosis"),
    [
        pytest.param("load(c + i * ldc) + ", "", "must add to c", marks=pytest.mark.slow),
        pytest.param("p < depth", "p < depth / 4 * 4", "Mind the tail", marks=pytest.mark.slow),
        ("p < depth", "p <= depth", "read outside a or b"),
        pytest.param("p * ldb", "p * NR", "Rows are ldb apart", marks=pytest.mark.slow),
        ("i * lda", "i * depth", "Rows are lda apart"),
        pytest.param("i * ldc", "i * NR", "Rows are ldc apart", marks=pytest.mark.slow),
        ("i * ldc", "(i + 1) * ldc", "wrote outside c"),
        pytest.param("+= a", "= a", "elements wrong", marks=pytest.mark.slow),
    ],
)
def test_a_planted_bug_is_named_and_never_meets_real_matrices(right, wrong, diagnosis):
    kernel = build(C.replace(right, wrong))
    verdict = kernel.check()
    assert not verdict.ok
    assert diagnosis in str(verdict)
    with pytest.raises(ValueError, match="not safe to run"):
        kernel(*whole_numbers(3, 3, 3))


def test_sums_that_are_never_set_are_named_whatever_they_happen_to_hold():
    verdict = build(C.replace("sums[MR] = {0}", "sums[MR]")).check()
    assert not verdict.ok
    assert "sums are uninitialised" in str(verdict)


def race(monkeypatch, peak, **subjects):
    """Return the names of the bars, and whether the peak is drawn."""
    monkeypatch.setattr(experiments, "fma_peak", lambda: peak)
    lab.race(subjects, 16)
    axes = plt.gca()
    plt.close("all")
    return [label.get_text() for label in axes.get_yticklabels()], bool(axes.lines)


def test_a_race_leaves_out_a_product_with_nan(monkeypatch, capsys):
    def with_nan(a, b):
        return np.where(np.eye(16, dtype=bool), np.nan, a @ b)

    assert race(monkeypatch, 1e6, right=np.matmul, nan=with_nan) == (["right"], True)
    assert "nan: wrong" in capsys.readouterr().out


def test_each_chart_can_draw_on_axes_that_it_is_given():
    first, second, third = Figure().subplots(3)
    lab.race({"NumPy": np.matmul}, 16, ax=first)
    assert lab.sweep_blocks(build(), [8], [64], (5, 5, 5), ax=second).keys() == {(8, 64)}
    assert curves([1, 2], {"y": [3, 4]}, "x", "y", ax=third) is third
    assert first.patches and second.images and third.lines


def test_a_race_draws_no_peak_that_is_below_a_bar(monkeypatch):
    assert race(monkeypatch, 1e-6, right=np.matmul) == (["right"], False)


@pytest.mark.parametrize(
    ("source", "options", "error", "message"),
    [
        (C.replace("long lda", "float lda").replace("* lda", ""), {}, CompileError, "incompatible"),
        (C.replace("sums[i] +=", "total +="), {}, CompileError, r"cell\.c:4"),
        (C, {"mr": 0}, ValueError, "from 1 to"),
        (C, {"language": "rust"}, ValueError, "'c' or 'cython'"),
    ],
)
def test_bad_input_names_the_cause(source, options, error, message):
    with pytest.raises(error, match=message):
        lab.kernel(source, **{"mr": 4, "nr": 4, **options})


def test_the_assembly_is_the_loop_over_k_and_shows_spills():
    fits, too_large = build().inner_loop(), build(mr=40).inner_loop()
    assert assembly.multiplies(fits) in (5, 10, 20, 40)  # The compiler may unroll it.
    assert assembly.spills(fits) == 0 < assembly.spills(too_large)


@pytest.mark.parametrize("variant", [t[7:] for t in tiers.available() if t.startswith("packed:")])
def test_the_shipped_loop_is_that_of_a_whole_tile(variant):
    kernel = lab.shipped(variant)
    vectors = kernel.mr * kernel.nr // {"avx2": 8, "avx512": 16, "amx": 16}.get(variant, 4)
    assert assembly.multiplies(kernel.inner_loop()) in (vectors, 2 * vectors, 4 * vectors)
