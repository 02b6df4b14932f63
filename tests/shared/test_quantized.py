"""`Quantized` operands, `quantize` and `requantize`."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from shared.support import assert_same, is_slow, ones, shapes, whole, wide
from tiers import Quantized, gemm, prepack, quantize
from tiers.core.rules import as_dtype
from tiers.testing.cases import random_matrix
from tiers.testing.reference import expect

EIGHT_BITS = ("int8", "uint8")
on_quantized_tiers = pytest.mark.takes("int8", quantized=True)


def random_quantized(rng, shape, dtype, k_axis=None):
    """With `k_axis`, the scale and the zero point vary along every other axis."""
    varied = ()
    if k_axis is not None:
        varied = tuple(np.where(np.arange(-len(shape), 0) == k_axis, 1, shape))
    return Quantized(
        random_matrix(rng, shape, dtype),
        rng.uniform(0.01, 0.1, varied),
        random_matrix(rng, varied, dtype),
    )


def steps(q):
    return q.data.astype(np.float64) - q.zero_point


def pairs(tier, rng):
    """Yield each shape with each pair of dtypes, by tensor and by row or column in turn."""
    types = itertools.product(EIGHT_BITS, repeat=2)
    granularities = itertools.cycle([(-1, -2), (None, None), (-1, None), (None, -2), (-1, -2)])
    for (a_shape, b_shape), (a_type, b_type) in itertools.product(shapes(tier), types):
        a_axis, b_axis = next(granularities)
        yield (
            random_quantized(rng, a_shape, a_type, a_axis),
            random_quantized(rng, b_shape, b_type, b_axis),
        )


def assert_near_product(result, a, b, **addends):
    """Allow a float32 product's error on the numbers that `a` and `b` stand for."""
    a, b = (x.dequantize() if isinstance(x, Quantized) else x for x in (a, b))
    assert result.dtype == np.float32
    assert expect(a, b, np.float32, **addends).mismatch(result) is None


@on_quantized_tiers
@pytest.mark.parametrize(("m", "n", "k"), [(1, 1, 1), (1, 20, 270), (37, 3, 70), (17, 19, 33)])
def test_a_result_is_finite_although_its_unscaled_sum_is_not(tier, m, n, k, rng):
    x = np.float32(rng.choice([-127, 127], (m, k)) * 2.0**121)
    w = Quantized(rng.integers(-127, 128, (k, n), np.int8), np.full((1, n), 2.0**-20), 3)
    expected = np.float32(np.float64(x) @ w.dequantize())
    symmetric = Quantized(w.data, w.scale)
    for options in ({}, {"compute": "int8"}):
        assert_same(gemm(x, w, tier=tier, **options), expected)
        assert_same(gemm(x, symmetric, tier=tier, **options), x @ symmetric.dequantize())
    assert_same(gemm(w, x, trans_a=True, trans_b=True, tier=tier), expected.T)
    assert_same(gemm(x, prepack(w)), expected)
    assert_same(gemm(x, symmetric, compute="strassen"), x @ symmetric.dequantize())
    huge = Quantized(np.int8(x / 2.0**121), 2.0**121)
    assert_same(gemm(huge, w, out_dtype="float32", tier=tier), expected)
    x[0, -1], expected[0] = np.nan, np.nan
    assert_same(gemm(x, w, tier=tier), expected)


@on_quantized_tiers
def test_two_multiply_to_an_exact_int32(tier, rng):
    for a, b in pairs(tier, rng):
        result = gemm(a, b, tier=tier)
        assert isinstance(result, Quantized)
        assert_same(result.data, (steps(a) @ steps(b)).astype(np.int32))
        assert not result.zero_point.any()
        assert result.scale.ndim in (0, result.data.ndim)
        assert result.scale.dtype == np.float32
        assert (result.scale == a.scale * b.scale).all()


