"""Fewer multiplications: exact on whole numbers, within its own bound on others."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tiers
from packed.kernels import VARIANTS, explain_on, gemm_on, whole_numbers
from tiers.packed import planning
from tiers.packed.cpus import RECORDS
from tiers.testing.reference import expect, verify

FLOATS = ["float32", "float64", "complex64", "complex128"]
# With this record, one level begins at a side of 32 and two at 64, or at half that if complex.
SMALL = RECORDS["zen3"]._replace(l1=4096, l2=1 << 15, strassen_side=16, work_per_thread=1)
SIDES = {0: (9, 70, 45), 1: (33, 47, 131), 2: (67, 65, 130)}
COMPLEX_SIDES = SIDES | {1: (33, 23, 131)}


@pytest.fixture(autouse=True)
def small_cpu(record_that_suits_the_variant):
    with planning(cpu=SMALL):
        yield


def fractions(shape, dtype, rng):
    real, imag = rng.standard_normal((2, *shape))
    return (real + 1j * imag if "complex" in dtype else real).astype(dtype)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("levels", SIDES)
def test_whole_numbers_are_exact_in_any_layout_and_with_an_epilogue(variant, dtype, levels):
    m, n, k = (COMPLEX_SIDES if "complex" in dtype else SIDES)[levels]
    a, b, c = (whole_numbers(x, dtype, i) for i, x in enumerate([(2, m, k), (2, n, k), (m, n)]))
    options = {"alpha": 2, "trans_b": "C", "compute": "strassen", "threads": 3}
    plan = explain_on(variant, a, b, c, **options)
    assert (plan.path == "strassen") == (levels > 0 or "complex" in dtype)
    assert "scalars" in plan.declined
    assert (f"{levels} level" in plan.reason) == (levels > 0)
    for x, y in [(a, b), (a.mT.copy().mT, b.mT.copy().mT), (a.repeat(2, -1)[..., ::2], b)]:
        frame = np.full((2, m + 2, n + 2), 77, dtype)
        wanted = frame.copy()
        wanted[:, 1:-1, 1:-1] = 2 * a @ b.mT.conj() + c
        gemm_on(variant, x, y, c, out=frame[:, 1:-1, 1:-1], **options)
        assert_array_equal(frame, wanted)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_integers_of_any_size_take_it_unasked_and_are_exact(variant, dtype, rng):
    limits = np.iinfo(dtype)
    a, b = rng.integers(limits.min, limits.max, (2, 67, 67), dtype)
    assert explain_on(variant, a, b).path == "strassen"
    assert_array_equal(gemm_on(variant, a, b), a @ b)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("levels", SIDES)
@pytest.mark.parametrize("other", ["complex64", "float32", "int8", ">c16"])
def test_a_complex_product_takes_operands_of_any_dtype(variant, levels, other):
    m, n, k = COMPLEX_SIDES[levels]
    a = whole_numbers((m, k), np.dtype(other).name, 0).astype(other)
    b = whole_numbers((k, n), "complex128", 1)
    options = {"compute": "strassen", "out_dtype": "complex128"}
    assert explain_on(variant, a, b, **options).kernel == "three_real_tile<complex128>"
    assert_array_equal(gemm_on(variant, a, b, **options), a @ b)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("levels", SIDES)
def test_the_bits_do_not_depend_on_the_threads(dtype, levels, rng):
    m, n, k = (COMPLEX_SIDES if "complex" in dtype else SIDES)[levels]
    a, b = fractions((m, k), dtype, rng), fractions((k, n), dtype, rng)
    one, *more = (tiers.gemm(a, b, compute="strassen", threads=x, tier="packed") for x in (1, 2, 5))
    for result in more:
        assert_array_equal(result, one)


@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_take_it_only_if_permitted(dtype, rng):
    a, b = fractions((2, 64, 64), dtype, rng)
    assert tiers.explain(a, b, tier="packed").path != "strassen"
    assert tiers.explain(a, b, compute="strassen", tier="packed").path == "strassen"
    assert tiers.explain(a, b, compute="strassen", reproducible=True).path != "strassen"
    square = tiers.gemm(a, a.T, compute="strassen", tier="packed")
    assert_array_equal(square, square.T)


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_error_is_within_its_own_bound_and_can_be_outside_the_usual_one(dtype, rng):
    a, b = fractions((2, 64, 64), dtype, rng)
    result = tiers.gemm(a, b, compute="strassen", tier="packed")
    error = abs(result - expect(a, b, dtype).value).max()
    assert error < 40 * np.finfo(dtype).eps * abs(result).max()  # The worst case is far from usual.

    a[32:] *= 1e-6
    result = tiers.gemm(a, b, compute="strassen", tier="packed")
    assert verify(a, b, result, "strassen") is None
    assert verify(a, b, result) is not None
    result[5, 7] += 1
    assert "[5, 7]" in verify(a, b, result, "strassen")


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("value", [np.inf, np.nan, "largest"])
def test_a_value_that_would_spread_stays_in_its_own_row(dtype, value, rng):
    a, b = fractions((2, 64, 64), dtype, rng)
    a[3, 5] = a[35, 37] = np.finfo(dtype).max if value == "largest" else value
    result = tiers.gemm(a, b, compute="strassen", tier="packed")
    assert_array_equal(result, tiers.gemm(a, b, tier="packed"))
    assert np.isfinite(np.delete(result, [3, 35], 0)).all()


def test_the_workspace_stays_small():
    x = np.broadcast_to(np.float64(1), (30_000, 30_000))
    with planning(cpu="zen3"):
        plan = tiers.explain(x, x[1:].T, compute="strassen", threads=1, tier="packed")
    assert plan.path == "strassen"
    assert plan.workspace_bytes < 16 << 20


@pytest.mark.parametrize("record", RECORDS)
@pytest.mark.parametrize("dtype", [*FLOATS, "int32", "int64"])
def test_no_size_takes_more_than_the_limit_of_a_thread(record, dtype):
    for side in (1024, 1500, 2047, 2048, 2700, 3000, 5400, 6000, 8192):
        x = np.broadcast_to(np.array(2**30, dtype), (side, side))
        with planning(cpu=record):
            plan = tiers.explain(x, x[1:].T, compute="strassen", threads=1, tier="packed")
        assert plan.workspace_bytes < 24 << 20
    assert plan.path == "strassen"
