"""A `Prepacked` multiplies as its source did, and nothing can change it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from shared.support import (
    DTYPES,
    assert_same,
    dtypes,
    narrow,
    ones,
    product,
    shapes,
    whole,
    wide,
)
from shared.test_operands import READABLE
from shared.test_quantized import assert_near_product, pairs, steps
from shared.test_shapes import RANKS
from tiers import Prepacked, Quantized, UnsupportedError, gemm, prepack, quantize
from tiers.testing.cases import random_matrix
from tiers.testing.reference import expect

on_packed = pytest.mark.takes("float32", prepacked=True)


def each_side(a, b):
    left, right = prepack(a, side="a"), prepack(b)
    return [(left, b), (a, right), (left, right)]


@on_packed
def test_either_side_and_every_dtype(tier, rng):
    for dtype in dtypes(tier):
        for a_shape, b_shape in shapes(tier):
            a, b = whole(rng, a_shape, dtype), whole(rng, b_shape, dtype)
            for x, y in each_side(a, b):
                assert_same(gemm(x, y, tier=tier), product(a, b))


@on_packed
def test_vectors_batches_and_empty_sizes(tier, rng):
    batches = [((2, 1, 3, 5), (3, 5, 70)), ((5,), (2, 5, 70)), ((2, 9, 5), (1, 5, 70))]
    empties = [((3, 0), (0, 70)), ((0, 5), (5, 70)), ((3, 5), (5, 0)), ((3, 5), (0, 5, 70))]
    for a_shape, b_shape in RANKS + batches + empties:
        a, b = whole(rng, a_shape, "float32"), whole(rng, b_shape, "float32")
        for x, y in each_side(a, b):
            assert_same(gemm(x, y, tier=tier), product(a, b))
        assert_same(prepack(b).unpack(), b)


@on_packed
@pytest.mark.parametrize(
    "types",
    [
        ("uint8", "int8", "int32"),
        ("int8", "uint8", "int64"),
        ("float32", "float16", "float32"),
        ("float32", "float32", "float64"),
        ("float64", "int8", "float64"),
        ("complex64", "float32", "complex128"),
        ("float32", "complex128", "complex64"),
    ],
    ids="-".join,
)
def test_one_packing_serves_every_accumulator(tier, types, rng):
    for a_shape, b_shape in shapes(tier):
        a, b = random_matrix(rng, a_shape, types[0]), random_matrix(rng, b_shape, types[1])
        expected = expect(a, b, types[2])
        for x, y in each_side(a, b):
            assert expected.mismatch(gemm(x, y, out_dtype=types[2], tier=tier)) is None


@on_packed
def test_the_epilogue_and_any_out_apply(tier, rng):
    for a_shape, b_shape in shapes(tier):
        a, b = whole(rng, a_shape, "float32"), whole(rng, b_shape, "float32")
        for x, y in each_side(a, b):
            c = np.asfortranarray(whole(rng, product(a, b).shape, "float32"))
            bias = whole(rng, b_shape[-1:], "float32")
            expected = narrow((2 * wide(a) @ wide(b) - c + bias).clip(0), "float32")
            gemm(x, y, c, alpha=2, beta=-1, bias=bias, activation="relu", out=c, tier=tier)
            assert_same(c, expected)


@on_packed
def test_quantized_operands_prepack(tier, rng):
    for a, b in pairs(tier, rng):
        for x, y in each_side(a, b):
            result = gemm(x, y, tier=tier)
            assert_same(result.data, (steps(a) @ steps(b)).astype(np.int32))
            assert (result.scale == a.scale * b.scale).all()
            assert_near_product(gemm(x, y, out_dtype="float32", tier=tier), a, b)
        floats = random_matrix(rng, a.shape, "float32")
        assert_near_product(gemm(floats, prepack(b), tier=tier), floats, b)


@pytest.mark.parametrize("side", "ab")
@pytest.mark.parametrize("dtype", DTYPES)
def test_it_describes_and_returns_its_operand(dtype, side, rng):
    x = random_matrix(rng, (2, 70, 130), dtype)
    conjugate = x.conj() if x.dtype.kind == "c" else x
    for trans, operand in [(False, x), (True, x.mT), ("c", conjugate.mT)]:
        packed = prepack(x, side=side, trans=trans)
        assert isinstance(packed, Prepacked)
        assert (packed.shape, packed.dtype) == (operand.shape, x.dtype)
        assert x.nbytes <= packed.nbytes < 2 * x.nbytes
        assert_same(packed.unpack(), operand)


@pytest.mark.parametrize("layout", READABLE)
def test_the_source_may_have_any_strides(layout, rng):
    a, b = whole(rng, (9, 5), "float32"), layout(whole(rng, (5, 70), "float32"))
    assert_same(gemm(a, prepack(b)), product(a, b))


def test_a_quantized_operand_transposes_with_its_scales(rng):
    weights = quantize(rng.standard_normal((70, 5)), "uint8", axis=1)
    unpacked = prepack(weights, trans=True).unpack()
    assert isinstance(unpacked, Quantized)
    assert_same(unpacked.dequantize(), weights.dequantize().T)


@pytest.mark.parametrize("shape", [(5, 1), (5, 70)])
def test_changing_the_source_or_the_unpacked_copy_changes_nothing(shape):
    source, data = ones(*shape), ones(*shape, dtype="int8")
    packed, quantized = prepack(source), prepack(Quantized(data, 1))
    source[...] = data[...] = 0
    packed.unpack()[...] = quantized.unpack().data[...] = 0
    for weights in (packed, quantized):
        assert_same(gemm(ones(5), weights), np.full(shape[1], 5, np.float32))


def test_it_is_immutable():
    packed = prepack(ones(3, 3))
    for name in ("shape", "dtype", "nbytes", "other"):
        with pytest.raises(AttributeError):
            setattr(packed, name, 1)


def test_threads_share_it(rng):
    b, rows = whole(rng, (300, 200), "float32"), whole(rng, (16, 20, 300), "float32")
    packed = prepack(b)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda a: gemm(a, packed), rows))
    assert_same(np.stack(results), product(rows, b))


X = ones(4, 4)
BAD_INPUT = [
    (ValueError, "a was prepacked with side='b'.*side='a'", lambda: gemm(prepack(X), X)),
    (ValueError, "b was prepacked with side='a'", lambda: gemm(X, prepack(X, side="a"))),
    (ValueError, "trans_b.*trans=True", lambda: gemm(X, prepack(X), trans_b=True)),
    (ValueError, "trans_a", lambda: gemm(prepack(X, side="a"), X, trans_a="C")),
    (ValueError, "inner sizes 3 and 4", lambda: gemm(ones(2, 3), prepack(X))),
    (TypeError, "float64.*float32", lambda: gemm(np.ones((4, 4)), prepack(X))),
    (TypeError, "c is a Prepacked", lambda: gemm(X, X, prepack(X))),
    (UnsupportedError, "unpack", lambda: gemm(X, prepack(X), tier="blas")),
    (ValueError, "side.*'left'", lambda: prepack(X, side="left")),
    (ValueError, "trans.*'X'", lambda: prepack(X, trans="X")),
    (ValueError, "at least one axis", lambda: prepack(1.0)),
    (TypeError, "dtype object", lambda: prepack(X.astype(object))),
    (TypeError, "masked", lambda: prepack(np.ma.masked_array(X))),
    (TypeError, "prepacked already", lambda: prepack(prepack(X))),
    (ValueError, "along k", lambda: prepack(quantize(X, "int8", axis=1))),
    (ValueError, "along k", lambda: prepack(quantize(X, "int8", axis=0), trans=True)),
    (TypeError, "requantize", lambda: prepack(Quantized(np.int32([[1]]), 1))),
]


@pytest.mark.parametrize(("error", "cause", "call"), BAD_INPUT)
def test_bad_input_names_its_cause(error, cause, call):
    with pytest.raises(error, match=cause):
        call()


@pytest.mark.parametrize("shape", [(0, 2**40), (2**40, 0), (2**20, 0, 2**20), (0, 3, 2**40)])
def test_an_empty_operand_is_packed_at_once_however_long_its_other_axes(shape):
    assert prepack(np.ones(shape, "float32")).unpack().shape == shape
