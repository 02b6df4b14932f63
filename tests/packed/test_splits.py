"""Threads share the result without gaps or overlaps, and never change its bits."""

import re
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tiers
from packed.kernels import explain_on, whole_numbers
from tiers.packed import planning
from tiers.packed.cpus import RECORDS

UNEVEN = RECORDS["default"]._replace(uneven=True)
SPLITS = {
    "batch": ((64, 40, 40), (64, 40, 40)),
    "rows": ((3000, 100), (100, 16)),
    "columns": ((5, 500), (500, 3000)),
    "k": ((9, 100_000), (100_000, 20)),
    "grid": ((600, 500), (500, 384)),
}


@pytest.mark.parametrize("split", SPLITS)
def test_the_shape_chooses_the_split(split):
    a, b = (whole_numbers(shape, "float32", seed) for seed, shape in enumerate(SPLITS[split]))
    plan = tiers.explain(a, b, threads=4, tier="packed")
    assert (plan.split, plan.threads) == (split, 4)
    c = whole_numbers((a @ b).shape, "float32", 3)
    wanted = a @ b + c  # An element written twice would have c added twice.
    assert_array_equal(tiers.gemm(a, b, c, out=c, threads=4, tier="packed"), wanted)


def test_threads_share_no_row_of_a_square_result_unless_k_repays_that():
    x = np.empty((1024, 1024), np.float32)
    assert tiers.explain(x[:, :16], x[:16].copy(), threads=2, tier="packed").split == "rows"
    assert tiers.explain(x, x.copy(), threads=2, tier="packed").split == "columns"


@pytest.mark.parametrize("dtype", ["float32", "complex64", "int32"])
def test_threads_that_would_often_write_the_same_rows_keep_their_sums_apart(dtype):
    a, b = whole_numbers((4, 1100), dtype, 0), whole_numbers((1100, 540), dtype, 1)
    with planning(cpu="zen3", force="few rows"):
        alone, shared = (explain_on("portable", a, b, threads=x) for x in (1, 2))
        assert shared.split == "columns"
        assert alone.workspace_bytes == 0 and shared.workspace_bytes >= 4 * b[0].nbytes
        assert_array_equal(tiers.gemm(a, b, threads=2, tier="packed:portable"), a @ b)


def test_the_parts_of_a_long_k_may_be_cut_between_blocks():
    for k in (70_001, 100_000, 131_073):
        a, b = (whole_numbers((k,), "float64", seed) for seed in (1, 2))
        assert "k is cut" in tiers.explain(a, b, tier="packed").reason
        assert tiers.gemm(a, b, threads=2, tier="packed") == a @ b


@pytest.mark.parametrize("k", [130, 200, 300])
def test_the_two_parts_of_a_short_k_are_even(k):
    """The 1 in column p survives only if row p lies in the first part, and cancels row 0 there."""
    b, rows = np.zeros((k, 4096), "float32"), np.arange(1, k - 1)
    b[0], b[rows, rows], b[-1] = 2**30, -(2**30), 1
    with planning(cpu="zen5"):
        survivors = tiers.gemm(np.ones(k, "float32"), b, tier="packed")[rows].sum()
    assert abs(1 + survivors - k / 2) <= 4


def test_small_work_takes_no_threads():
    plan = tiers.explain(np.ones((40, 40)), np.ones((40, 40)), threads=64, tier="packed")
    assert (plan.split, plan.threads) == ("none", 1)


