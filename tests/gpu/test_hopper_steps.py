"""wgmma.cu and pipeline.cu, at the sizes and layouts that the shared suite is too small for."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from shared.support import assert_same, narrow, product, whole, wide

import tiers
from gpu import double as cupy_double
from gpu import driver_double
from tiers import cudasim, explain, gemm
from tiers.core.rules import as_dtype
from tiers.cudasim import KernelError, count_traffic
from tiers.gpu import tensor_map
from tiers.gpu.kernel import source
from tiers.learn.gpu import aligned

STEPS = ("cudasim:wgmma", "cudasim:pipeline")


def operands(rng, a_shape, b_shape, dtype="float16"):
    return aligned(whole(rng, a_shape, dtype)), aligned(whole(rng, b_shape, dtype))


def kernels_of(plan):
    return [launch.kernel.path.stem for launch in plan.commands]


@pytest.fixture
def four_multiprocessors(monkeypatch):
    """On so small a GPU the large tile is chosen early, and each block takes several tiles."""
    monkeypatch.setattr(cudasim, "GPU", cudasim.GPU._replace(multiprocessors=4))


@pytest.mark.parametrize(
    "n", [264, pytest.param(259, marks=pytest.mark.slow)], ids=["quick", "general"]
)
def test_blocks_go_round_the_ring_through_tile_after_tile(four_multiprocessors, n, rng):
    a, b = operands(rng, (2, 270, 136), (2, 136, 264))
    plan = explain(a, b[..., :n], tier="cudasim:pipeline")
    assert (plan.path, plan.commands[0].grid[0]) == ("128 x 256 tiles", 4)
    assert_same(gemm(a, b[..., :n], tier="cudasim:pipeline"), product(a, b[..., :n]))


@pytest.mark.slow
def test_the_last_band_of_rows_may_be_short(four_multiprocessors, rng):
    a, b = operands(rng, (2048 + 300, 8), (8, 264))
    assert_same(gemm(a, b, tier="cudasim:pipeline"), product(a, b))


@pytest.mark.slow
@pytest.mark.parametrize("tier", STEPS)
def test_a_long_k_takes_many_phases(tier, rng):
    a, b = operands(rng, (70, 1096), (1096, 72))
    assert_same(gemm(a, b, tier=tier), product(a, b))


@pytest.mark.parametrize("tier", [pytest.param(STEPS[0], marks=pytest.mark.slow), STEPS[1]])
@pytest.mark.parametrize("n", [96, 99])
def test_aligned_rows_that_end_raggedly_are_not_overrun(tier, n, rng):
    a, b = operands(rng, (20, 8), (8, 104))
    frame = aligned(np.full((22, 120), np.nan, np.float16))
    expected = frame.copy()
    expected[1:-1, 8 : 8 + n] = product(a, b[:, :n])
    gemm(a, b[:, :n], out=frame[1:-1, 8 : 8 + n], tier=tier)
    assert_same(frame, expected)


def test_a_bulk_store_would_overrun_them(monkeypatch, rng):
    monkeypatch.setattr("tiers.cuda.hopper.is_quick", lambda job: True)
    a, b = operands(rng, (20, 8), (8, 104))
    frame = aligned(np.full((22, 120), np.nan, np.float16))
    with pytest.raises(KernelError, match=r"writes 80 bytes outside its arrays, .* of out"):
        gemm(a, b[:, :99], out=frame[1:-1, 8:107], tier="cudasim:pipeline")
    assert_array_equal(frame[1:-2, 107:112], 0)  # Only the last row leaves the array.


@pytest.mark.parametrize("tier", STEPS)
@pytest.mark.parametrize(
    "bias_dtype", [pytest.param("bfloat16", marks=pytest.mark.slow), "float32"]
)
def test_the_quick_epilogue_scales_and_adds_a_bias_for_each_column(tier, bias_dtype, rng):
    a, b = operands(rng, (2, 70, 16), (16, 136), "bfloat16")
    options = {"alpha": -2, "bias": whole(rng, (136,), bias_dtype), "activation": "relu"}
    (launch,) = explain(a, b, tier=tier, **options).commands
    assert ("QUICK", "true") in launch.kernel.macros
    expected = (-2 * (wide(a) @ wide(b)) + wide(options["bias"])).clip(0)
    assert_same(gemm(a, b, tier=tier, **options), narrow(expected, "bfloat16"))


@pytest.mark.parametrize("tier", STEPS)
def test_a_column_major_result_is_computed_as_its_transpose(tier, rng):
    bt, at = operands(rng, (70, 16), (16, 136))
    out = aligned(np.zeros((70, 136), np.float16)).T
    (launch,) = explain(at.T, bt.T, out=out, tier=tier).commands
    assert ("QUICK", "true") in launch.kernel.macros
    assert_same(gemm(at.T, bt.T, out=out, tier=tier), product(at.T, bt.T))


# Each takes a compilation, so most are slow.
@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        pytest.param(
            name, dtype, marks=[pytest.mark.slow] * ((name, dtype) != ("sigmoid", "bfloat16"))
        )
        for name in ("relu", "relu6", "gelu", "gelu_tanh", "sigmoid", "tanh", "silu")
        for dtype in ("float16", "bfloat16")
    ],
)
def test_a_quick_activation_is_right_for_every_16_bit_number(name, dtype):
    x, limits = np.arange(2**16, dtype=np.uint16).view(as_dtype(dtype)), np.finfo(np.float32)
    with np.errstate(all="ignore"):
        finite = np.isfinite(wide(x))
    a, b = (aligned(np.zeros(shape, x.dtype)) for shape in [(1, 8), (8, x.size)])
    options, got = {"activation": name, "tier": "cudasim:wgmma"}, np.empty(x.size)
    # The finite numbers fill whole tiles. The others would spread along a row, so they are a bias.
    rows, identity = aligned(x[finite].reshape(-1, 128)), aligned(np.eye(128, dtype=x.dtype))
    got[finite] = wide(gemm(rows, identity, bias=b[0, :128], **options)).ravel()
    got[~finite] = wide(gemm(a, b[:, : (~finite).sum()], bias=x[~finite], **options)[0])
    with np.errstate(all="ignore"):
        exact = gemm(wide(a), wide(b), bias=wide(x), activation=name, tier="blocked")[0]
        # The bound of shared/test_epilogue.py: 4 float32 epsilons, and then one rounding.
        bound = 4 * limits.eps * np.abs(exact if name in ("sigmoid", "tanh") else wide(x))
        ends = [wide(narrow(exact + sign * bound, dtype)) for sign in (-1, 1)]
    assert ((ends[0] <= got) & (got <= ends[1]))[finite].all()
    assert_array_equal(got[~finite], exact[~finite])


def test_a_cluster_loads_b_once_for_two_tiles_and_nothing_conflicts(rng):
    a, b = operands(rng, (128, 128), (128, 128))
    with count_traffic() as traffic:
        gemm(a, b, tier="cudasim:pipeline")  # Two tiles of 64 x 128.
    assert (traffic.loaded_bytes, traffic.stored_bytes) == (a.nbytes + b.nbytes, a.nbytes)
    assert (traffic.loads, traffic.stores, traffic.barriers, traffic.bank_conflicts) == (0, 0, 0, 0)
    with count_traffic() as traffic:
        gemm(a, b, out_dtype="float32", tier="cudasim:pipeline")
    assert (traffic.stores, traffic.bank_conflicts) == (128 * 128, 0)


@pytest.mark.parametrize(("size", "path"), [(1024, "64 x 128 tiles"), (2048, "128 x 256 tiles")])
def test_the_small_tile_is_for_results_that_would_leave_the_gpu_half_idle(size, path):
    a = aligned(np.empty((size, size), np.float16))
    plan = explain(a, a, tier="cudasim")
    assert (plan.tier, plan.path, plan.workspace_bytes) == ("cudasim:pipeline", path, 0)
    assert plan.commands[0].grid == (128, 1, 1)


def test_only_a_named_step_copies_what_tma_cannot_address():
    a = aligned(np.empty((1024, 1025), np.float16))[:, :-1]
    b = aligned(a)
    assert explain(a, b, tier="cudasim").tier == "cudasim:tensor"
    plan = explain(a, b, tier="cudasim:pipeline")
    assert (kernels_of(plan), plan.workspace_bytes) == (["align", "pipeline"], a.nbytes)


def test_sizes_beyond_tmas_coordinates_are_refused():
    row = np.broadcast_to(np.float16(1), (1, 2**31))
    with pytest.raises(tiers.UnsupportedError, match="m, n and k must be at most 2147482624"):
        explain(row, row.T, tier="cudasim:wgmma")


@pytest.mark.parametrize(("capability", "why"), [("86", "needs compute cap"), ("100", "only comp")])
def test_other_gpus_take_the_earlier_steps(capability, why):
    with cupy_double.installed([capability]) as cupy:
        a = cupy.zeros((256, 256), np.float16)
        assert explain(a, a, tier="cuda").tier == "cuda:tensor"
        for tier in ("cuda:wgmma", "cuda:pipeline"):
            assert tier not in tiers.available()
            with pytest.raises(tiers.UnsupportedError, match=why):
                gemm(a, a, tier=tier)


@cupy_double.on("90", slow=[])
@pytest.mark.parametrize("tier", ["cuda:wgmma", "cuda:pipeline"])
def test_a_cached_plan_gets_tensor_maps_for_each_calls_addresses(cupy, tier, rng):
    if cupy.cuda.Device().compute_capability != "90":
        pytest.skip("it needs a Hopper GPU")
    pairs = [operands(rng, (3, 70, 80), (3, 80, 72)) for _ in range(2)]
    there = [tuple(map(cupy.asarray, pair)) for pair in pairs]
    results = [gemm(*pair, tier=tier) for pair in 2 * there]
    for result, pair in zip(results, 2 * pairs, strict=True):
        assert_same(result.get(), product(*pair))


def test_the_driver_is_asked_once_for_each_address(monkeypatch):
    asked, encode = [], driver_double.cuTensorMapEncodeTiled
    monkeypatch.setattr(
        driver_double, "cuTensorMapEncodeTiled", lambda *x: asked.append(x) or encode(*x)
    )
    with cupy_double.installed(["90"]) as cupy:
        a, out = cupy.zeros((64, 64), np.float16), cupy.zeros((64, 64), np.float16)
        for _ in range(3):
            gemm(a, a, out=out, tier="cuda:pipeline")
    assert len(asked) == 3  # For a, b and out.


@pytest.mark.parametrize(("system", "name"), [("linux", "libcuda.so.1"), ("win32", "nvcuda.dll")])
def test_the_driver_is_found_by_its_name_on_each_system(system, name, monkeypatch):
    monkeypatch.setattr(tensor_map, "sys", SimpleNamespace(platform=system))
    monkeypatch.setattr(tensor_map, "ctypes", SimpleNamespace(CDLL=str))
    assert tensor_map.driver.__wrapped__() == name


def bug(step, right, wrong, symptom, slow=True):
    return pytest.param(step, right, wrong, symptom, marks=[pytest.mark.slow] * slow)


WAIT, PARITY, DEADLOCK = "Is a ptx::wait .* missing", "Is the parity wrong", "a deadlock"
BUGS = [
    bug("wgmma", "ptx::wait(full, parity);", "", WAIT, slow=False),
    bug("wgmma", "parity ^= 1", "parity ^= 0", PARITY),
    bug("wgmma", "sizeof(a) + sizeof(b)", "sizeof(a)", "announce all of the bytes"),
    bug("wgmma", "__syncthreads();", "if (!depth) __syncthreads();", "wgmma .* still be reading"),
    bug("wgmma", "ptx::wait_for_products<0>(sums);", "", "wgmma .* still be reading"),
    bug("pipeline", "stage = 0, parity ^= 1", "stage = 0", PARITY),
    bug("pipeline", "now.parity ^ 1", "now.parity", DEADLOCK, slow=False),
    bug("pipeline", "ptx::wait(shared.full[now.stage], now.parity);", "", WAIT),
    bug("pipeline", "ptx::wait(shared.empty[now.stage], now.parity ^ 1);", "", "ptx::wait missing"),
    bug("pipeline", "wait_for_products<1>", "wait_for_products<2>", "wgmma .* still be reading"),
    bug("pipeline", "ptx::wait_for_products<0>(sums);", "", "wait_for_products<0> missing"),
    bug("pipeline", "CLUSTER * CONSUMERS", "CONSUMERS", "a race|a deadlock"),
    bug("pipeline", "wait_for_stores<OUTBOXES - 1>", "wait_for_stores<OUTBOXES>", "wait_for_st"),
    bug("pipeline", "ptx::wait_for_stores<0>();", "", "ends while its store_box"),
    bug("pipeline", "ptx::publish_shared();\n    __sync", "__sync", "publish_shared"),
    bug("pipeline", "ptx::sync_cluster();  // Every", "__syncthreads(); //", "may not be ready"),
    bug("pipeline", "ptx::sync_cluster();  // No", "//", "may have ended by then"),
]


@pytest.mark.parametrize(("step", "right", "wrong", "symptom"), BUGS)
def test_a_planted_bug_is_found(
    step, right, wrong, symptom, four_multiprocessors, monkeypatch, rng
):
    def broken(kernel):
        assert source(kernel).count(right) == 1
        return source(kernel).replace(right, wrong)

    monkeypatch.setattr(cudasim, "source", broken)
    with pytest.raises(KernelError, match=symptom):
        gemm(*operands(rng, (256, 384), (384, 512)), tier=f"cudasim:{step}")
