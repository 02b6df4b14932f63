"""Wide integers that hold small numbers take a cheaper kernel, and only where that is exact."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tiers
from packed.kernels import VARIANTS, explain_on, gemm_on

K = 64


def is_cheaper(variant, a, b, **options):
    return "cheaper" in explain_on(variant, a, b, **options).reason


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_it_is_exact_on_either_side_of_every_limit(variant, dtype):
    """Each sum here is the largest that its operands' bits allow."""
    taken = set()
    for a_bits in (0, 1, 9, 10, 12, 13, 14, 15, 16, 23, 24, 30):
        for b_bits in (15, 16, 23, 24):
            for x, y in [(2**a_bits - 1, 2**b_bits - 1), (-(2**a_bits), -(2**b_bits))]:
                for x in (x, -x):  # noqa: B020
                    a, b = np.full((33, K), x).astype(dtype), np.full((K, 35), y).astype(dtype)
                    a[-1, -1] = 1  # So that a float sum would have a last bit to lose.
                    b[-1, -1] = 1
                    taken.add(is_cheaper(variant, a, b))
                    assert_array_equal(gemm_on(variant, a, b), a @ b, f"{x} by {y}")
    assert taken == {False, True}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("place", [(0, 0, 0), (2, 39, 299), (1, 17, 256)])
def test_one_large_number_anywhere_is_seen(variant, place, rng):
    for layout in (np.asarray, np.asfortranarray, lambda x: x.astype(">i8")):
        a, b = rng.integers(-1, 2, (2, 3, 40, 300))
        assert is_cheaper(variant, layout(a), layout(b).mT)
        a[place] = 2**60 + 1
        for x, y in [(a, b), (b, a)]:
            assert not is_cheaper(variant, layout(x), layout(y).mT)
            assert_array_equal(gemm_on(variant, layout(x), layout(y).mT), x @ y.mT)


@pytest.mark.parametrize("largest", [100, 2**20])
def test_the_epilogue_still_works_in_64_bits(largest, rng):
    a, b, c = rng.integers(-largest, largest, (3, 70, 70))
    c = c << 35
    assert is_cheaper(None, a, b)
    wanted = np.maximum(2**40 * (a @ b) + c, 0)
    assert_array_equal(tiers.gemm(a, b, c, alpha=2**40, activation="relu", out=c), wanted)


def test_alpha_zero_does_not_look_at_the_values():
    a = np.ones((K, K), np.int64)
    assert "cheaper" not in tiers.explain(a, a, alpha=0).reason
