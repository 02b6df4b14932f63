"""Running packed on any variant, even "emulated", which no tier name reaches."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tiers
from tiers.core.call import make_explain, make_gemm
from tiers.packed.tier import RUNNABLE

# The others, such as "avx2 without VNNI", differ from one of these only in a few kernels.
VARIANTS = [name for name in RUNNABLE if " " not in name]


def built(variant):
    if variant not in RUNNABLE:
        pytest.skip("only `make test` builds the emulated variants")
    return variant


def _choose(problem, variant):
    return tiers.packed, tiers.packed.plan(problem, variant)


_gemm, _explain = make_gemm(_choose, "portable", __name__), make_explain(_choose, __name__)


def gemm_on(variant, *args, **options):
    return _gemm(*args, tier=variant, **options)


def explain_on(variant, *args, **options):
    return _explain(*args, tier=variant, **options)


def assert_writes_only_the_product(variant, a, b, values=None):
    """`values` is the matrix that a prepacked b holds."""
    values = b if values is None else values
    frame = np.full((len(a) + 2, values.shape[1] + 2), 77, a.dtype)
    wanted = frame.copy()
    wanted[1:-1, 1:-1] = a @ values.astype(a.dtype)
    gemm_on(variant, a, b, out=frame[1:-1, 1:-1])
    assert_array_equal(frame, wanted, f"{a.shape} @ {values.shape}")


def whole_numbers(shape, dtype, seed):
    """Small ones, whose sums are exact in any order."""
    dtype = tiers.infer_dtype(dtype, dtype)
    real, imag = np.random.default_rng(seed).integers(
        0 if dtype.kind == "u" else -3, 4, (2, *shape)
    )
    return (real + 1j * imag if dtype.kind == "c" else real).astype(dtype)
