"""What only a GPU can show, or only a GPU does in reasonable time."""

import importlib

import numpy as np
import pytest
from shared.support import assert_same, product, real, tiers_of, whole

from tiers import gemm
from tiers.gpu import device
from tiers.testing import check_gemm

pytestmark = pytest.mark.skipif(bool(device.missing()), reason=str(device.missing()))
PATH_DTYPES = ("bfloat16", "float32")  # Each takes dozens of compilations.
every = pytest.mark.parametrize("tier", [*tiers_of("cublas", "cuda"), "cuda"])


@pytest.fixture
def cupy():
    return importlib.import_module("cupy")


@every
def test_device_arrays_pass_the_checker(tier):
    report = check_gemm(tier, dtypes=PATH_DTYPES if tier == "cuda" else None, device="gpu")
    assert report.ok, str(report)


@every
@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [((1024, 520), (520, 1152)), ((70_000, 2, 3), (70_000, 3, 2)), ((128 * 65_535 + 1, 2), (2, 2))],
)
def test_large_grids(tier, a_shape, b_shape, rng):
    a, b = whole(rng, a_shape, real(tier)), whole(rng, b_shape, real(tier))
    assert_same(gemm(a, b, tier=tier), product(a, b))


@every
def test_the_work_joins_the_current_stream(cupy, tier):
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.zeros((2048, 2048), real(tier))
        gemm(x, x, tier=tier)  # Compiling would give the stream time to drain.
        for _ in range(512):
            x += 2.0**-9
        result = gemm(x, x, tier=tier).get()
    assert_same(result, np.full(x.shape, 2048, x.dtype))


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64", "int8"])
@pytest.mark.parametrize(
    ("batch", "m", "n", "k"),
    [
        *[(1, 2047, 2049, 515), (1, 512, 512, 512), (96, 128, 128, 64), (70_000, 4, 4, 4)],
        *[(1, 1, 4096, 4096), (1, 4096, 1, 1000), (1, 16, 4096, 4096), (1, 64, 64, 70_001)],
    ],
)
def test_the_paths_at_full_size(dtype, batch, m, n, k, rng):
    a, b = whole(rng, (batch, m, k), dtype), whole(rng, (batch, k, n), dtype)
    out_dtype = {"int8": "int32", "bfloat16": "float32"}.get(dtype, dtype)
    assert_same(gemm(a, b, out_dtype=out_dtype, tier="cuda"), product(a, b, out_dtype))


def test_a_graph_of_torch_owns_its_temporaries(cupy):
    torch = pytest.importorskip("torch", minversion="2.13")
    if not torch.cuda.is_available():
        pytest.skip("this build of torch finds no GPU")
    operator = importlib.import_module("tiers.torch").gemm
    x, graph = torch.zeros(2, 4096, device="cuda"), torch.cuda.CUDAGraph()
    operator(x, x.T, tier="cuda")  # It compiles. So long a k is split, which takes a temporary.
    used = cupy.get_default_memory_pool().used_bytes()
    with torch.cuda.graph(graph):
        result = operator(x, x.T)
    assert cupy.get_default_memory_pool().used_bytes() == used
    for value in (1, 2):
        x.fill_(value)
        graph.replay()
        assert result.unique().tolist() == [4096 * value**2]
