"""The cache of plans: a repeated call is cheap, and right for its own arrays and scalars."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from shared.support import assert_same, ones, product, whole

from gpu import double as cupy_double
from gpu import recorder
from tiers import UnsupportedError, explain, gemm
from tiers.gpu import cache, staging

every = pytest.mark.parametrize("tier", ["auto", "cublas", "cuda:coalesced"])


@pytest.fixture
def plans(monkeypatch):
    """A list that grows by one whenever a call is planned."""
    made, real = [], staging.describe
    monkeypatch.setattr(staging, "describe", lambda *x, **y: made.append(0) or real(*x, **y))
    return made


@pytest.mark.parametrize("tier", ["auto", "cublas", "cuda"])
@pytest.mark.parametrize("name", recorder.CASES)
def test_a_repeated_call_is_under_30_python_calls(tier, name):
    calls = []

    def count(frame, event, argument):
        if event == "call" and frame.f_code.co_filename != recorder.__file__:
            calls.append(frame.f_code.co_name)

    with recorder.installed() as cupy:
        call = recorder.call_for(name, tier)
        call()
        queued = len(cupy.queued)
        sys.setprofile(count)
        try:
            call()
        finally:
            sys.setprofile(None)
        assert len(cupy.queued) == 2 * queued > 0
    assert 0 < len(calls) < 30, calls


@every
def test_one_plan_serves_other_arrays_and_other_scalars(double, plans, tier, rng):
    for alpha, beta in [(2, 3), (-1, 0.5), (4, 1)]:
        a, b, c = (whole(rng, (8, 8), "float32") for _ in range(3))
        x, y, z = map(double.asarray, (a, b, c))
        result = gemm(x, y, z, alpha=alpha, beta=beta, out=z, tier=tier)
        assert_same(result.get(), alpha * product(a, b) + np.float32(beta) * c)
        result = gemm(x, y, alpha=alpha, bias=x[0], activation="relu", tier=tier)
        assert_same(result.get(), (alpha * product(a, b) + a[0]).clip(0))
    assert len(plans) == 2


@pytest.mark.parametrize(
    "tier",
    ["auto", *(pytest.param(x, marks=pytest.mark.slow) for x in ("cublas", "cuda:coalesced"))],
)
def test_calls_that_differ_in_one_thing_do_not_share_a_plan(double, plans, tier, rng):
    host = whole(rng, (2, 9, 12), "complex64")
    memory = double.asarray(host)

    def calls(x):
        a, c = x[0, :4, :4], x[1, :4, :4]
        yield (a, a), {}
        yield (a, a), {"alpha": 2}
        yield (a, a), {"alpha": 0}
        yield (a, a), {"trans_b": "T"}
        yield (a, a), {"trans_b": "C"}
        yield (a, a), {"out_dtype": "complex128"}
        yield (a, a), {"bias": c[0]}
        yield (a, a, c), {}
        yield (a, x[0, :4, 1:5]), {}
        yield (a, x[0, :8:2, :4]), {}
        yield (a[:3], a), {}
        yield (x[:, :4, :4], a), {}
        yield (x[::-1, :4, :4], a), {}

    for (there, options), (here, same) in zip(calls(memory), calls(host), strict=True):
        assert_same(gemm(*there, **options, tier=tier).get(), gemm(*here, **same))
    assert len(plans) == 13


def test_whether_c_is_out_belongs_to_the_plan(double):
    x, c, out = (double.asarray(ones(4, 4)) for _ in range(3))
    assert (gemm(x, x, c, out=c).get() == 5).all()
    assert (gemm(x, x, c, out=out).get() == 9).all()


def test_float16_sums_are_decided_for_each_alpha(double):
    x = double.asarray(np.float16([2**-6]))
    for alpha in (2.0, 2.0**20):
        assert gemm(x, x, alpha=alpha, compute="float16").get() == 2**-12 * alpha


def test_explain_leaves_a_kept_plan_as_it_was(double):
    x = double.asarray(ones(4, 4))
    assert str(explain(x, x, out=x)) == str(explain(x, x, out=x))
    assert explain(x, x).workspace_bytes == 0


def test_the_cache_is_bounded_and_frees_what_it_drops(double, plans):
    x = double.asarray(ones(cache.MAX_PLANS + 8, 8))
    explain(x[:8], x[:8], bias=x[0], tier="cublas")
    assert double.lt.descriptors
    for rows in range(1, cache.MAX_PLANS + 1):
        explain(x[:rows], x[:8])
    gc.collect()
    assert not double.lt.descriptors
    before = len(plans)
    explain(x[: cache.MAX_PLANS], x[:8])
    assert len(plans) == before


def test_a_plan_of_very_many_commands_is_not_kept(double, plans):
    side = cache.MAX_COMMANDS + 1
    a, b = double.asarray(ones(side, 1, 2, 2)), double.asarray(ones(1, side, 2, 2))
    for tier in ["cuda", "cublas"] * 2:
        explain(a, b, tier=tier)
    assert len(plans) == 4


@every
def test_each_gpu_has_its_own_plans_and_kernels(double, tier):
    for number in (0, 1, 0):
        with double.cuda.Device(number):
            x = double.asarray(ones(3, 3))
            assert_same(gemm(ones(3, 3), ones(3, 3), activation="relu6", tier=tier), 3 * ones(3, 3))
        result = gemm(x, x, activation="relu6", tier=tier)
        assert result.device.id == double.state.launches[-1][0] == number


@every
def test_threads_on_their_own_streams_share_a_plan(cupy, tier):
    def work(number):
        with cupy.cuda.Stream(non_blocking=True):
            x = cupy.asarray(np.full((8, 8), number, np.float32))
            for alpha in range(2, 12):
                result = gemm(x, x, alpha=alpha, bias=x[0], activation="relu", tier=tier)
                assert (result.get() == alpha * 8 * number**2 + number).all()

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(1, 5)))
    finally:
        sys.setswitchinterval(usual)


# CUDA graphs.


@cupy_double.on("75", "80")
@pytest.mark.parametrize(("k", "options"), [(8, {}), (8, {"compute": "tf32"}), (1100, {})])
def test_auto_works_inside_a_graph_capture(cupy, k, options, rng):
    a, b = whole(rng, (2, k), "float32"), whole(rng, (2, k), "float32")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, y = cupy.asarray(np.zeros_like(a)), cupy.asarray(b)
        assert explain(x, y.T, **options).tier == "cublas"
        stream.begin_capture()
        try:
            plan, result = explain(x, y.T, **options), gemm(x, y.T, **options)
        finally:
            graph = stream.end_capture()
        # A long k is split, which takes a temporary that must outlive the call.
        assert plan.tier.startswith("cuda:")
        assert bool(plan.workspace_bytes) == (k > 1000 and not cupy_double.is_old(cupy))
        others = [cupy.asarray(np.full(plan.workspace_bytes, 7, np.uint8)) for _ in range(4)]
        x[...] = cupy.asarray(a)
        graph.launch()
        assert_same(result.get(), product(a, b.T))
        assert all((other.get() == 7).all() for other in others)
        assert explain(x, y.T, **options).tier == "cublas"


@pytest.mark.parametrize("need", ["a split", "an overlap", "an unaligned array"])
def test_a_graph_owns_its_temporaries_and_takes_none_from_the_pool(double, need):
    """torch's graphs too: the pool knows of neither, and would hand their memory out again."""
    k = 1104 if need == "a split" else 2
    memory = double.asarray(np.zeros(8 * k + 1, np.uint8))
    x = double.ndarray((2, k), "float32", memory.data + (need == "an unaligned array"))
    out = x if need == "an overlap" else double.empty((2, 2), "float32")
    live, from_pool = len(double.state.memory), double.state.from_pool
    with double.cuda.Stream() as stream:
        stream.begin_capture()
        gemm(x, x.T, out=out)
        graph = stream.end_capture()
    assert double.state.from_pool == from_pool and len(double.state.memory) > live
    for value in (1, 2):
        x._host[...] = value
        graph.launch()
        assert (out.get() == k * value**2).all()
    del graph
    assert len(double.state.memory) == live


def test_cublas_by_name_says_why_it_cannot_be_captured(double):
    x = double.asarray(ones(4, 4))
    with double.cuda.Stream() as stream:
        stream.begin_capture()
        with pytest.raises(UnsupportedError, match="captured into a graph"):
            gemm(x, x, tier="cublas")
