"""Sizes and offsets that do not fit in 32 bits. Zeros take no memory until they are written."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tiers
from faults.support import cpu_tiers

LONG = 2**31 + 77


def zeros(*shape, dtype=np.int8):
    return np.zeros(shape, dtype)


@pytest.mark.parametrize("axis", range(3))
def test_blas_refuses_a_size_that_does_not_fit_and_auto_does_not_choose_it(axis):
    m, n, k = (2**31 if i == axis else 40 for i in range(3))
    a, b = np.broadcast_to(np.float32(1), (m, k)), np.broadcast_to(np.float32(1), (k, n))
    with pytest.raises(tiers.UnsupportedError, match="32-bit"):
        tiers.gemm(a, b, tier="blas")
    assert tiers.explain(a, b).tier.startswith("packed")


@pytest.mark.slow
@pytest.mark.parametrize("tier", cpu_tiers("blocked", "packed", "blas"))
def test_rows_may_lie_further_apart_than_32_bits_can_count(tier):
    wide = zeros(2, LONG, dtype=np.float32)
    a, out = wide[:, :2], wide[:, -2:]
    a[...] = [[1, 2], [3, 4]]
    assert_array_equal(tiers.gemm(a, a, out=out, tier=tier), [[7, 10], [15, 22]])


@pytest.mark.slow
@pytest.mark.parametrize("others", [1, 30])
@pytest.mark.parametrize("side", ["a", "b"])
def test_an_operand_of_more_than_2_to_the_31_elements_is_right(rng, side, others):
    big = zeros(2**16 + 5, 2**15 + 3)
    assert big[:-4].size > 2**31
    marked = [0, 2**15, -4, -1]
    big[marked] = rng.integers(-128, 128, big[marked].shape)
    small = rng.integers(-128, 128, (big.shape[1], others), np.int8)
    expected = np.zeros((len(big), others), np.int32)
    expected[marked] = big[marked].astype(np.int32) @ small

    options = {"out_dtype": "int32", "tier": "packed"}
    if side == "a":
        result = tiers.gemm(big, small, **options)
    else:
        result = tiers.gemm(small, big, trans_a=True, trans_b=True, **options).T
    assert_array_equal(result, expected)


@pytest.mark.slow
def test_k_may_pass_2_to_the_31():
    x = zeros(LONG)
    x[[0, 2**31 - 1, 2**31, -1]] = 1, 10, 100, -3
    assert tiers.gemm(x, x, out_dtype="int32", tier="packed") == 10110


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(2**16 + 5, 2**15 + 3), (1, LONG)])
def test_a_result_may_have_more_than_2_to_the_31_elements(shape):
    a, b = np.ones((shape[0], 1), np.int8), zeros(1, shape[1])
    a[-1], b[0, [0, -1]] = 3, (5, 7)
    result = tiers.gemm(a, b, tier="packed")
    assert_array_equal(result[:, [0, -1]], a * [5, 7])
    assert np.count_nonzero(result) == 2 * len(a)
