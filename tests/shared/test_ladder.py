"""What each tier must take, that it passes the checker on all of it, and how one is chosen."""

import pickle
from importlib import import_module

import numpy as np
import pytest

import tiers
from shared.support import DTYPES, TIERS, assert_same, bare_name, ones, real, slow_if, takes
from tiers.dispatch.registry import survey
from tiers.gpu import device
from tiers.testing import check_gemm

BLAS_DTYPES = ("float32", "float64", "complex64", "complex128")
LADDER = ["naive", "blocked", "packed", "blas", "cublas", "cuda", "cudasim"]
TENSOR_CORES = ("tensor", "wgmma", "pipeline")
GPU_VARIANTS = ("naive", "coalesced", "shared", "registers", "warps", *TENSOR_CORES)
# A bare name chooses among its variants, so it has promises of its own.
NAMES = list(dict.fromkeys([*TIERS, *map(bare_name, TIERS)]))


def must_take(tier):
    name, _, variant = tier.partition(":")
    if name in ("cuda", "cudasim") and variant:
        return ("float16", "bfloat16") if variant in TENSOR_CORES else ("float32",)
    if name == "cublas" and device.missing(80, compiles=False):  # A T4 or a V100.
        return (*BLAS_DTYPES, "float16")
    return {"blas": BLAS_DTYPES, "cublas": (*BLAS_DTYPES, "float16", "bfloat16")}.get(name, DTYPES)


@pytest.mark.parametrize("tier", NAMES)
def test_each_tier_takes_what_the_table_says(tier):
    name = bare_name(tier)
    assert [dtype for dtype in must_take(tier) if not takes(tier, dtype)] == []
    if name in ("naive", "blocked", "packed", "auto"):
        assert takes(tier, "uint8", "int8", quantized=True)
        assert takes(tier, "float16", "int64", out_dtype="complex64")
    if name != "blas" and tier in map(bare_name, TIERS):
        assert takes(tier, "int8", out_dtype="int32")
    if name in ("naive", "cublas", "auto"):
        assert takes(tier, "float16", compute="float16")
    if name in ("cublas", "auto"):
        assert takes(tier, "float32", compute="tf32")
    only_packed = name in ("packed", "auto")
    assert takes(tier, real(tier), prepacked=True) == only_packed
    assert takes(tier, real(tier), reproducible=True) == only_packed


def test_every_variant_is_registered_in_order():
    names = list(survey())
    assert list(dict.fromkeys(map(bare_name, names))) == LADDER
    assert names[:4] == ["naive", "blocked:ijk", "blocked:ikj", "blocked:tiles"]
    assert {f"packed:{x}" for x in ("portable", "avx2", "avx512", "amx", "neon")} <= set(names)
    for name in ("cuda", "cudasim"):
        assert [x for x in names if bare_name(x) == name] == [f"{name}:{x}" for x in GPU_VARIANTS]
    assert tiers.available() == [name for name in names if name in TIERS]
    assert {*names[:4], "packed:portable", "blas"} <= set(tiers.available())


@pytest.mark.parametrize(
    "tier",
    [
        slow_if(bare_name(x) in ("naive", "blocked", "cudasim") and x != "cudasim:tensor", x)
        for x in tiers.available()
    ],
)
def test_the_checker_passes(tier):
    report = check_gemm(tier)
    assert report.ok, report
    assert set(must_take(tier)) <= set(report.dtypes)


@pytest.mark.parametrize("dtype", [x for x in DTYPES if x not in BLAS_DTYPES])
def test_blas_refuses_other_dtypes_by_name(dtype):
    with pytest.raises(tiers.UnsupportedError, match=f"blas.*not {dtype}"):
        tiers.gemm(ones(2, 2, dtype=dtype), ones(2, 2, dtype=dtype), tier="blas")


@pytest.mark.parametrize("tier", ["blocked", "packed", "blas"])
@pytest.mark.parametrize(("dtype", "mode"), [("float16", "float16"), ("float32", "tf32")])
def test_a_named_tier_without_a_compute_mode_refuses(tier, dtype, mode):
    a = ones(2, 2, dtype=dtype)
    with pytest.raises(tiers.UnsupportedError, match=mode):
        tiers.gemm(a, a, compute=mode, tier=tier)


def test_a_variant_that_cannot_run_here_says_why():
    missing = {name: why for name, why in survey().items() if why}
    assert missing, "no CPU runs both avx2 and neon"
    for name, why in missing.items():
        with pytest.raises(tiers.UnsupportedError) as refusal:
            tiers.gemm(ones(2, 2), ones(2, 2), tier=name)
        assert name in str(refusal.value)
        assert why in str(refusal.value)


@pytest.mark.parametrize("tier", NAMES)
def test_a_named_tier_never_falls_back(tier):
    a = ones(40, 40, dtype=real(tier))
    planned = tiers.explain(a, a, tier=tier).tier
    assert planned in tiers.available()
    assert tier in ("auto", planned, bare_name(planned))


def test_auto_keeps_host_arrays_on_a_fast_cpu_tier():
    for dtype in DTYPES:
        for size in (1, 64, 2000):
            a = np.broadcast_to(ones(1, dtype=dtype), (size, size))
            assert bare_name(tiers.explain(a, a).tier) in ("packed", "blas")


def test_reproducible_selects_packed():
    assert (
        bare_name(tiers.explain(ones(300, 300), ones(300, 300), reproducible=True).tier) == "packed"
    )


@pytest.mark.parametrize("tier", tiers.available())
def test_each_package_has_its_own_gemm(tier):
    gemm, a = import_module(f"tiers.{bare_name(tier)}").gemm, ones(2, 3, dtype=real(tier))
    assert_same(gemm(a, a.T), 3 * a[:, :2])
    assert_same(gemm(a, a.T, tier=tier), 3 * a[:, :2])
    assert pickle.loads(pickle.dumps(gemm)) is gemm
    with pytest.raises(ValueError, match=r"tiers\.gemm"):
        gemm(a, a.T, tier="blas" if tier == "naive" else "naive")


def test_threads_is_an_upper_bound(tier):
    a = ones(700, 700, dtype=real(tier))
    for threads in (1, 2, np.int64(3), 10**30):
        assert 1 <= tiers.explain(a, a, threads=threads, tier=tier).threads <= threads


def test_explain_computes_nothing_and_prints_its_plan(tier):
    a, out = ones(7, 7, dtype=real(tier)), np.zeros((7, 7), real(tier))
    plan = tiers.explain(a, a, out=out, tier=tier)
    assert not out.any()
    assert isinstance(plan, tiers.Plan)
    assert plan.workspace_bytes >= 0
    for text in (plan.tier, plan.path, plan.split, plan.reason):
        assert text
        assert text in str(plan)


def test_a_plan_can_be_sent_to_another_process():
    plan = tiers.explain(ones(7, 7), ones(7, 7))
    assert str(pickle.loads(pickle.dumps(plan))) == str(plan)
