"""CuPy arrays through `gemm`: on the double, and also on a GPU where there is one."""

import re
import subprocess
import sys

import numpy as np
import pytest
from shared.support import assert_same, ones, product, whole

import tiers
from gpu import double as cupy_double
from tiers import UnsupportedError, explain, gemm
from tiers.dispatch.registry import survey
from tiers.gpu import device, nvrtc

both = pytest.mark.parametrize("tier", ["cublas", "cuda"])


@both
def test_device_operands_give_a_device_result(cupy, tier, rng):
    a, b, c = (whole(rng, shape, "float32") for shape in [(2, 5, 7), (7, 3), (5, 3)])
    x, y, z, bias = map(cupy.asarray, (a, b, c, c[0]))
    result = gemm(x, y, z, alpha=2, beta=-1, bias=bias, activation="relu", tier=tier)
    assert type(result) is cupy.ndarray
    assert_same(result.get(), (2 * product(a, b) - c + c[0]).clip(0))
    assert_same(gemm(x[0, 0], y[:, 1], tier=tier).get(), product(a[0, 0], b[:, 1]))


@both
def test_device_views_may_have_any_strides(cupy, tier, rng):
    host = whole(rng, (3, 12, 12), "complex64")
    device = cupy.asarray(host)
    for view in [
        lambda x, xp: x[:, ::-2, ::-2],
        lambda x, xp: x[::-1, 1:7, 2:8],
        lambda x, xp: x.T[:6, :6].T,
        lambda x, xp: xp.broadcast_to(x[0, 0, :6], (3, 6, 6)),
    ]:
        a, x = view(host, np), view(device, cupy)
        out = cupy.empty((3, 6, 12), "complex64")[::-1, :, ::-2]
        assert gemm(x, x, trans_b="C", out=out, tier=tier) is out
        assert_same(out.get(), product(a, a.conj().swapaxes(1, 2)))


@both
def test_device_arrays_may_be_unaligned(cupy, tier, rng):
    a = whole(rng, (4, 4), "float32")
    memory = cupy.asarray(np.frombuffer(b"\0" + a.tobytes() + b"\7" * 66, np.uint8))
    x, out = (cupy.ndarray((4, 4), "float32", memory.data + at) for at in (1, 66))
    assert explain(x, x, out=out, tier=tier).workspace_bytes == 3 * 64
    gemm(x, x.T, out=out.T, tier=tier)
    assert memory.get()[65:].tobytes() == b"\7" + product(a, a.T).T.tobytes() + b"\7"


@both
def test_out_may_overlap_on_the_device(cupy, tier, rng):
    a = whole(rng, (6, 6), "float32")
    x = cupy.asarray(a)
    assert "overlaps" in explain(x, x, out=x, tier=tier).reason
    assert_same(gemm(x, x.T, out=x, tier=tier).get(), product(a, a.T))

    x = cupy.asarray(a)  # One block from two others needs no temporary.
    blocks = (x[3:, :3], x[:3, 3:], x[3:, 3:])
    assert explain(*blocks, alpha=-1, out=blocks[2], tier=tier).workspace_bytes == 0
    gemm(*blocks, alpha=-1, out=blocks[2], tier=tier)
    a[3:, 3:] -= a[3:, :3] @ a[:3, 3:]
    assert_same(x.get(), a)


@both
def test_no_product_is_left_when_k_or_alpha_is_zero(cupy, tier):
    nan, c = cupy.asarray(np.full((3, 3), np.nan, np.float16)), cupy.asarray(ones(3, dtype="e"))
    for a, b, alpha in [(nan, nan, 0), (nan[:, :0], nan[:0], np.inf)]:
        assert explain(a, b, alpha=alpha, tier=tier).path == "epilogue"
        assert_same(gemm(a, b, alpha=alpha, tier=tier).get(), np.zeros((3, 3), np.float16))
        result = gemm(a, b, c, alpha=alpha, beta=2, bias=c, tier=tier)
        assert_same(result.get(), np.full((3, 3), 3, np.float16))
    assert gemm(nan[:0], nan, tier=tier).shape == (0, 3)


@both
def test_host_arrays_are_copied_there_and_back(cupy, tier, rng):
    a, b = whole(rng, (5, 7), "float32"), whole(rng, (3, 7), "float32")
    stack = np.broadcast_to(a.astype(">f4"), (10, 5, 7))
    frame = np.zeros((10, 6, 5), ">f4")
    out = frame[:, ::-2].swapaxes(1, 2)
    plan = explain(stack, b.T, out=out, tier=tier)
    assert plan.workspace_bytes == a.nbytes + b.nbytes + out.nbytes
    assert "copied to the GPU" in plan.reason
    assert gemm(stack, b.T, out=out, tier=tier) is out
    assert (out == a @ b.T).all() and not frame[:, ::2].any()


