"""The paths for narrow and small products, whose many sizes each have code of their own."""

from functools import partial

import numpy as np
import pytest
from faults.random_calls import between_guard_pages
from numpy.testing import assert_array_equal

from packed.kernels import VARIANTS, explain_on, gemm_on, whole_numbers
from tiers.bench.sweep import grid

FLOATS = ["float32", "float64", "complex64", "complex128"]


def guarded(x, at_end):
    memory = between_guard_pages(x.nbytes, at_end=at_end).view(x.dtype).reshape(x.shape)
    memory[...] = x
    return memory


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_every_narrow_size_touches_only_its_own_memory(variant, dtype):
    paths = set()
    for n in [*range(1, 10), 17, 24, 33]:
        for m, k in [(1, 19), (2, 18), (4, 17), (6, 1), (8, 2), (9, 3), (23, 5), (16, 8), (17, 14)]:
            a, b = whole_numbers((m, k), dtype, 1), whole_numbers((k, n), dtype, 2)
            for at_end in (False, True):
                place = partial(guarded, at_end=at_end)
                for x, y in [(place(a), place(b)), (place(a), place(b.T).T)]:
                    paths.add(explain_on(variant, x, y).path)
                    assert_array_equal(gemm_on(variant, x, y, out=place(a @ b + 1)), a @ b)
    has_room = variant in ("emulated", "avx512", "avx2") or dtype != "complex128"
    assert ("narrow" in paths) == has_room
    assert ("few sums" in paths) == dtype.startswith("float")


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("k", [5, 6, 7, 17])
def test_an_infinity_in_the_steps_that_are_read_twice_counts_once(variant, k):
    for step in range(k):
        a, b = np.ones((16, k), "float32"), np.ones((k, 2), "float32")
        a[3, step] = b[step, 1] = np.inf
        assert explain_on(variant, a, b).path == "narrow"
        wanted = np.full((16, 2), k, "float32")
        wanted[3] = wanted[:, 1] = np.inf
        assert_array_equal(gemm_on(variant, a, b), wanted)


@pytest.mark.parametrize("variant", VARIANTS)
def test_sliding_windows_by_their_own_transpose_are_symmetric(variant):
    """Both the rows and the columns of these are contiguous."""
    series = np.random.default_rng(0).random(99, "float32")
    x = np.lib.stride_tricks.sliding_window_view(series, 40)[:33]
    product = gemm_on(variant, x, x.T)
    assert_array_equal(product, product.T)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("m", "n", "k"), [(7, 19, 7), (30, 2, 9), (1, 3, 40), (13, 3, 60), (1, 1, 16)]
)
def test_a_batch_with_axes_that_cannot_merge(variant, dtype, m, n, k):
    a, b = whole_numbers((3, 9, m, k), dtype, 1)[:, 2:], whole_numbers((7, n, k), dtype, 2).mT
    for y in (b, b.copy(), b.copy()[::-1], b.copy()[:3, None]):
        assert_array_equal(gemm_on(variant, a, y), a @ y)


@pytest.mark.parametrize("variant", [variant for variant in VARIANTS if variant != "emulated"])
def test_random_shapes_are_exact_and_their_bits_do_not_depend_on_the_threads(variant):
    rng = np.random.default_rng(0)
    for point in grid.at_random(150, most_terms=1 << 22):
        a, b = point.operands()
        assert_array_equal(gemm_on(variant, a, b), a @ b, str(point))
        a *= rng.random(a.shape[-1], "float32")
        alone, shared = (gemm_on(variant, a, b, threads=threads) for threads in (1, 3))
        assert_array_equal(alone, shared, str(point))
