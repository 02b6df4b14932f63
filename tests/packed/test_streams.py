"""One or two rows, for which we cut b into quarters and read those side by side."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tiers
from packed.kernels import VARIANTS, assert_writes_only_the_product, gemm_on, whole_numbers

FLOATS = ["float32", "float64", "complex64", "complex128"]
on_every_variant = pytest.mark.parametrize("variant", VARIANTS)


@on_every_variant
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("order", "CF")
def test_every_remainder_of_the_lines_and_of_the_lanes(variant, dtype, order):
    a, b = whole_numbers((1, 600), dtype, 1), whole_numbers((600, 80), dtype, 2).copy(order)
    for n in [*range(2, 10), *range(65, 74)]:
        for k in (1, 3, *range(130, 147, 3), 599):
            assert_writes_only_the_product(variant, a[:, :k], b[:k, :n])


@on_every_variant
@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16", "int8"])
def test_every_remainder_of_the_slivers(variant, dtype):
    a = whole_numbers((2, 37), "float64" if dtype == "float64" else "float32", 1)
    for n in [*range(9, 200, 13), *range(257, 520, 43)]:
        b = whole_numbers((37, n), dtype, 2)
        for rows in (a[:1], a, np.asfortranarray(a)):
            assert_writes_only_the_product(variant, rows, tiers.prepack(b), b)


@on_every_variant
@pytest.mark.parametrize("dtype", FLOATS)
def test_dot_products_that_no_inner_cache_holds(variant, dtype):
    a, b = whole_numbers((2, 600_040), dtype, 1)
    for k in (600_001, 600_031, 600_040):
        assert gemm_on(variant, a[:k], b[:k]) == a[:k] @ b[:k]


@pytest.mark.parametrize(("n", "k"), [(41, 17001), (4203, 1030)])
@pytest.mark.parametrize("store", [np.ascontiguousarray, np.asfortranarray, tiers.prepack])
def test_products_of_several_blocks(n, k, store):
    a, b = whole_numbers((2, 1, k), "float32", 1), whole_numbers((2, k, n), "float32", 2)
    assert_array_equal(tiers.gemm(a[0], store(b[0]), tier="packed"), a[0] @ b[0])
    # Nothing cuts the k of a batch into parts, so its later blocks add to the result itself.
    assert_array_equal(tiers.gemm(a, store(b), tier="packed"), a @ b)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("store", [np.ascontiguousarray, np.asfortranarray, tiers.prepack])
@pytest.mark.parametrize(("m", "n", "k"), [(1, 1003, 701), (2, 1003, 701), (1, 9001, 50)])
def test_bits_do_not_depend_on_the_threads(dtype, store, m, n, k, rng):
    a, b = (rng.standard_normal(shape).astype(dtype) for shape in [(m, k), (k, n)])
    one, *more = (tiers.gemm(a, store(b), tier="packed", threads=x) for x in (1, 2, 3, 7))
    for result in more:
        assert_array_equal(result, one)