@pytest.mark.parametrize(
    ("count", "m", "n", "k"),
    [
        (1, 401, 397, 5000),
        (1, 7, 5003, 9000),
        (1, 5003, 17, 9000),
        (1, 13, 33, 10**6),
        (1, 300, 9000, 3000),
        (3, 100, 130, 10**4),
        (6, 50, 50, 10**4),
        (301, 9, 20, 10**4),
    ],
)
def test_each_output_belongs_to_exactly_one_task_for_each_part_of_k(count, m, n, k):
    def stack(rows, cols):  # One row's memory, shifted for each item so that no stack folds.
        return np.lib.stride_tricks.as_strided(
            np.ones(count + cols, np.float32), (count, rows, cols), (4, 0, 4)
        )

    for cpu, threads in [*product(["default"], range(1, 65)), *product([UNEVEN], (2, 3, 12, 20))]:
        with planning(cpu=cpu):
            plan = tiers.explain(stack(m, k), stack(k, n), threads=threads, tier="packed")
        assert min(threads, 2) <= plan.threads <= threads
        owners = np.zeros((count, m, n), np.uint8)
        for task in plan._tasks():
            first, stop, region = task.values()
            top, bottom, left, right, *_ = region.values()
            assert first < stop <= count and top < bottom <= m and left < right <= n
            owners[first:stop, top:bottom, left:right] += 1
        parts = re.search(r"k is cut into (\d+) parts", plan.reason)
        assert (owners == (int(parts[1]) if parts else 1)).all(), threads


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "complex64"])
@pytest.mark.parametrize(
    ("a_shape", "b_shape", "trans_b"),
    [
        ((201, 700), (700, 333), False),
        ((3, 900), (900, 1024), False),
        ((5, 900), (777, 900), True),
        ((2001, 700), (700,), False),
        ((7, 9000), (9000, 130), False),
        ((13, 50_001), (50_001, 21), False),
        ((700_001,), (700_001,), False),
        ((100_001, 3), (3, 3), False),
        ((3, 70, 300), (3, 300, 90), False),
        ((30_001, 2, 2), (30_001, 2, 2), False),
        ((3001, 6, 6), (3001, 6, 6), False),
    ],
)
def test_bits_do_not_depend_on_the_thread_count(dtype, a_shape, b_shape, trans_b):
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape).astype(dtype) for shape in (a_shape, b_shape))
    if dtype == "complex64":
        a.imag, b.imag = rng.standard_normal(a_shape), rng.standard_normal(b_shape)
    options = {"trans_b": trans_b, "alpha": 0.3, "tier": "packed"}
    options["activation"] = None if dtype == "complex64" else "gelu"
    alone = tiers.gemm(a, b, threads=1, **options)
    for threads in (2, 3, 7, 64):
        assert tiers.explain(a, b, threads=threads, **options).threads > 1
        assert tiers.gemm(a, b, threads=threads, **options).tobytes() == alone.tobytes()
    with planning(cpu=UNEVEN):
        assert tiers.gemm(a, b, threads=3, **options).tobytes() == alone.tobytes()


def speed_of_team(plan, speeds):
    """Hand out the tasks as the pool does, to threads of these speeds. A speed is work a second."""
    sizes = []
    for task in plan._tasks():
        first, stop, region = task.values()
        top, bottom, left, right, front, back = region.values()
        sizes.append((stop - first) * (bottom - top) * (right - left) * (back - front))
    free_at = [0.0] * len(speeds)
    for size in sizes:
        thread = np.argmin(free_at)
        free_at[thread] += size / speeds[thread]
    return sum(sizes) / max(free_at)


@pytest.mark.parametrize(("fast", "slow"), [(1, 1), (2, 2), (4, 4), (4, 8), (12, 8)])
@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((512, 512), (512, 512)),
        ((1000, 1000), (1000, 1000)),
        ((64, 4096), (4096, 4096)),
        ((1, 4096), (4096, 4096)),
        ((4096, 4096), (4096,)),
        ((20_000, 512), (512, 64)),
        ((500, 20_000), (20_000, 500)),
        ((3, 700, 700), (3, 700, 700)),
        ((20_000, 16, 16), (20_000, 16, 16)),
    ],
)
def test_cores_of_half_the_speed_help_the_fast_ones(a_shape, b_shape, fast, slow):
    a, b = np.empty(a_shape, np.float32), np.empty(b_shape, np.float32)
    with planning(cpu=UNEVEN):
        plan = explain_on("portable", a, b, threads=fast + slow)
    speed = speed_of_team(plan, [1] * fast + [0.5] * slow)
    assert speed > fast and speed >= 0.8 * (fast + 0.5 * slow)
