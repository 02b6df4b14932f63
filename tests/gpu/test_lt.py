"""The bias that cuBLASLt fuses: on the double, and also on a GPU where there is one."""

import numpy as np
import pytest
from shared.support import assert_same, ones, product, whole, wide

from gpu import double as cupy_double
from gpu.lt_double import SCRATCH_BYTES, cuBLASLtError
from tiers import explain, gemm
from tiers.core.activations import activate
from tiers.cublas import lt


def is_fused(*args, tier="cublas", **options):
    return "cuBLASLt" in explain(*args, tier=tier, **options).reason


@cupy_double.on("75", "80")
@pytest.mark.parametrize("trans_b", [False, True])
@pytest.mark.parametrize("trans_a", [False, True])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_a_bias_is_fused(cupy, dtype, trans_a, trans_b, rng):
    if dtype == "bfloat16" and cupy_double.is_old(cupy):
        pytest.skip("cublas refuses bfloat16 here")
    a, b = whole(rng, (24, 72), dtype), whole(rng, (72, 40), dtype)
    x = cupy.asarray(a.T.copy()).T if trans_a else cupy.asarray(a)
    y = cupy.asarray(b.T.copy()).T if trans_b else cupy.asarray(b)
    options = {"alpha": -2, "bias": cupy.asarray(b[0])}
    assert is_fused(x, y, **options)
    expected = -2 * wide(a) @ wide(b) + wide(b[0])
    assert_same(gemm(x, y, tier="cublas", **options).get(), expected.astype(a.dtype))


@pytest.mark.parametrize("activation", ["relu", "gelu_tanh"])
def test_an_activation_is_ours_and_so_right_at_nan_and_infinity(cupy, activation):
    bias = np.float16([np.nan, -np.inf, np.inf, -4, -1, 0, 1, 4])
    zeros = cupy.zeros((8, 8), "float16")
    result = gemm(zeros, zeros, bias=cupy.asarray(bias), activation=activation, tier="cublas")
    with np.errstate(invalid="ignore"):
        assert_same(result.get()[0], activate(wide(bias), activation).astype("float16"))


def test_it_is_one_call_with_no_kernel_of_ours_and_no_sums_in_memory(double):
    x, w = double.asarray(ones(3, 5, 64, dtype="e")), double.asarray(ones(64, 16, dtype="e"))
    options = {"bias": w[0], "tier": "cublas"}
    plan = explain(x, w, **options)
    assert (plan.path, plan.workspace_bytes) == ("direct", SCRATCH_BYTES)
    assert "has not run on a GPU" in plan.reason
    with double.cuda.Stream() as stream:
        assert (gemm(x, w, **options).get() == 65).all()
    assert [(call.epilogue, call.stream) for call in double.lt.calls] == [("BIAS", stream.ptr)]
    assert not double.state.launches and not double.cuda.cublas.calls


def test_a_bias_for_each_row_is_fused_into_a_column_major_result(double, rng):
    a, bias = whole(rng, (8, 8), "float32"), whole(rng, (8, 1), "float32")
    x, z, out = double.asarray(a), double.asarray(bias), double.empty((8, 8), "float32").T
    assert is_fused(x, x, bias=z, out=out) and not is_fused(x, x, bias=z)
    assert_same(gemm(x, x, bias=z, out=out, tier="cublas").get(), product(a, a) + bias)


def test_a_split_k_is_added_in_float32(double):
    a = np.zeros((8, 8), "float16")
    a[:, :2], a[:, 4] = (2048, 1), -2048
    x, y = double.asarray(a), double.asarray(ones(8, 8, dtype="e"))
    assert (gemm(x, y, bias=y[0], tier="cublas").get() == 2).all() and double.lt.calls


def test_what_it_lacks_is_left_to_our_kernel(double):
    half, single = (double.asarray(ones(16, 16, dtype=x)) for x in "ef")
    x = half[:8, :8]
    for args, options in [
        ((x, x), {}),
        ((x, x), {"bias": x[0], "activation": "relu"}),
        ((x, x, x), {"bias": x[0]}),
        ((x, x), {"bias": single[0, :8]}),
        ((x, x), {"bias": half[0, 1:9]}),
        ((x, x), {"bias": half[0, ::2]}),
        ((x, half[:8, 1:9]), {"bias": x[0]}),
        ((x, x), {"bias": x[0], "out_dtype": "float32"}),
        ((half.reshape(4, 8, 8), half.reshape(4, 8, 8)), {"bias": x[0]}),
    ]:
        assert not is_fused(*args, **options), options


def test_auto_does_not_take_it_until_it_has_run_on_a_gpu(double):
    x = double.asarray(ones(8, 8))
    assert is_fused(x, x, bias=x[0]) and not is_fused(x, x, bias=x[0], tier="auto")


@pytest.mark.parametrize("finds", [0, cuBLASLtError(15), "no nvmath"])
def test_without_a_kernel_from_cublaslt_the_call_still_works(double, finds, monkeypatch):
    double.lt.finds = finds
    monkeypatch.setattr(lt, "is_installed", lambda: finds != "no nvmath")
    x = double.asarray(ones(8, 8))
    assert (gemm(x, x, bias=x[0], tier="cublas").get() == 9).all() and not double.lt.calls
