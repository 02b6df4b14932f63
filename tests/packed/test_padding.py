"""No kernel computes on what a buffer held before. A subnormal there would slow it tenfold."""

import numpy as np
import pytest
from faults.system import FE_INVALID, FE_UNDERFLOW, libm
from numpy.testing import assert_array_equal

import tiers
from packed.kernels import VARIANTS, gemm_on, whole_numbers
from tiers.packed import PATHS, planning
from tiers.packed.tier import set_workspace

# In either precision, arithmetic on the first raises "invalid", and on the second "underflow".
LITTER = {"signalling NaN": 0x7FF0_0001_7F80_0001, "subnormal": 0x0000_0001_0000_0001}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("litter", LITTER)
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
def test_what_the_workspace_and_the_stack_held_is_never_used(variant, litter, dtype):
    words = np.full(1 << 15, LITTER[litter], np.uint64)
    # Converting a strided b leaves its values in the packers' buffers on the stack.
    stale = words.view(dtype)[: 64 * 128].reshape(64, 128)[:, ::2]
    for path in PATHS:
        for m, n, k in [(8, 7, 8), (1, 37, 19), (13, 3, 70)]:
            a, b = (whole_numbers(x, dtype, 1) / 3 for x in [(2, m, k), (2, k, n)])
            for y in (b, b.mT.copy().mT, tiers.prepack(b)):
                with planning(force=path):
                    wanted = gemm_on(variant, a, y, threads=1)
                    gemm_on(variant, stale, stale, threads=1)
                    set_workspace(words.copy().view(np.uint8))
                    libm.feclearexcept(FE_INVALID | FE_UNDERFLOW)
                    result = gemm_on(variant, a, y, threads=1)
                    assert libm.fetestexcept(FE_INVALID | FE_UNDERFLOW) == 0, (path, m, n, k)
                assert_array_equal(result, wanted)
