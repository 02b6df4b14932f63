"""A matrix times its own transpose: one triangle is computed, and the other is the same."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import squareform

import tiers
from packed.kernels import VARIANTS, explain_on, gemm_on, whole_numbers

# The shape of x. They reach every path, with and without a cut along k.
SHAPES = [(1, 70), (3, 5), (7, 300), (30, 20), (9, 30_000), (131, 67), (100, 4000), (40, 2, 3)]
SHAPES += [(20, 9, 9), (3, 97, 50)]


def random(shape, dtype):
    real, imag = np.random.default_rng(0).standard_normal((2, *shape))
    return (real + 1j * imag if "complex" in dtype else real).astype(dtype)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex64", "complex128"])
def test_the_result_is_exactly_symmetric_or_hermitian(dtype, threads):
    for shape in SHAPES:
        for x in (random(shape, dtype), random(shape, dtype).mT.copy().mT):
            product = tiers.gemm(x, x.mT, tier="packed", threads=threads)
            assert_array_equal(product, product.mT, str(shape))
            product = tiers.gemm(x, x, trans_b="C", alpha=0.3, tier="packed", threads=threads)
            assert_array_equal(product, product.mT.conj(), str(shape))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("dtype", ["int8", "int16", "int64", "bfloat16", "float32", "complex128"])
def test_one_triangle_gives_all_of_the_product(variant, dtype):
    x = whole_numbers((197, 60), dtype, 1)
    assert "one triangle" in explain_on(variant, x, x.T).reason
    wanted = gemm_on(variant, x, x.copy(), trans_b="C", alpha=2)
    swapped = x.dtype if dtype == "bfloat16" else x.dtype.newbyteorder()
    for threads in (1, 2, 5):
        for out in (
            np.zeros_like(wanted),
            np.zeros_like(wanted, order="F"),
            np.zeros((197, 394), swapped)[:, ::2],
        ):
            gemm_on(variant, x, x, trans_b="C", alpha=2, out=out, threads=threads)
            assert_array_equal(out, wanted)


@pytest.mark.parametrize("shape", [(700, 300), (100, 20_000)])
def test_threads_change_no_bit_of_it(shape):
    x = random(shape, "float32")
    alone = tiers.gemm(x, x.T, activation="tanh", alpha=1e-3, tier="packed", threads=1)
    assert np.allclose(alone, np.tanh(1e-3 * (x @ x.T.copy())), atol=1e-5)
    for threads in (2, 7, 64):
        shared = tiers.gemm(x, x.T, activation="tanh", alpha=1e-3, tier="packed", threads=threads)
        assert_array_equal(shared, alone)


def test_what_is_added_to_it_need_not_be_symmetric():
    x, c = whole_numbers((130, 60), "complex64", 1), whole_numbers((130, 130), "complex64", 2)
    assert_array_equal(tiers.gemm(x, x.T, c, tier="packed"), x @ x.T + c)
    assert_array_equal(tiers.gemm(x, x.T, bias=c[0], tier="packed"), x @ x.T + c[0])
    assert_array_equal(tiers.gemm(x, x, trans_b="C", alpha=1j, tier="packed"), 1j * x @ x.T.conj())
    assert_array_equal(tiers.gemm(x[:100], x.T, tier="packed"), x[:100] @ x.T)
    stack = np.stack([x, 2 * x])
    assert_array_equal(tiers.gemm(stack, stack[0].T, tier="packed"), stack @ x.T)


def test_scipy_takes_it_as_a_matrix_of_distances():
    x = random((300, 700), "float64")
    distances = 1 - tiers.gemm(x, x.T)
    np.fill_diagonal(distances, 0)
    assert squareform(distances).shape == (300 * 299 // 2,)
