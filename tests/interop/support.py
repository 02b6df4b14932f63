"""What several tests of the front ends share."""

import time
from contextlib import contextmanager

import numpy as np
import pytest
from faults.system import ctrl_c_after

from tiers.interop.accelerate.hooks import use_tally
from tiers.interop.accelerate.tally import Tally


@contextmanager
def ctrl_c_stops():
    """Interrupt the block, and expect it to end soon. The clock is CPU time, which load spares."""
    start = time.process_time()
    ctrl_c_after(0.03)
    with pytest.raises(KeyboardInterrupt):
        yield
    assert time.process_time() - start < 1


@contextmanager
def tallied(memory=None):
    """Yield a list, which receives the rows of the calls that `accelerate` saw in the block."""
    rows, tally = [], Tally(memory)
    use_tally(tally)
    try:
        yield rows
    finally:
        use_tally(None)
    rows += tally.read()


def counted(call, *arguments, **options):
    """Return the result, how many calls `accelerate` took, and how many it left to NumPy."""
    with tallied() as rows:
        result = call(*arguments, **options)
    left = sum(row.calls for row in rows if row.why_left)
    return result, sum(row.calls for row in rows) - left, left


def numbers(rng, shape, dtype):
    """Their sums are exact in any order, and integers wrap."""
    if dtype == "?":
        return rng.random(shape) < 0.2
    if np.dtype(dtype).kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
    real, imag = rng.integers(-4, 5, (2, *shape))
    return (real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)