@pytest.mark.parametrize(
    ("dtype", "out_dtype", "chosen"),
    [
        *[(x, x, "cublas") for x in ("float16", "float32", "complex128")],
        ("int8", "int32", "cublas"),
        *[(x, x, "cuda") for x in ("int8", "uint16", "int64")],
        ("float16", "float64", "cuda"),
    ],
)
def test_auto_takes_cublas_where_it_can_and_cuda_for_the_rest(cupy, dtype, out_dtype, chosen, rng):
    a = whole(rng, (5, 5), dtype)
    x = cupy.asarray(a)
    assert explain(x, x, out_dtype=out_dtype).tier.partition(":")[0] == chosen
    assert_same(gemm(x, x, out_dtype=out_dtype).get(), product(a, a, out_dtype))
    assert not explain(a, a, out_dtype=out_dtype).tier.startswith("cu")


def test_the_front_ends_take_device_arrays(cupy):
    a, b = cupy.asarray(ones(2, 3, dtype="int16")), cupy.asarray(ones(3, 4, dtype="float32"))
    assert_same(tiers.matmul(a, b).get(), 3 * ones(2, 4))

    flat, c = cupy.asarray(np.arange(6.0)), cupy.zeros(5)
    tiers.cblas_gemm("N", "T", 2, 2, 2, 1, flat, 3, flat, 3, 0, c, 3)
    assert_same(c.get(), [1.0, 4, 0, 4, 25])


@pytest.mark.parametrize("name", ["b", "c", "bias", "out"])
def test_host_and_device_arrays_do_not_mix(cupy, name):
    host = {"a": ones(2, 2), "b": ones(2, 2), "c": ones(2, 2), "bias": ones(2), "out": ones(2, 2)}
    device = {role: cupy.asarray(x) for role, x in host.items()}
    for most, odd in [(host, device), (device, host)]:
        with pytest.raises(TypeError, match=f"but {name} is not. Move one of them"):
            gemm(**most | {name: odd[name]})


@pytest.mark.parametrize("tier", ["naive", "blocked", "packed", "blas", "cudasim"])
def test_a_cpu_tier_refuses_device_arrays(cupy, tier):
    x = cupy.asarray(ones(2, 2))
    with pytest.raises(UnsupportedError, match="CPU, and these are CuPy arrays"):
        gemm(x, x, tier=tier)


def test_what_only_the_cpu_has_is_refused(cupy):
    x = cupy.asarray(ones(2, 2))
    with pytest.raises(UnsupportedError, match="reproducible"):
        gemm(x, x, reproducible=True)
    for cpu_only in (tiers.prepack, lambda x: tiers.quantize(x, "int8")):
        with pytest.raises(TypeError, match=r"cupy\.asnumpy|\.get\(\)"):
            cpu_only(x)


@pytest.mark.parametrize(
    "tier",
    [
        "cublas",
        "cuda:naive",
        *(pytest.param(x, marks=pytest.mark.slow) for x in ("cuda", "cuda:warps")),
    ],
)
def test_float32_subnormals_are_kept(cupy, tier):
    small = np.full((40, 40), 2.0**-140, np.float32)
    result = gemm(small, np.eye(40, dtype="f"), small, activation="relu6", tier=tier)
    assert_same(result, 2 * small)


# What only the double can show.


@both
def test_the_work_is_done_on_the_operands_gpu(double, tier):
    with double.cuda.Device(1):
        x, bias = double.asarray(ones(3, 3)), double.asarray(ones(3))
    result = gemm(x[:, ::-1], x, bias=bias, tier=tier)
    assert (result.device.id, double.cuda.Device().id) == (1, 0)
    assert {gpu for gpu, *_ in double.state.launches} == {1}
    assert_same(result.get(), 4 * ones(3, 3))

    assert_same(gemm(x, x, out=x, tier=tier).get(), 3 * ones(3, 3))
    with pytest.raises(ValueError, match="a is on <CUDA Device 1> but b is on <CUDA Device 0>"):
        gemm(x, double.asarray(ones(3, 3)), tier=tier)


@pytest.mark.slow
def test_a_kernel_is_made_once_for_each_variant_dtype_and_transposes(double):
    for n in (2, 3):
        for dtype in ("int8", "int16", "float32"):
            x = double.asarray(ones(n, n, dtype=dtype))
            for tier in ("cuda:naive", "cuda:registers"):
                gemm(x, x, tier=tier), gemm(x, x.T, tier=tier)
    compiled = double.state.compiled
    assert len(compiled) == len({code for _, code, _ in double.state.launches}) == 2 + 4

    cupy_double.forget_the_gpu()  # As in a new process, which finds the binaries on disk.
    assert_same(gemm(x, x, tier="cuda:naive").get(), 3 * ones(3, 3))
    assert len(compiled) == 6


