"""Each path, forced on every call that it can take, is right, and no thread changes its bits.

The paths that only some variants have are in test_units.py.
"""

from itertools import count

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from shared.support import UNIT_PATHS

import tiers.packed.weights.prepacked
from packed.kernels import VARIANTS, explain_on, gemm_on, whole_numbers
from tiers.packed import PATHS, planning
from tiers.packed.cpus import RECORDS

# With these, a small product has many blocks and many tasks.
SMALL_CPUS = [
    RECORDS[name]._replace(l1=4096, l2=1 << 16, l3=1 << 17, work_per_thread=1, strassen_side=4)
    for name in ("zen3", "skylake")
]
DTYPES = ["float32", "float32", "float64", "float16", "complex64", "complex128", "int8", "int64"]


def random_call(rng, path):
    """Return sizes and layouts near what the path takes, as a function of the values."""
    tops = {
        "scalars": (4, 4, 4),
        "across": (5, 5, 5),
        "integer loops": (20, 20, 20),
        "tiny": (20, 20, 20),
        "dot": (1, 1, 3000),
        "few sums": (4, 40, 600),
        "row streams": (1, 300, 300),
        "sliver streams": (2, 300, 300),
    }.get(path, (70, 150, 300))
    m, n, k = (int((top + 1) ** rng.random()) for top in tops)
    batch = () if path == "scalars" else (3,) * (k % 2)
    if path in ("across", "integer loops", "tiny"):
        batch = (37,)
    dtype = "float32" if path in ("rounded", "codes", "unpacked") else rng.choice(DTYPES)
    a_order, b_order = rng.choice(list("CCF"), 2)

    def operands(values):
        a, b = values((*batch, m, k), dtype, 1), values((*batch, k, n), dtype, 2)
        a, b = (x if order == "C" else x.mT.copy().mT for x, order in [(a, a_order), (b, b_order)])
        if path in ("rounded", "codes", "unpacked"):
            return a, tiers.quantize(b, "int4" if n % 2 else "int8", axis=-2, block=32)
        return a, tiers.prepack(b) if path in ("prepacked", "sliver streams") or n % 5 == 0 else b

    return operands


def fractions(shape, dtype, seed):
    real, imag = 9 * np.random.default_rng(seed).standard_normal((2, *shape))
    return (real + 1j * imag if "complex" in dtype else real).astype(dtype)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("path", [path for path in PATHS if path not in UNIT_PATHS])
def test_a_forced_path_is_right_on_any_number_of_threads(path, variant, rng, monkeypatch):
    options, taken = {"compute": {"rounded": "int8", "strassen": "strassen"}.get(path)}, 0
    # `prepack` cuts slivers for this CPU's best variant, and "sliver streams" reads no others.
    width = tiers.packed.block_sizes
    monkeypatch.setattr(tiers.packed.weights.prepacked, "block_sizes", lambda x: width(x, variant))
    tries = count()
    while taken < 16:
        assert next(tries) < 50_000, f"{path!r} takes too few calls: teach random_call its shapes"
        operands = random_call(rng, path)
        with planning(force=path, cpu=SMALL_CPUS[taken % 2]):
            a, b = operands(fractions)
            if explain_on(variant, a, b, **options).path != path:
                continue
            taken += 1
            alone = gemm_on(variant, a, b, threads=1, **options)
            for many in (2, 3, 8):
                assert gemm_on(variant, a, b, threads=many, **options).tobytes() == alone.tobytes()
            if path in ("rounded", "codes", "unpacked"):
                b = b.unpack() if isinstance(b, tiers.Prepacked) else b
                error = 2**-7 if path == "rounded" else 2**-16
                bound = error * abs(a).max() * abs(b.dequantize()).sum(-2, keepdims=True)
                assert (abs(alone - a @ b.dequantize()) <= bound).all()
                continue
            a, b = operands(whole_numbers)
            values = b.unpack() if isinstance(b, tiers.Prepacked) else b
            assert_array_equal(gemm_on(variant, a, b, threads=3, **options), a @ values)


@pytest.mark.parametrize("variant", VARIANTS)
def test_threads_do_not_share_the_columns_of_a_few_sums(variant):
    n = {"portable": 16, "neon": 16}.get(variant, 32)
    a, b = fractions((3, 1, 9000), "float32", 1), fractions((3, 9000, n), "float32", 2)
    with planning(cpu=RECORDS["zen3"]._replace(work_per_thread=1)):
        assert explain_on(variant, a, b).path == "few sums"
        alone, shared = (gemm_on(variant, a, b, threads=x) for x in (1, 2))
    assert alone.tobytes() == shared.tobytes()
