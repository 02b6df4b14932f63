"""Each planted bug is found, shrunk and named. Honest kernels pass."""

import numpy as np
import pytest
from shared.support import FLOATS

from checker import kernels
from tiers.core.rules import as_dtype
from tiers.testing import check_gemm

ONE = (1, 1, 1)
# The kernel, its dtype, its cause, the smallest failing (m, n, k), and words of the advice.
PLANTED = {
    "ragged edge": [
        (kernels.whole_tiles(rows=4), "float32", ONE, "when m is a multiple of 4."),
        (
            kernels.whole_tiles(6, 16),
            "float32",
            ONE,
            "m is a multiple of 6 and n is a multiple of 16",
        ),
        (kernels.whole_tiles(32, 32, 32), "int32", ONE, "n is a multiple of 32 and k is"),
        (kernels.whole_tiles(cols=128), "float64", ONE, "n is a multiple of 128"),
        (kernels.leaves_edges_empty, "float32", ONE, "m is a multiple of 4"),
        (kernels.indexes_past_the_edge, "float32", ONE, "m is a multiple of 4"),
    ],
    "k tail": [
        (kernels.whole_tiles(depth=4), "float32", ONE, "k is a multiple of 4"),
        (kernels.drops_a_tail_after_whole_steps, "complex64", (1, 1, 9), "k is a multiple of 8"),
        (kernels.reads_past_k, "float32", ONE, "k is a multiple of 4"),
    ],
    "second cache block": [
        (kernels.overwrites_sums(4), "float32", (1, 1, 5), "up to k=4,"),
        (kernels.overwrites_sums(100), "float32", (1, 1, 101), "up to k=100,"),
        (kernels.overwrites_sums(4096), "float32", (1, 1, 4097), "add to the first"),
        (kernels.half_of_a_long_k, "float32", (1, 1, 20_001), "up to k=20000,"),
        (kernels.forgets_the_row_offset, "float32", (73, 1, 1), "up to m=72,"),
        (kernels.forgets_the_column_offset, "float32", (1, 1025, 1), "its own offset"),
        (kernels.wrong_in_the_far_corner, "float32", (129, 257, 1), "up to n=256,"),
    ],
    "ignored strides": [
        (kernels.ignores_strides, "float32", None, "a contiguous b."),
        (kernels.reads_in_memory_order, "int16", (2, 1, 2), "a contiguous a."),
    ],
    "transposed result": [
        (kernels.transposed, "float32", None, "[j, i]"),
        (kernels.stores_by_columns, "float32", (2, 2, 1), "[j, i]"),
    ],
    "lost precision": [
        (kernels.through("float16"), "float32", ONE, "narrower type"),
        (kernels.narrow_from(512), "float32", (1, 1, 512), "narrower type"),
        (kernels.narrow_from(9000), "float32", (1, 1, 9000), "narrower type"),
        (kernels.through("float32"), "float64", ONE, "narrower type"),
        (kernels.through("complex64"), "complex128", ONE, "narrower type"),
        (kernels.sums_in_sixteen_bits, "float16", (1, 1, 2), "partial sums"),
        (kernels.sums_in_sixteen_bits, "bfloat16", (1, 1, 2), "partial sums"),
        (kernels.truncates_to_bfloat16, "bfloat16", ONE, "narrower type"),
        (kernels.saturates, "int8", ONE, "must wrap"),
        (kernels.integers_through_floats, "int32", ONE, "must wrap"),
    ],
    "mixed-up sizes": [(kernels.m_for_n, "float32", (1, 2, 1), "square")],
    "transposed operand": [(kernels.swaps_the_indices_of_b, "float32", None, "a @ b.T")],
    "lost terms": [(kernels.overwrites_sums(1), "float32", (1, 1, 2), "+=")],
    "stale memory": [
        (kernels.never_clears_its_buffer(), "float32", ONE, "two results"),
        (kernels.adds_to_np_empty, "float32", ONE, "np.empty gives zeros"),
        (kernels.adds_to_np_empty, "int8", ONE, "np.empty gives zeros"),
        (kernels.sums_in_an_empty_tile, "float32", ONE, "np.empty gives zeros"),
    ],
    "empty matrix": [(kernels.leaves_k_zero_unwritten, "float32", (1, 1, 0), "k=0")],
    "stray write": [(kernels.scales_a_in_place, "float32", ONE, "belong to the caller")],
    "wrong dtype": [(lambda a, b: a.astype(float) @ b, "float32", ONE, "dtype=a.dtype")],
    "wrong shape": [
        (lambda a, b: (a @ b).ravel(), "float32", ONE, "a row for each"),
        (lambda a, b: None, "float32", ONE, "Return"),
    ],
    "exception": [(lambda a, b: 1 / 0, "float32", ONE, "traceback")],
    "wrong values": [
        (kernels.one_nan, "float32", ONE, "Trace it"),
        (lambda a, b: -a @ b, "int64", ONE, "Trace it"),
        (lambda a, b: a.conj() @ b, "complex64", ONE, "Trace it"),
    ],
}


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("cause", "kernel", "dtype", "smallest", "advice"),
    [(cause, *bug) for cause, bugs in PLANTED.items() for bug in bugs],
)
def test_a_planted_bug_is_shrunk_and_named(cause, kernel, dtype, smallest, advice, seed):
    report = check_gemm(kernel, dtypes=dtype, seed=seed)
    assert not report.ok
    (failure,) = report.failures
    assert failure.cause == cause, report
    assert advice in failure.advice
    sizes = (failure.m, failure.n, failure.k)
    assert sizes == smallest if smallest else np.prod(sizes) == 2