@on_quantized_tiers
def test_a_float32_result_has_the_whole_epilogue(tier, rng):
    for a, b in pairs(tier, rng):
        plain = gemm(a, b, out_dtype="float32", tier=tier)
        exact = steps(a) @ steps(b) * a.scale * b.scale
        np.testing.assert_allclose(plain, exact, rtol=4 * np.finfo(np.float32).eps)

        c, bias = whole(rng, plain.shape, "float32"), whole(rng, plain.shape[-1:], "float32")
        expected = np.maximum(-0.5 * exact + 2 * c + bias, 0)
        gemm(a, b, c, alpha=-0.5, beta=2, bias=bias, activation="relu", out=c, tier=tier)
        assert (abs(c - expected) <= 6 * np.finfo(np.float32).eps * (abs(exact) + 9)).all()


@on_quantized_tiers
def test_float32_times_quantized_gives_float32(tier, rng):
    for a, b in pairs(tier, rng):
        x, y = (random_matrix(rng, q.shape, "float32") for q in (a, b))
        bias = random_matrix(rng, b.shape[-1:], "float32")
        assert_near_product(gemm(x, b, bias=bias, tier=tier), x, b, c=bias)
        assert_near_product(gemm(a, y, alpha=3, tier=tier), a, y, alpha=3)


@on_quantized_tiers
def test_scales_and_zero_points_transpose_with_their_data(tier, rng):
    for a, b in pairs(tier, rng):
        x, y = (
            Quantized(*(v.mT.copy() if v.ndim else v for v in (q.data, q.scale, q.zero_point)))
            for q in (a, b)
        )
        result = gemm(x, y, trans_a=True, trans_b="C", tier=tier)
        assert_same(result.data, (steps(a) @ steps(b)).astype(np.int32))
        assert (result.scale == a.scale * b.scale).all()
        result = gemm(x, y, trans_a=True, trans_b=True, out_dtype="float32", tier=tier)
        assert_near_product(result, a, b)


@on_quantized_tiers
def test_quantized_vectors(tier, rng):
    vector = random_quantized(rng, (5,), "uint8", -1)
    a, b = (
        random_quantized(rng, (2, 3, 5), "int8", -1),
        random_quantized(rng, (2, 5, 4), "int8", -2),
    )
    for x, y in [(vector, vector), (a, vector), (vector, b)]:
        exact = (steps(x) * x.scale) @ (steps(y) * y.scale)
        for result in (gemm(x, y, tier=tier).dequantize(), gemm(x, y, out_dtype="f4", tier=tier)):
            assert result.shape == exact.shape
            np.testing.assert_allclose(result, exact, rtol=1e-6)


@on_quantized_tiers
def test_a_shared_matrix_may_have_a_zero_point_for_each_item(tier, rng):
    data = np.broadcast_to(random_matrix(rng, (5, 19), "uint8"), (3, 5, 19))
    a = random_quantized(rng, (3, 7, 5), "int8")
    b = Quantized(data, np.reshape([1, 2, 4], (3, 1, 1)), np.reshape([0, 9, 200], (3, 1, 1)))
    assert_same(gemm(a, b, tier=tier).data, (steps(a) @ steps(b)).astype(np.int32))
    assert_near_product(gemm(a, b, out_dtype="float32", tier=tier), a, b)


