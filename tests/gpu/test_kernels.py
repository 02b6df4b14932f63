"""The six kernels on cudasim: what the shared suite's small, ragged matrices do not reach."""

from functools import partial

import numpy as np
import pytest
from shared.support import assert_same, ones, product, whole

from tiers import UnsupportedError, explain, gemm
from tiers.core.activations import activate
from tiers.core.problem import ACTIVATIONS
from tiers.cuda import ladder
from tiers.cudasim import count_traffic
from tiers.gpu import kernel
from tiers.gpu.job import Job, Stack
from tiers.gpu.plan import Gpu, Workspace

# Each dtype and each pair of orders takes a compilation, so most are marked as slow.
slow = partial(pytest.param, marks=pytest.mark.slow)
TUNED = [("registers", "float32"), ("warps", "float32"), ("tensor", "float16")]
TUNED += [slow("registers", "int32"), slow("tensor", "bfloat16")]
tuned = pytest.mark.parametrize(("variant", "dtype"), TUNED)
every_order = pytest.mark.parametrize("orders", ["CC", *map(slow, ["CF", "FC", "FF"])])


def aligned(x, order="C", offset=0):
    """Copy `x` to `offset` bytes past a multiple of 256, as on a GPU."""
    memory = np.empty(x.nbytes + 512, np.uint8)
    copy = np.ndarray(x.shape, x.dtype, memory, -memory.ctypes.data % 256 + offset, order=order)
    copy[...] = x
    return copy


def traffic_of(variant, m, n, k, dtype="float32", orders="CC"):
    a, b = aligned(ones(m, k, dtype=dtype), orders[0]), aligned(ones(k, n, dtype=dtype), orders[1])
    with count_traffic() as traffic:
        gemm(a, b, out=aligned(ones(m, n, dtype=dtype)), tier=f"cudasim:{variant}")
    return traffic


@every_order
@tuned
def test_whole_tiles_and_edges_meet(variant, dtype, orders, rng):
    # One step, the pipeline just filled, and the ring gone round twice with a tail in k.
    for m, n, k in [(128, 128, 32), (128, 128, 96), (136, 144, 40), (128, 128, 232)]:
        a, b = whole(rng, (m, k), dtype), whole(rng, (k, n), dtype)
        result = gemm(aligned(a, orders[0]), aligned(b, orders[1]), tier=f"cudasim:{variant}")
        assert_same(result, product(a, b), f"{m} x {n} x {k}")


@tuned
def test_vectors_are_used_only_where_they_are_aligned(variant, dtype, rng):
    """The simulator refuses a vector at an address that a GPU would."""
    a, b = whole(rng, (2, 128, 41), dtype), whole(rng, (2, 40, 128), dtype)
    size = a.itemsize
    odd_batch = np.lib.stride_tricks.as_strided(
        aligned(np.ravel(b)), (2, 39, 128), (127 * size, 128 * size, size)
    )
    for x, y in [
        (aligned(a)[..., :40], aligned(b)),
        (aligned(a[..., :40], offset=size), aligned(b, offset=size)),
        (aligned(a[..., :40])[..., :39], odd_batch),
    ]:
        out = aligned(ones(2, 128, 128, dtype=dtype), offset=size)
        assert_same(gemm(x, y, out=out, tier=f"cudasim:{variant}"), product(x, y))


@tuned
def test_the_epilogue_is_fused(variant, dtype, rng):
    a, b, c = (aligned(whole(rng, shape, dtype)) for shape in [(128, 32), (32, 128), (128, 128)])
    bias = whole(rng, (1, 128), dtype)[0]
    with count_traffic() as traffic:
        result = gemm(a, b, c, alpha=2, bias=bias, activation="relu", tier=f"cudasim:{variant}")
    expected = 2 * product(a, b, "float64") + c.astype(float) + bias.astype(float)
    assert_same(result, expected.clip(0).astype(result.dtype))
    assert traffic.stored_bytes == result.nbytes
    assert traffic.loaded_bytes == a.nbytes + b.nbytes + 2 * result.nbytes


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_the_epilogue_has_every_activation_that_core_has(name):
    x = np.linspace(-8, 8, 33)
    result = gemm(np.ones(1), x[None], activation=name, tier="cudasim:naive")
    np.testing.assert_allclose(result, activate(x, name), rtol=1e-12)


# What each step is for, in counts that can be worked out on paper.


def test_coalescing_saves_sectors_and_no_loads():
    # So long that the simulator pauses for Ctrl-C in the middle of a warp.
    naive, coalesced = (traffic_of(variant, 32, 32, 1200) for variant in ("naive", "coalesced"))
    assert naive.loads == coalesced.loads == 2 * 32 * 32 * 1200
    requests = 32 * 1200
    assert (naive.load_sectors, coalesced.load_sectors) == (33 * requests, 5 * requests)


