"""What is never read, and where NaN and infinity go."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from faults.system import forbid, pages

from shared.support import (
    FLOATS,
    REALS,
    assert_same,
    dtypes,
    narrow,
    ones,
    product,
    real,
    shapes,
    whole,
    wide,
)
from tiers import gemm, infer_shape


def operands(tier, rng, among):
    for dtype in dtypes(tier, among):
        for a_shape, b_shape in shapes(tier):
            yield whole(rng, a_shape, dtype), whole(rng, b_shape, dtype)


def unreadable(shape, dtype):
    """Return an array that ends the process if it is read."""
    memory = pages(int(np.prod(shape)) * dtype.itemsize)
    forbid(memory)
    return np.ndarray(shape, dtype, memory)


def test_alpha_beta_c_and_bias_add_up(tier, rng):
    for a, b in operands(tier, rng, dtypes(tier)):
        shape = infer_shape(a.shape, b.shape)
        c, bias = whole(rng, shape, a.dtype), whole(rng, shape[-1:], a.dtype)
        before = [x.copy() for x in (a, b, c, bias)]
        expected = narrow(-2 * (wide(a) @ wide(b)) + 3 * wide(c) + wide(bias), a.dtype)
        assert_same(gemm(a, b, c, alpha=-2, beta=3, bias=bias, tier=tier), expected)
        for x, copy in zip((a, b, c, bias), before, strict=True):
            assert_same(x, copy, "an input changed")


def test_beta_zero_never_reads_c(tier, rng):
    for a, b in operands(tier, rng, FLOATS):
        expected = product(a, b)
        c = np.full_like(expected, np.nan)
        assert_same(gemm(a, b, unreadable(c.shape, c.dtype), beta=0, tier=tier), expected)
        assert_same(gemm(a, b, c, beta=-0.0, out=c, tier=tier), expected)


def test_without_c_beta_is_ignored_and_out_is_not_read(tier, rng):
    for a, b in operands(tier, rng, FLOATS):
        out = np.full_like(product(a, b), np.nan)
        assert_same(gemm(a, b, beta=np.nan, out=out, tier=tier), product(a, b))


def test_alpha_zero_never_reads_a_or_b(tier, rng):
    for dtype in dtypes(tier):
        a, b, c = unreadable((7, 3), dtype), unreadable((3, 19), dtype), whole(rng, (7, 19), dtype)
        assert_same(gemm(a, b, alpha=0, tier=tier), np.zeros_like(c))
        assert_same(gemm(a, b, c, alpha=0, beta=2, tier=tier), narrow(2 * wide(c), dtype))


def test_alpha_and_beta_zero_write_zeros(tier):
    for dtype in dtypes(tier, FLOATS):
        x = np.full((7, 7), np.nan, dtype)
        assert_same(gemm(x, x, x, alpha=0, beta=0, out=x, tier=tier), np.zeros_like(x))


@pytest.mark.parametrize(("alpha", "k"), [(0, 3), (1, 0), (np.nan, 0), (np.inf, 0)])
def test_a_dropped_product_keeps_its_epilogue(tier, alpha, k, rng):
    a, b = np.full((2, 7, k), np.nan, real(tier)), np.full((k, 19), np.inf, real(tier))
    c, bias = whole(rng, (2, 7, 19), a.dtype), whole(rng, (19,), a.dtype)
    expected = narrow(np.maximum(2 * wide(c) + wide(bias), 0), a.dtype)
    gemm(a, b, c, alpha=alpha, beta=2, bias=bias, activation="relu", out=c, tier=tier)
    assert_same(c, expected)


@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_nan_and_infinity_reach_their_row_and_column_only(tier, poison, rng):
    """Padding and neighbours stay clean, and 0 * inf is NaN: zeros are not skipped."""
    for a, b in operands(tier, rng, FLOATS):
        a[..., 0, 0], b[..., -1, 0] = 0, 0
        a[..., -1, -1], b[..., 0, -1] = poison, -poison
        with np.errstate(invalid="ignore"):
            exact = np.einsum("...ik,...kj->...ij", wide(a), wide(b))
            result = gemm(a, b, tier=tier)
            if a.dtype.kind == "c":  # Which part of a complex infinity is NaN is not promised.
                result, exact = (np.where(np.isfinite(x), x, np.nan) for x in (result, exact))
            assert_same(result, narrow(exact, a.dtype))


def test_nan_and_infinity_in_the_epilogue_propagate(tier, rng):
    for a, b in operands(tier, rng, REALS):
        exact = wide(a) @ wide(b)
        c, bias = np.zeros(exact.shape, a.dtype), np.zeros(exact.shape[-1], a.dtype)
        c[..., 0, 0], bias[-1] = np.nan, -np.inf
        expected = narrow(exact + wide(c) + wide(bias), a.dtype)
        assert_same(gemm(a, b, c, bias=bias, tier=tier), expected)
        assert np.isnan(wide(gemm(a, b, alpha=np.nan, tier=tier))).all()
        assert np.isnan(wide(gemm(a, b, 0, beta=np.inf, tier=tier))).all()


def test_overflow_is_silent(tier):
    a = np.full((3, 3), np.finfo(real(tier)).max)
    with np.errstate(all="raise"):
        assert_same(gemm(a, a, 1e300, alpha=1e300, tier=tier), np.full_like(a, np.inf))


@pytest.mark.takes("float32")
def test_no_tier_flushes_subnormals(tier):
    tiny = np.finfo(np.float32).smallest_subnormal
    result = gemm(np.full((7, 3), tiny), ones(3, 19), tier=tier)
    assert (result == 3 * tiny).all()


def test_concurrent_callers_do_not_disturb_each_other(tier, rng):
    calls = list(operands(tier, rng, [real(tier)])) * 3
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda pair: gemm(*pair, tier=tier), calls))
    for (a, b), result in zip(calls, results, strict=True):
        assert_same(result, product(a, b))
