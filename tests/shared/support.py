"""The tiers under test, what they take, and operands whose products are exact."""

import pickle
import tracemalloc
from functools import cache

import numpy as np
import pytest

import tiers
from shared.variants import AMX_MODEL, EMULATED, UNIT_PATHS, find_units, forcing_units  # noqa: F401
from tiers.core.rules import as_dtype
from tiers.testing.cases import random_matrix

TIERS = [*tiers.available(), "auto"]
UNITS = list(find_units())

INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
REALS = ("float32", "float64", "float16", "bfloat16")
COMPLEXES = ("complex64", "complex128")
FLOATS = REALS + COMPLEXES
DTYPES = INTEGERS + FLOATS

# The shapes of a and b. A tier that chooses its path by shape must keep every rule on each.
SMALL_SHAPES = [
    ((1, 5), (5, 1)),
    ((1, 3), (3, 9)),
    ((9, 3), (3, 1)),
    ((7, 3), (3, 19)),
    ((2, 3, 2), (2, 2, 3)),
]
LARGER_SHAPES = [
    ((1, 150), (150, 1)),
    ((1, 37), (37, 150)),
    ((150, 37), (37, 1)),
    ((3, 37), (37, 150)),
    ((150, 37), (37, 3)),
    ((29, 1), (1, 70)),
    ((11, 4, 4), (11, 4, 4)),
    ((3, 5, 37), (37, 70)),
    ((71, 67), (67, 83)),
    ((13, 2100), (2100, 21)),
]
# The model of AMX is slow, and is forced to take every shape by one path, in tiles of 32 x 32.
AMX_SHAPES = [((3, 5, 37), (37, 40)), ((35, 67), (67, 41)), ((13, 2100), (2100, 21))]


def bare_name(tier):
    return tier.partition(":")[0]


def is_slow(tier):
    return bare_name(tier) in ("naive", "cudasim")


def slow_if(condition, value):
    """Return a test's parameter, which is left to ``-m slow`` if `condition` holds."""
    return pytest.param(value, marks=[pytest.mark.slow] if condition else [])


def tiers_of(*bare_names):
    return [tier for tier in TIERS if bare_name(tier) in bare_names]


def shapes(tier):
    if tier == f"packed:{AMX_MODEL}":
        return SMALL_SHAPES + AMX_SHAPES
    return SMALL_SHAPES if is_slow(tier) else SMALL_SHAPES + LARGER_SHAPES


@cache
def takes(tier, a, b=None, *, quantized=False, prepacked=False, **options):
    """Ask `tier` whether it multiplies matrices of these dtypes."""
    a, b = ones(16, 16, dtype=a), ones(16, 16, dtype=b or a)
    if quantized:
        a, b = tiers.Quantized(a, 1), tiers.Quantized(b, 1)
    try:
        tiers.explain(a, tiers.prepack(b) if prepacked else b, tier=tier, **options)
    except tiers.UnsupportedError:
        return False
    return True


def dtypes(tier, among=DTYPES):
    """Return those that `tier` takes. A test that loops over none would prove nothing."""
    taken = [as_dtype(name) for name in among if takes(tier, name)]
    assert taken, f"{tier} takes none of {among}: mark the test with `takes`"
    return taken


def real(tier):
    """Return float32, or float16 for a tier that lacks it."""
    return dtypes(tier, REALS)[0]


def ones(*shape, dtype="float32"):
    return np.ones(shape, as_dtype(dtype))


def whole(rng, shape, dtype):
    return random_matrix(rng, shape, dtype, "whole")


def wide(x):
    """Return `x` in a type in which NumPy multiplies and adds small whole numbers exactly."""
    return np.asarray(x).astype(complex if np.iscomplexobj(x) else float)


def narrow(x, dtype):
    """Round, or wrap, exact whole numbers to `dtype`."""
    x, dtype = np.asarray(x), as_dtype(dtype)
    return (x.astype(np.int64) if dtype.kind in "iu" else x).astype(dtype)


def product(a, b, dtype=None):
    """Return ``a @ b`` for small whole numbers."""
    return narrow(wide(a) @ wide(b), dtype or a.dtype.newbyteorder("="))


def assert_same(result, expected, note=""):
    """Compare types, shapes and values. A NaN matches only a NaN."""
    __tracebackhide__ = True
    expected = np.asarray(expected)
    assert type(result) is np.ndarray, note
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape), note
    if result.tobytes() != expected.tobytes():
        if result.dtype.name == "bfloat16":  # NumPy's comparison does not know its NaN.
            result, expected = wide(result), wide(expected)
        np.testing.assert_array_equal(result, expected, f"{result.dtype} {result.shape} {note}")


def reopen(operand, state):
    """Open a pickle of `operand`'s type that holds `state`."""

    class Stored:
        def __reduce__(self):
            return object.__new__, (type(operand),), state

    return pickle.loads(pickle.dumps(Stored()))


def peak_bytes(function):
    """Return the most memory that NumPy and Python hold at once during a second call."""
    function()
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