@pytest.mark.parametrize(
    ("variant", "tile", "dtype"),
    [("shared", 32, "f4"), ("registers", 128, "f4"), ("warps", 128, "f4"), ("tensor", 128, "f2")],
)
def test_a_tile_divides_the_loaded_bytes_by_its_width(variant, tile, dtype):
    traffic = traffic_of(variant, 128, 256, 32, dtype)
    assert traffic.loaded_bytes == 2 * 128 * 256 * 32 * np.dtype(dtype).itemsize // tile


@every_order
@pytest.mark.parametrize(("variant", "dtype"), [("warps", "float32"), ("tensor", "float16")])
def test_the_last_steps_waste_no_sector_and_no_bank(variant, dtype, orders):
    traffic = traffic_of(variant, 128, 128, 128, dtype, orders)
    assert traffic.loaded_bytes == 16 * traffic.loads == 32 * traffic.load_sectors
    assert traffic.bank_conflicts == 0


def test_warp_tiles_and_double_buffering_each_save_something():
    registers, warps = (traffic_of(variant, 128, 128, 64) for variant in ("registers", "warps"))
    assert registers.bank_conflicts > warps.bank_conflicts
    assert (registers.barriers, warps.barriers) == (16, 8)


def test_tensor_cores_do_all_of_the_arithmetic():
    assert traffic_of("tensor", 128, 128, 64, "float16").mmas == 128 * 128 * 64 // (16 * 8 * 16)


# Choosing a step.


@pytest.mark.parametrize(
    ("a", "b", "out", "best"),
    [
        ("float16", "float16", "float16", "pipeline"),
        ("bfloat16", "bfloat16", "float32", "tensor"),
        ("float32", "float32", "float32", "warps"),
        ("float16", "float32", "float32", "registers"),
        ("uint8", "int8", "int32", "registers"),
        ("float16", "float16", "float64", "shared"),
        ("int64", "int64", "int64", "shared"),
        ("complex64", "complex64", "complex64", "shared"),
    ],
)
def test_the_bare_name_is_the_highest_step_that_takes_the_call(a, b, out, best):
    a, b = ones(64, 64, dtype=a), ones(64, 64, dtype=b)
    assert explain(a, b, out_dtype=out, tier="cudasim").tier == f"cudasim:{best}"
    assert explain(a[:32], b[:, :32], out_dtype=out, tier="cudasim").tier == "cudasim:shared"


def test_a_step_says_what_it_takes():
    with pytest.raises(UnsupportedError, match="float16 or bfloat16, not float32 and float32"):
        gemm(ones(2, 2), ones(2, 2), tier="cudasim:tensor")
    with pytest.raises(UnsupportedError, match="32 bits, but this call sums in float64"):
        gemm(np.eye(2), np.eye(2), tier="cudasim:registers")


# Covering a problem with grids.


def grids(a, b, out, variant="shared"):
    """Return the grids for row-major stacks of these shapes, without any memory."""
    dtype = np.dtype("float32")
    a, b, out = (Stack.row_major(shape, dtype) for shape in (a, b, out))
    a, b = (x._replace(shape=out.shape[:-2] + x.shape[-2:]) for x in (a, b))
    launches = ladder.STEPS[variant].cover(Job(out, dtype, a, b), Gpu(80, 1, 0), Workspace())
    return [launch.grid for launch in launches]


def test_no_grid_is_higher_or_deeper_than_65535():
    assert grids((70_000, 2, 2), (70_000, 2, 2), (70_000, 2, 2)) == [(1, 1, 65_535), (1, 1, 4465)]
    tall = 32 * 65_535 + 1
    assert grids((tall, 2), (2, 2), (tall, 2)) == [(1, 65_535, 1), (1, 1, 1)]


def test_batch_axes_share_a_launch_where_their_strides_allow():
    assert grids((2, 3, 4, 5, 5), (2, 3, 4, 5, 5), (2, 3, 4, 5, 5)) == [(1, 1, 24)]
    assert grids((2, 1, 5, 5), (1, 7, 5, 5), (2, 7, 5, 5)) == [(1, 1, 7)] * 2


def test_a_stack_times_one_matrix_is_one_tall_product():
    assert grids((256, 4, 64), (1, 64, 128), (256, 4, 128), "warps") == [(1, 8, 1)]


@pytest.mark.parametrize("variant", ladder.STEPS)
def test_a_problem_cut_into_several_grids_is_still_right(variant, rng, monkeypatch):
    monkeypatch.setattr(kernel, "GRID_LIMIT", 2)
    step = ladder.STEPS[variant]
    dtype, m = (*step.elements, "float32")[0], 2 * step.tile.m + 3
    a, b, c = (whole(rng, shape, dtype) for shape in [(3, m, 3), (3, 3, 2), (3, m, 2)])
    bias = whole(rng, (m, 1), dtype)
    for right in (b, b[0]):
        result = gemm(a, right, c, bias=bias, tier=f"cudasim:{variant}")
        assert_same(result, product(a, right) + c + bias)
    assert_same(gemm(a, b[0], c, tier=f"cudasim:{variant}"), product(a, b[0]) + c)