@pytest.mark.parametrize(
    ("kernel", "dtypes"),
    [
        (kernels.forwards, ["int8", "uint64", *FLOATS]),
        (kernels.backwards, ["float16", "float32", "complex64"]),
        (kernels.pairwise, ["bfloat16", "float32", "float64"]),
        (kernels.smallest_last, ["float32", "float64"]),
        (kernels.split_k, ["float32", "complex128"]),
        (kernels.adds_into, ["float32", "int16"]),
        (lambda a, b, c: c + a @ b, ["float32"]),
        (kernels.in_float64, ["float16", "bfloat16", "float32"]),
        (kernels.three_multiplications, ["complex64", "complex128"]),
    ],
)
@pytest.mark.parametrize("count", [1, pytest.param(None, marks=pytest.mark.slow, id="all")])
def test_honest_kernels_pass_in_any_order_of_summation(kernel, dtypes, count):
    dtypes = dtypes[:count]
    report = check_gemm(kernel, dtypes=map(as_dtype, dtypes))
    assert report.ok, report
    assert report.dtypes == tuple(dtypes)


def test_a_kernel_is_held_only_to_what_it_claims():
    assert check_gemm(kernels.whole_tiles(4, 8, 2), multiple_of=8).ok
    assert check_gemm(kernels.reads_in_memory_order, contiguous=True).ok


@pytest.mark.parametrize(
    ("kernel", "cause", "smallest"),
    [
        (kernels.whole_tiles(cols=16), "ragged edge", (8, 8, 8)),
        (kernels.overwrites_sums(64), "second cache block", (8, 8, 72)),
        (kernels.stores_by_columns, "transposed result", (8, 8, 8)),
    ],
)
def test_shrinking_keeps_to_the_claims(kernel, cause, smallest):
    given = []

    def watched(a, b):
        given.extend([a, b])
        return kernel(a, b)

    (failure,) = check_gemm(watched, multiple_of=8, contiguous=True).failures
    assert (failure.cause, (failure.m, failure.n, failure.k)) == (cause, smallest)
    assert all(x.flags.c_contiguous and len(x) % 8 == x.shape[1] % 8 == 0 < x.size for x in given)


@pytest.mark.parametrize("dtype", [pytest.param("float32", marks=pytest.mark.slow), "int64"])
def test_lists_have_no_dtype_and_their_integers_wrap(dtype):
    assert check_gemm(kernels.as_lists, dtypes=dtype).ok


def test_a_write_outside_the_third_argument_is_found():
    def overruns(a, b, c):
        c[...] = a @ b
        np.lib.stride_tricks.as_strided(c, (c.size + 1,), (c.itemsize,))[-1] = 0

    assert check_gemm(overruns).failures[0].symptom.startswith("it wrote outside c")


def test_empty_matrices_can_be_left_out():
    assert check_gemm(kernels.leaves_k_zero_unwritten, empty=False).ok
