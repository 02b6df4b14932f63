"""Pickles of `Quantized` and `Prepacked` load on any CPU, and in every later release.

The files in pickles/ were written in format 1, and must never be written again.
"""

import copy
import io
import pickle
from pathlib import Path

import numpy as np
import pytest

from shared.support import DTYPES, assert_same, product, reopen, whole
from tiers import Prepacked, Quantized, gemm, prepack, quantize

DATA = np.arange(3 * 70).reshape(3, 70).astype(np.uint8)
SCALE, ZERO_POINT = 2.0 ** (np.arange(70)[None] % 3), 7
VALUES = ((DATA - np.float32(ZERO_POINT)) * SCALE).astype(np.float32)
QUANTIZED = Quantized(DATA, SCALE, ZERO_POINT)


def stored(name):
    return pickle.loads(Path(__file__).with_name("pickles").joinpath(name).read_bytes())


def test_a_stored_quantized_loads():
    q = stored("quantized-1.pickle")
    assert_same(q.data, DATA)
    assert_same(q.dequantize(), VALUES)


def test_a_stored_prepacked_multiplies():
    eye = np.eye(3, dtype=np.float32)
    assert_same(gemm(eye, stored("prepacked-quantized-b-1.pickle")), VALUES)
    assert_same(gemm(stored("prepacked-float32-a-1.pickle"), eye), VALUES.T)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_prepacked_survives_a_round_trip(dtype, rng):
    a, b = whole(rng, (9, 5), dtype), whole(rng, (5, 70), dtype)
    x, y = pickle.loads(pickle.dumps((prepack(a, side="a"), prepack(b.T, trans=True))))
    assert_same(gemm(x, y), product(a, b))


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_every_protocol_and_deepcopy(protocol):
    q, packed = pickle.loads(pickle.dumps((QUANTIZED, prepack(QUANTIZED)), protocol))
    for x in (q, packed.unpack(), copy.deepcopy(q), copy.deepcopy(packed).unpack()):
        assert_same(x.dequantize(), VALUES)


def test_a_pickle_does_not_depend_on_the_kernel_that_packed_it(monkeypatch):
    usual = pickle.dumps(prepack(VALUES))
    monkeypatch.setattr("tiers.packed.weights.prepacked.block_sizes", lambda dtype: (6, 5))
    assert pickle.dumps(prepack(VALUES)) == usual


def test_a_pickle_names_only_public_classes():
    class PublicOnly(pickle.Unpickler):
        def find_class(self, module, name):
            assert not module.startswith("tiers."), f"{module}.{name} could then never move"
            return super().find_class(module, name)

    assert PublicOnly(io.BytesIO(pickle.dumps(prepack(QUANTIZED)))).load().shape == DATA.shape


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"data": np.zeros((3, 7000), np.uint8)}, r"scale has shape \(1, 70\)"),
        ({"data": VALUES}, "not float32"),
        ({"data": None}, "data must be an array"),
        ({"scale": np.ones(70, np.float32)}, "scale has shape"),
        ({"scale": np.float32(0)}, "scale must be positive"),
        ({"scale": np.float32("nan"), "data": np.int32(DATA)}, "scale must be positive"),
        ({"zero_point": np.zeros((1, 2), np.int32)}, "zero_point has shape"),
        ({"zero_point": np.int32(256)}, "0 to 255"),
    ],
)
def test_a_damaged_quantized_is_refused_as_it_is_opened(change, cause):
    with pytest.raises(ValueError, match=f"Quantized is damaged.*{cause}"):
        reopen(QUANTIZED, QUANTIZED.__getstate__() | change)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"side": "c"}, "side must be"),
        ({"side": "a"}, "scale of its operand .* varies along k"),
        ({"operand": Quantized(DATA, 1, np.uint8([[1], [2], [3]]))}, "zero_point of its operand"),
        ({"operand": Quantized(np.int32(DATA), 1)}, "Quantized of int32"),
        ({"operand": None}, "its operand is a NoneType"),
        ({"operand": VALUES.astype(object)}, "object"),
        ({"operand": np.array(1.0)}, "its operand is a scalar"),
        ({"operand": quantize(VALUES, "int4", axis=1)}, "blocks along axis 1"),
        ({"operand": quantize(VALUES, "int4", axis=1), "side": "a"}, "can only be b"),
    ],
)
def test_a_damaged_prepacked_is_refused_as_it_is_opened(change, cause):
    packed = prepack(QUANTIZED)
    with pytest.raises(ValueError, match=f"Prepacked is damaged.*{cause}"):
        reopen(packed, packed.__getstate__() | change)


@pytest.mark.parametrize(
    ("operand", "field"),
    [(QUANTIZED, "scale"), (quantize(VALUES, "int4", axis=1), "scale"), (prepack(VALUES), "side")],
)
def test_a_missing_field_is_named(operand, field):
    state = operand.__getstate__()
    del state[field]
    with pytest.raises(ValueError, match=f"damaged: it lacks the field '{field}'"):
        reopen(operand, state)


@pytest.mark.parametrize(("scale", "squared"), [(1e-30, 0), (1e30, np.inf)])
def test_a_product_opens_although_its_scale_has_left_float32(scale, squared):
    product = Quantized(DATA, scale) @ Quantized(DATA.T, scale)
    twin = pickle.loads(pickle.dumps(product))
    assert_same(twin.data, product.data)
    assert_same(twin.scale, np.float32(squared))


@pytest.mark.parametrize("kind", [Quantized, Prepacked])
def test_a_later_format_is_refused_with_the_remedy(kind):
    with pytest.raises(ValueError, match=r"format 2.*Upgrade"):
        kind.__new__(kind).__setstate__({"version": 2})
