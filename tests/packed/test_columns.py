import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tiers
from tiers.packed.weights.columns import take_columns


@pytest.mark.parametrize("n", [3, 301])
@pytest.mark.parametrize("indices", [[], [-1, 0, 2, 0]])
def test_columns_are_read_from_the_packed_form(rng, n, indices):
    x, indices = rng.standard_normal((7, n)), np.array(indices, np.intp) % n
    for dtype in ("float32", "float64", "bfloat16"):
        plain = x.astype(tiers.infer_dtype(dtype, dtype))
        assert_array_equal(take_columns(tiers.prepack(plain), indices), plain[:, indices])
    for quantized in (tiers.quantize(x, "int8", axis=-2), tiers.quantize(x, "uint8")):
        found = take_columns(tiers.prepack(quantized), indices).dequantize()
        assert_array_equal(found, quantized.dequantize()[:, indices])
