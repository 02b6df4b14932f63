import numpy as np
import pytest

import tiers
from faults.support import cpu_tiers, python
from tiers.core.problem import ACTIVATIONS
from tiers.core.rules import as_dtype

# A library linked with -ffast-math flushes subnormals for the whole process as it loads.
MODE = """
import numpy as np
def mode():
    tiny, one, wide = np.float32(1e-39), np.float32(1), np.longdouble(1)
    third = one / np.float32(3)
    sums = [tiny * one, np.float32(2e-38) / np.float32(4), third, -one / np.float32(3)]
    return [x.tobytes() for x in sums], wide + np.finfo(wide).eps > wide, np.geterr()
before = mode()
"""


def test_neither_importing_nor_calling_changes_the_floating_point_mode():
    code = """
import importlib.machinery, pathlib, tiers
package = pathlib.Path(tiers.__file__).parent
suffix = importlib.machinery.EXTENSION_SUFFIXES[0]
compiled = [x.relative_to(package.parent) for x in package.rglob("*" + suffix)]
assert compiled
for path in compiled:
    importlib.import_module(".".join(path.parts).removesuffix(suffix).removesuffix(".__init__"))
    assert mode() == before, path
for tier in ("blocked", "packed", "blas"):
    tiers.gemm(np.ones((200, 200)), np.ones((200, 200)), threads=2, tier=tier)
    assert mode() == before, tier
"""
    python(MODE + code)


@pytest.mark.parametrize("tier", cpu_tiers("naive", "blocked", "packed", "blas"))
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_clean_input_raises_no_floating_point_warning(tier, dtype):
    # Far from 0, the exponentials inside an activation overflow or vanish.
    a = np.array([[-1000], [-90], [0], [1e-3], [90], [1000]]).astype(as_dtype(dtype))
    if tier == "blas":
        a = a.astype(np.promote_types(a.dtype, np.float32))
    b = np.ones((1, 19), a.dtype)
    with np.errstate(all="raise"):
        results = [tiers.gemm(a, b, a, beta=0.5, activation=x, tier=tier) for x in ACTIVATIONS]
    assert np.isfinite(np.array(results).astype(float)).all()