def test_a_cache_that_cannot_be_written_is_no_error(double, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(nvrtc, "cache_folder", lambda: tmp_path / "file" / "cuda")
    assert gemm(ones(3), ones(3), tier="cuda:naive") == 3


def test_an_old_gpu_gets_the_steps_that_it_can_run():
    with cupy_double.installed(("75",)) as cupy:
        assert "needs compute capability 8.0, and GPU 0 has 7.5" in survey()["cuda:tensor"]
        x = cupy.asarray(ones(40, 40, dtype="bfloat16"))
        assert explain(x, x).tier == "cuda:registers"


@both
def test_a_missing_piece_is_named(tier, monkeypatch):
    def refused(message):
        assert not [name for name in tiers.available() if name.partition(":")[0] == tier]
        with pytest.raises(UnsupportedError, match=message):
            gemm(ones(2, 2), ones(2, 2), tier=tier)

    with cupy_double.installed(()) as cupy:
        refused("CuPy is installed, but finds no CUDA device")
        cupy.__version__ = "13.6.0"
        cupy_double.forget_the_gpu()
        refused("needs CuPy 14, and this is 13.6.0")
    monkeypatch.setitem(sys.modules, "cupy", None)
    refused(r"CuPy is not installed: install gemm-tiers\[cuda12\]")


def test_a_missing_nvrtc_is_named_with_its_remedy(double, monkeypatch):
    def not_found():
        raise RuntimeError('Failure finding "libnvrtc.so.12"')

    monkeypatch.setattr(double.cuda.nvrtc, "getSupportedArchs", not_found)
    remedy, x = r"finds no NVRTC.*install gemm-tiers\[cuda12\]", double.asarray(ones(2, 2))
    assert re.search(remedy, survey()["cuda:naive"]) and re.search(remedy, *device.notes())
    assert_same(gemm(x, x).get(), 2 * ones(2, 2))  # cuBLAS alone compiles nothing.
    for tier in ("auto", "cublas", "cuda"):
        with pytest.raises(UnsupportedError, match=remedy):
            gemm(x, x, activation="silu", tier=tier)


@both
def test_a_gpu_that_the_toolkit_has_dropped_is_named_with_its_remedy(tier):
    with cupy_double.installed(("70",)):
        assert explain(ones(2, 2), ones(2, 2), tier=tier)
    with cupy_double.installed(("70",)) as cupy:
        cupy.cuda.runtime.runtimeGetVersion = lambda: 13000
        remedy = r"CUDA 13 has dropped compute capability 7\.0.*gemm-tiers\[cuda12\]"
        assert re.search(remedy, survey()[tier.replace("cuda", "cuda:naive")])
        with pytest.raises(UnsupportedError, match=remedy):
            gemm(ones(2, 2), ones(2, 2), tier=tier)


def test_a_gpu_that_is_newer_than_nvrtc_is_named(double, monkeypatch):
    monkeypatch.setattr(double.cuda.nvrtc, "getSupportedArchs", lambda: (70, 75))
    assert "NVRTC 12.9 cannot compile for compute capability 8.0" in survey()["cuda:naive"]


def test_an_nvrtc_that_is_newer_than_the_driver_is_named_with_its_remedy(double, monkeypatch):
    monkeypatch.setattr(double.cuda.nvrtc, "getVersion", lambda: (13, 0))
    remedy = r"NVRTC 13\.0.* CUDA 12 cannot run. torch brings it.*gemm-tiers\[cuda12\]"
    with pytest.raises(UnsupportedError, match=remedy):
        gemm(ones(2, 2), ones(2, 2), tier="cuda")
    monkeypatch.setattr(double.cuda.runtime, "driverGetVersion", lambda: 13000)
    assert not device.notes()


@pytest.mark.parametrize("tier", ["auto", "cublas", "cuda:naive"])
def test_bfloat16_under_an_old_numpy_is_named_with_its_remedy(double, tier, monkeypatch):
    assert not device.notes()
    monkeypatch.setattr(np, "__version__", "2.1.1")
    host, remedy = ones(2, 2, dtype="bfloat16"), "NumPy 2.1.2 or later: run `pip install"
    assert remedy in device.notes()[0]
    with pytest.raises(UnsupportedError, match=remedy):
        gemm(double.asarray(host), double.asarray(host), tier=tier)
    assert_same(gemm(host, host, tier=tier), host + host)  # These reach the GPU as plain bytes.


def test_a_broken_cupy_or_compiler_is_named(tmp_path, monkeypatch):
    (tmp_path / "cupy.py").write_text("raise OSError('libcudart.so:\\n  no such file')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert survey()["cublas"] == "CuPy does not import (libcudart.so: no such file)"
    assert "there is no compiler no-such-compiler" in survey()["cudasim:naive"]


def test_cupy_loads_only_when_a_gpu_tier_is_asked_for():
    script = (
        "import sys, tiers, tiers.cuda, tiers.cublas, tiers.cudasim; tiers.gemm([[1.]], [[1.]]); "
        "print('cupy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script]) == b"False\n"
