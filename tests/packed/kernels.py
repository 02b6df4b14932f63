"""Running packed on any table of kernels, even "emulated", which no tier name reaches."""

import numpy as np
from numpy.testing import assert_array_equal

import tiers
from tiers.core.call import make_explain, make_gemm
from tiers.packed import tables

TABLES = list(tables.RUNNABLE)


def _choose(problem, table):
    return tiers.packed, tiers.packed.plan(problem, table)


_gemm, _explain = make_gemm(_choose, "portable", __name__), make_explain(_choose, __name__)


def gemm_on(table, *args, **options):
    return _gemm(*args, tier=table, **options)


def explain_on(table, *args, **options):
    return _explain(*args, tier=table, **options)


def assert_writes_only_the_product(table, a, b, values=None):
    """`values` is the matrix that a prepacked b holds."""
    values = b if values is None else values
    frame = np.full((len(a) + 2, values.shape[1] + 2), 77, a.dtype)
    wanted = frame.copy()
    wanted[1:-1, 1:-1] = a @ values.astype(a.dtype)
    gemm_on(table, a, b, out=frame[1:-1, 1:-1])
    assert_array_equal(frame, wanted, f"{a.shape} @ {values.shape}")


def whole_numbers(shape, dtype, seed):
    """Small ones, whose sums are exact in any order."""
    dtype = tiers.infer_dtype(dtype, dtype)
    real, imag = np.random.default_rng(seed).integers(
        0 if dtype.kind == "u" else -3, 4, (2, *shape)
    )
    return (real + 1j * imag if dtype.kind == "c" else real).astype(dtype)
