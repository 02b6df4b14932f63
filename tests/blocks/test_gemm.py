"""A `BlockQuantized` as an operand: on which tiers, with which shapes, and what is refused."""

import numpy as np
import pytest
from shared.support import TIERS, assert_same, bare_name, ones, tiers_of, whole

import tiers
from blocks.support import FORMATS, random_blocks
from tiers import gemm, prepack, quantize
from tiers.core.rules import as_dtype

ABLE = ["auto", *tiers_of("naive", "blocked", "packed")]
W = quantize(np.ones((5, 3)), "int4", axis=0)


@pytest.mark.parametrize("tier", ABLE)
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_the_whole_epilogue_applies(tier, dtype, rng):
    for bits, offset in FORMATS:
        a, c, bias = (whole(rng, shape, dtype) for shape in [(3, 37), (3, 19), (19,)])
        w = random_blocks(rng, (37, 19), bits, offset)
        sums = 0.5 * np.float32(a) @ w.dequantize() - 2 * np.float32(c) + np.float32(bias)
        options = {"alpha": 0.5, "beta": -2, "bias": bias, "activation": "relu", "tier": tier}
        expected = np.maximum(sums, 0)
        assert_same(gemm(a, w, c, out_dtype="float32", **options), expected)
        assert_same(gemm(a, w.T, c, trans_b=True, out=c, **options), expected.astype(a.dtype))


@pytest.mark.parametrize("tier", ABLE)
def test_vectors_and_stacks_broadcast(tier, rng):
    for a_shape, b_shape in [
        ((33,), (33,)),
        ((33,), (33, 3)),
        ((2, 33), (33,)),
        ((3, 2, 33), (33, 3)),
        ((2, 33), (2, 33, 17)),
        ((3, 1, 1, 33), (2, 33, 2)),
        ((0, 33), (33, 3)),
        ((2, 0), (0, 3)),
    ]:
        a, w = whole(rng, a_shape, "float32"), random_blocks(rng, b_shape)
        assert_same(gemm(a, w, tier=tier), a @ w.dequantize())


def test_every_way_to_spell_the_product(rng):
    a, w = whole(rng, (2, 4, 70), "float32"), random_blocks(rng, (70, 19))
    stack = quantize(rng.integers(-7, 8, (2, 19, 70)), "int8", axis=-1, block=64)
    for b in (w, prepack(w), prepack(w.T, trans=True)):
        for result in (a @ b, tiers.matmul(a, b), np.matmul(a, b), gemm(prepack(a, side="a"), b)):
            assert_same(result, a @ w.dequantize())
    assert_same(a @ prepack(stack, trans=True), gemm(a, stack, trans_b=True))


@pytest.mark.parametrize("tier", ABLE)
def test_compute_int8_is_open_to_both_kinds_of_weights(tier, rng):
    a, x = rng.standard_normal((3, 40), np.float32), rng.standard_normal((40, 5))
    for w in (quantize(x, "int4", axis=0), quantize(x, "uint8", axis=0)):
        bound = abs(a).max() / 254 * abs(w.dequantize()).sum(0)
        assert (abs(gemm(a, w, compute="int8", tier=tier) - a @ w.dequantize()) <= bound).all()


@pytest.mark.parametrize("tier", [tier for tier in TIERS if tier not in ABLE])
def test_other_tiers_refuse(tier):
    assert bare_name(tier) in ("blas", "cublas", "cuda", "cudasim")
    with pytest.raises(tiers.UnsupportedError, match=r"no BlockQuantized.*dequantize"):
        gemm(ones(2, 5), W, tier=tier)


def test_other_front_ends_refuse():
    for call in (
        lambda: tiers.distributed.gemm(ones(2, 5), W),
        lambda: tiers.layouts.to_mk(W, "mk4", "b"),
        lambda: tiers.layouts.gemm(ones(1, 1, 4, 4), W, "mk4"),
    ):
        with pytest.raises(TypeError, match="BlockQuantized"):
            call()


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"a": W.T}, TypeError, "can only be b"),
        ({"a": ones(2, 5, dtype="float64")}, TypeError, "a is float64"),
        ({"a": quantize(ones(2, 5), "int8")}, TypeError, "a is a Quantized.*compute='int8'"),
        ({"a": ones(2, 3), "b": W.T}, ValueError, "blocks along axis 1.*axis=0"),
        ({"a": ones(2, 3), "trans_b": True}, ValueError, "blocks along axis 0.*axis=1"),
        ({"a": ones(2, 6)}, ValueError, "inner sizes 6 and 5"),
        ({"c": W}, TypeError, "c is a BlockQuantized"),
        ({"out_dtype": as_dtype("float64")}, TypeError, "not float64"),
        ({"compute": "tf32"}, TypeError, "does not apply"),
        ({"b": ones(5, 3), "compute": "int8"}, TypeError, "Quantized or BlockQuantized as b"),
    ],
)
def test_bad_calls_are_named(options, error, words):
    with pytest.raises(error, match=words):
        gemm(**{"a": ones(2, 5), "b": W} | options)


def test_prepack_checks_the_side_and_the_axis():
    with pytest.raises(TypeError, match="can only be b"):
        prepack(W, side="a")
    with pytest.raises(ValueError, match="blocks along axis 1"):
        prepack(W.T)
