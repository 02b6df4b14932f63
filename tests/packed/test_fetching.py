"""Operands or results of over 4 MB, for which some CPUs have kernels that prefetch."""

import numpy as np
import pytest

from packed.kernels import VARIANTS, assert_writes_only_the_product, gemm_on, whole_numbers

pytestmark = [
    pytest.mark.parametrize("variant", VARIANTS),
    pytest.mark.parametrize("dtype", ["float32", "float64"]),
]


@pytest.mark.parametrize(("m", "width"), [(16, 64), (19, 56), (12, 104), (17, 176), (15, 256)])
def test_long_sums_of_one_to_four_vectors(variant, dtype, m, width):
    size = np.dtype(dtype).itemsize
    k = 4_300_000 // (m * size + width) | 1
    a, b = whole_numbers((m, k), dtype, 1), whole_numbers((k, width // size), dtype, 2)
    assert_writes_only_the_product(variant, a, b)


@pytest.mark.parametrize("order", "CF")
def test_whole_and_ragged_tiles(variant, dtype, order):
    k = 23_000 // np.dtype(dtype).itemsize | 1
    a, b = whole_numbers((121, k), dtype, 1), whole_numbers((k, 69), dtype, 2)
    assert_writes_only_the_product(variant, a.copy(order), b.copy("F"))


@pytest.mark.parametrize(("n", "k"), [(1024, 1), (1031, 5)])
def test_short_sums_of_a_large_result(variant, dtype, n, k):
    a, b = whole_numbers((1031, k), dtype, 1), whole_numbers((k, n), dtype, 2)
    assert_writes_only_the_product(variant, a, b)


@pytest.mark.parametrize(("m", "n", "k"), [(121, 69, 5751), (16, 16, 34_001), (1031, 1031, 5)])
def test_the_bits_are_those_of_a_kernel_that_does_not_prefetch(variant, dtype, m, n, k, rng):
    a, b = rng.standard_normal((m, k), dtype), rng.standard_normal((k, n), dtype)
    corner = gemm_on(variant, a[:5], b[:, :5], reproducible=True)  # less than a tile
    assert gemm_on(variant, a, b, reproducible=True)[:5, :5].tobytes() == corner.tobytes()
