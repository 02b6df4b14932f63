"""With reproducible=True, an element's bits depend on its own row and column and nothing else."""

import hashlib
import math

import numpy as np
import pytest

import tiers
from packed.kernels import VARIANTS, gemm_on


@pytest.fixture(params=["float32", "float64", "bfloat16", "complex64", "complex128"])
def case(request):
    dtype = tiers.infer_dtype(request.param, request.param)
    rng = np.random.default_rng(5)

    def random(*shape):
        real, imag = rng.standard_normal((2, *shape))
        return (real + 1j * imag if dtype.kind == "c" else real).astype(dtype)

    a, b = random(36, 700), random(700, 90)
    return a, b, tiers.gemm(a, b, reproducible=True)


def same_bits(x, y):
    return x.shape == y.shape and x.tobytes() == y.tobytes()


def test_whatever_shares_the_call(case):
    a, b, whole = case
    for rows in (0, slice(1), slice(3, 5), slice(9), slice(None)):
        for cols in (0, slice(1), slice(2, 5), slice(17), slice(None)):
            part = tiers.gemm(a[rows], b[:, cols], reproducible=True)
            assert same_bits(part, whole[rows, cols]), (rows, cols)
    stacked = tiers.gemm(a.reshape(9, 4, -1), np.stack([b] * 9), reproducible=True)
    assert same_bits(stacked.reshape(whole.shape), whole)


def test_whatever_the_strides_and_packing(case):
    a, b, whole = case
    for x in (a, a.T.copy().T, a.repeat(2, 1)[:, ::2], tiers.prepack(a, side="a")):
        for y in (b, b.T.copy().T, b[::-1].copy()[::-1], tiers.prepack(b)):
            for out in (None, np.empty_like(whole, order="F")):
                assert same_bits(tiers.gemm(x, y, out=out, reproducible=True), whole)
    assert same_bits(tiers.gemm(a[:1], tiers.prepack(b), reproducible=True), whole[:1])


@pytest.mark.parametrize("variant", VARIANTS)
def test_whichever_kernel_runs(case, variant):
    a, b, _ = case
    real = a.dtype.kind != "c"
    for activation in ("gelu", "gelu_tanh", "sigmoid", "tanh", "silu") if real else (None,):
        options = {"alpha": 0.07, "bias": b[0], "activation": activation, "reproducible": True}
        assert same_bits(gemm_on(variant, a[:7], b, **options), tiers.gemm(a[:7], b, **options))


def test_the_order_is_chains_of_256_fused_steps():
    # After 2^24 a float32 sum drops every 1 in its own chain, and keeps the next chain's total.
    a = np.ones(300, np.float32)
    a[0] = 2**24
    assert tiers.gemm(a, np.ones(300, np.float32), reproducible=True) == 2**24 + 44
    # Only a fused multiply-add keeps the last bit of this square.
    x = np.float32(1 + 2**-12)
    assert tiers.gemm(np.float32([-1, x]), np.float32([1, x]), reproducible=True) == 2**-11 + 2**-24


@pytest.mark.parametrize("variant", VARIANTS)
def test_whichever_kernel_dequantizes(variant, rng):
    a, b = (tiers.quantize(rng.standard_normal((40, 40)), "int8") for _ in range(2))
    options = {"out_dtype": "float32", "activation": "gelu", "reproducible": True}
    assert same_bits(gemm_on(variant, a, b, **options), tiers.gemm(a, b, **options))


@pytest.mark.parametrize("a_type", ["int8", "uint8"])
@pytest.mark.parametrize("shape", [(1024, 64, 2), (2, 64, 1024), (70, 300, 90)])
def test_two_scales_apply_in_one_order_whatever_the_shape(a_type, shape, rng):
    m, k, n = shape
    a = tiers.quantize(rng.standard_normal((m, k)), a_type, axis=-1)
    b = tiers.quantize(rng.standard_normal((k, n)), "int8", axis=-2)
    wanted = tiers.gemm(a, b).data.astype(np.float32) * a.scale * b.scale
    for out in (np.empty((m, n), np.float32), np.empty((n, m), np.float32).T):
        assert same_bits(tiers.gemm(a, b, out=out, reproducible=True), wanted)
    row = tiers.Quantized(a.data[:1], a.scale[:1], a.zero_point[:1])
    assert same_bits(tiers.gemm(row, b, out_dtype="float32", reproducible=True), wanted[:1])


def digest(dtype):
    """Hash products of every kind that has a path of its own when the order is free."""
    dtype, found = tiers.infer_dtype(dtype, dtype), hashlib.sha256()

    def numbers(*shape):  # Integer arithmetic, which no release of NumPy will change.
        x = np.arange(2 * math.prod(shape), dtype=np.int64).reshape(2, *shape)
        real, imag = ((x * x * 7919 + x * 104729) % 1000003 - 500001) / 2**19
        return (real + 1j * imag if dtype.kind == "c" else real).astype(dtype)

    x, activation = numbers(70, 600), None if dtype.kind == "c" else "gelu"
    for a, b in [
        (x, x.T),
        (numbers(3, 40_000), numbers(40_000, 5)),
        (numbers(500, 3), numbers(3)),
        (numbers(90, 2, 2), numbers(90, 2, 2)),
        (numbers(14, 700), numbers(700, 300)),
        (numbers(8, 700), tiers.prepack(numbers(700, 300))),
    ]:
        found.update(tiers.gemm(a, b, reproducible=True).tobytes())
        scaled = tiers.gemm(a, b, alpha=0.3, activation=activation, reproducible=True)
        found.update(scaled.tobytes())
    return found.hexdigest()[:16]


# What version 0.1.0 gave.
RELEASED = {
    "float16": "7947ddf98761c426",
    "bfloat16": "2058380b6d075fcf",
    "float32": "dc7232cf7fbed2f6",
    "float64": "80d2312c3d10ba1e",
    "complex64": "4e4114c09ea2b77d",
    "complex128": "f47c98be64252872",
}


@pytest.mark.parametrize("dtype", RELEASED)
def test_the_bits_are_those_of_the_first_release(dtype):
    assert digest(dtype) == RELEASED[dtype]