@on_quantized_tiers
def test_a_float32_result_never_shows_a_wrapped_sum(tier):
    for k in (2**31 // 255**2, 2**31 // 255**2 + 1):
        shape = (1, k) if is_slow(tier) else (9, k)
        a = Quantized(np.full(shape, 255, np.uint8), 1)
        b = Quantized(np.full(shape, -128, np.int8), 1, 127)
        result = gemm(a, b, trans_b=True, out_dtype="float32", tier=tier)
        np.testing.assert_allclose(result, -(255**2) * k, rtol=k * np.finfo(np.float32).eps)


@on_quantized_tiers
def test_empty_quantized_products(tier):
    a, b = quantize(np.ones((3, 0)), "uint8", axis=-1), quantize(np.ones((0, 2)), "int8", axis=-2)
    assert_same(gemm(a, b, tier=tier).dequantize(), np.zeros((3, 2), np.float32))
    assert_same(gemm(a, b, bias=[1, 2], out_dtype="f4", tier=tier), np.float32([[1, 2]] * 3))
    no_rows = quantize(np.ones((0, 3)), "int8", axis=-1)
    assert gemm(no_rows, quantize(np.ones((3, 2)), "int8"), tier=tier).shape == (0, 2)


def test_scales_whose_product_leaves_float32_raise_no_warning():
    data = np.int8([[1]])
    for scale, expected in [(1e-30, 0), (1e30, np.inf), ([[1e30]], np.inf)]:
        q = Quantized(data, scale)
        assert gemm(q, q).dequantize() == expected


def test_dequantize():
    q = Quantized(np.uint8([[0, 255], [10, 20]]), [[0.5], [2]], [[255], [10]])
    assert_same(q.dequantize(), np.float32([[-127.5, 0], [0, 20]]))
    extreme = Quantized(np.int32([2**31 - 1]), 1, -(2**31))
    assert_same(extreme.dequantize(), np.float32([2**32]))


def test_requantize_rounds_half_to_even_then_shifts_then_saturates():
    q = Quantized(np.int32([1, 3, 5, -1, -3, 10**6, -(10**6)]), 1.0)
    signed, unsigned = q.requantize(2.0, 1, "int8"), q.requantize(2.0, 1, np.uint8)
    assert_same(signed.data, np.int8([1, 3, 3, 1, -1, 127, -128]))
    assert_same(unsigned.data, np.uint8([1, 3, 3, 1, 0, 255, 0]))
    assert (signed.scale, signed.zero_point) == (2, 1)


def test_requantize_by_column():
    q = Quantized(np.int32([[8, 8]]), 0.5).requantize([[1, 2]], [[0, 10]], "int8")
    assert_same(q.data, np.int8([[4, 12]]))


@given(
    hnp.arrays(
        st.sampled_from([np.float32, np.float64]),
        hnp.array_shapes(),
        elements=st.floats(-(2.0**100), 2.0**100, width=32),
    ),
    st.sampled_from(EIGHT_BITS),
    st.data(),
)
def test_quantize_is_within_half_a_step(x, dtype, data):
    axis = data.draw(st.none() | st.integers(-x.ndim, x.ndim - 1) | hnp.valid_tuple_axes(x.ndim))
    q = quantize(x, dtype, axis=axis)
    assert (q.dtype, q.shape) == (dtype, x.shape)
    assert q.scale.shape == q.zero_point.shape == x.max(axis, keepdims=True).shape
    assert (abs(wide(q.dequantize()) - x) <= 0.5001 * wide(q.scale)).all()
    assert not q.dequantize()[x == 0].any()
    if dtype == "int8":
        assert q.data.min() >= -127
        assert not q.zero_point.any()


@pytest.mark.parametrize("dtype", EIGHT_BITS)
@pytest.mark.parametrize("source", ["float32", "float64", "bfloat16"])
def test_the_largest_floats_stay_finite_and_within_half_a_step(dtype, source):
    largest = float(ml_dtypes.finfo("bfloat16" if source == "bfloat16" else "float32").max)
    others = np.linspace(-1, 1, 401)
    pairs = [(end * top, other) for end in (1, -1) for top in (1, 0.998) for other in others]
    x = (largest * np.array([*pairs, (0, 0), (1e-38, 0)])).astype(as_dtype(source))
    for values, axis in [(x, 1), (x.T, 0), (x, None), (x[400], None), (x[0, 0], None)]:
        q = quantize(values, dtype, axis=axis)
        assert (abs(wide(q.dequantize()) - wide(values)) <= 0.5001 * wide(q.scale)).all()
        assert (wide(q.scale) <= largest / 126.9).all()
    q = quantize(x.T, dtype, axis=0)
    assert_same(gemm(np.eye(2, dtype=np.float32), q), q.dequantize())


def test_quantize_uses_the_whole_range():
    x = np.array([[-1.0, 3.0], [2.0, 10.0], [-10.0, -2.0], [0.0, 0.0]])
    signed, unsigned = quantize(x, "int8", axis=1), quantize(x, "uint8", axis=1)
    assert_same(signed.data, np.int8([[-42, 127], [25, 127], [-127, -25], [0, 0]]))
    assert_same(unsigned.data, np.uint8([[0, 255], [51, 255], [0, 204], [0, 0]]))
    assert_same(unsigned.zero_point, np.int32([[64], [0], [255], [0]]))
    assert signed.scale[3, 0] == unsigned.scale[3, 0] == 1


@pytest.mark.parametrize("dtype", ["int8", "uint64", "float16", "bfloat16", ">f4"])
def test_quantize_takes_any_real_dtype(dtype):
    x = np.array([0, 64, 127]).astype(as_dtype(dtype))
    assert_same(quantize(x, "int8").dequantize(), np.float32([0, 64, 127]))


def test_scale_and_zero_point_are_copied():
    scale, zero_point = np.ones((1, 2), np.float32), np.zeros((1, 2), np.int32)
    q = Quantized(ones(2, 2, dtype="int8"), scale, zero_point)
    scale[...], zero_point[...] = 5, 5
    assert_same(q.dequantize(), ones(2, 2))


SQUARE = ones(4, 4, dtype="int8")
Q = Quantized(SQUARE, 0.5)
BAD_INPUT = [
    (ValueError, r"scale has shape \(4,\).*\[None, :\]", lambda: Quantized(SQUARE, np.ones(4))),
    (ValueError, r"zero_point has shape \(4,\)", lambda: Quantized(SQUARE, 1, [0] * 4)),
    (ValueError, r"scale has shape \(1, 3\)", lambda: Quantized(SQUARE, np.ones((1, 3)))),
    *(
        (ValueError, "scale must be positive", lambda bad=bad: Quantized(SQUARE, bad))
        for bad in (0, -1, np.nan, np.inf, 1e300, 1e-300)
    ),
    *(
        (ValueError, "zero_point.*-128 to 127", lambda bad=bad: Quantized(SQUARE, 1, bad))
        for bad in (128, 0.5, np.nan)
    ),
    (TypeError, "float32.*quantize", lambda: Quantized(ones(2), 1)),
    (TypeError, "not int16", lambda: Quantized(ones(2, dtype="int16"), 1)),
    (TypeError, "scale must hold real", lambda: Quantized(SQUARE, 1j)),
    (TypeError, "masked", lambda: Quantized(np.ma.masked_array(SQUARE), 1)),
    (ValueError, "scale of a.*along k", lambda: gemm(quantize(SQUARE, "int8", axis=0), Q)),
    (ValueError, "scale of b.*along k", lambda: gemm(Q, quantize(SQUARE, "int8", axis=1))),
    (ValueError, "along k", lambda: gemm(Q, quantize(SQUARE, "int8", axis=0), trans_b=True)),
    (ValueError, "along k", lambda: gemm(Quantized(SQUARE[0], np.ones(4)), Q)),
    (ValueError, "zero_point of b.*along k", lambda: gemm(Q, Quantized(SQUARE, 1, SQUARE))),
    (TypeError, "int32.*requantize", lambda: gemm(gemm(Q, Q), Q)),
    (TypeError, "a is int8.*float32", lambda: gemm(SQUARE, Q)),
    (TypeError, "b is float64.*float32", lambda: gemm(Q, np.ones((4, 4)))),
    (TypeError, "not float64", lambda: gemm(Q, Q, out_dtype="float64")),
    (TypeError, "not int32", lambda: gemm(ones(4, 4), Q, out_dtype="int32")),
    *(
        (TypeError, "out_dtype='float32'", lambda option=option: gemm(Q, Q, **option))
        for option in ({"alpha": 2}, {"c": 1}, {"bias": [1] * 4}, {"activation": "relu"})
    ),
    *(
        (ValueError, "NaN, infinity", lambda bad=bad: quantize([1, bad], "uint8"))
        for bad in (np.nan, np.inf, -np.inf, 1e300)
    ),
    (TypeError, "not int16", lambda: quantize([1.0], "int16")),
    (TypeError, "real numbers", lambda: quantize([1j], "int8")),
    (ValueError, "axis 2", lambda: quantize(SQUARE, "int8", axis=2)),
    (TypeError, "not float32", lambda: Q.requantize(1, 0, "float32")),
    (ValueError, "0 to 255", lambda: Q.requantize(1, -1, "uint8")),
]


@pytest.mark.parametrize(("error", "cause", "call"), BAD_INPUT)
def test_bad_input_names_its_cause(error, cause, call):
    with pytest.raises(error, match=cause):
        call()
