"""The graph, on Dask's simplest scheduler. Whole numbers make every order of summation exact."""

import os
import subprocess
import sys

import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tiers
from tiers.core.rules import DTYPE_NAMES, as_dtype
from tiers.distributed import gemm

SQUARE = da.ones((4, 4), chunks=2)
INTEGERS = SQUARE.astype("int32")
UNKNOWN_ROWS = SQUARE.map_blocks(np.copy, chunks=((np.nan, np.nan), (2, 2)))
MASKED_BLOCKS = SQUARE.map_blocks(np.ma.asarray, meta=np.ma.ones((0, 0)))


@pytest.fixture(autouse=True, scope="module")
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def values(shape, dtype, seed=0):
    rng, dtype = np.random.default_rng(seed), as_dtype(dtype)
    if dtype.kind in "iu":
        return np.asarray(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype))
    real, imag = rng.integers(-9, 10, (2, *shape))
    return np.asarray(real + 1j * imag if dtype.kind == "c" else real).astype(dtype)


def unreadable(shape, chunks):
    def fail(block):
        raise AssertionError("this block was loaded")

    return da.zeros(shape, chunks=chunks).map_blocks(fail, meta=np.empty((0, 0)))


def assert_same(lazy, expected):
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    assert_array_equal(np.asarray(lazy.compute()), expected, strict=True)


@settings(max_examples=120)
@given(st.data())
def test_any_call_in_any_chunks_equals_the_call_on_one_machine(data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    def operand(rows, cols, vector, trans):
        if pick(False, False, False, True):
            return values((vector,), dtype, 1)
        batch = pick((), (), (3,), (1,), (2, 1))
        return values(batch + ((rows, cols) if trans in (False, "n") else (cols, rows)), dtype, 2)

    def chunked(x):
        if x is None or pick(False, False, False, True):
            return x
        chunks = []
        for size in x.shape:  # Slicing leaves empty chunks in real arrays too.
            cuts = sorted(data.draw(st.lists(st.integers(0, size), max_size=2)))
            chunks.append(tuple(np.diff([0, *cuts, size]).tolist()))
        return da.from_array(x, chunks=tuple(chunks))

    dtype = pick(*DTYPE_NAMES)
    m, n, k = (pick(7, 4, 5, 1, 0) for _ in range(3))
    trans_a, trans_b = (pick(False, True, "n", "C") for _ in range(2))
    a, b = operand(m, k, k, trans_a), operand(k, n, k, trans_b)
    options = {"trans_a": trans_a, "trans_b": trans_b}
    shape = tiers.infer_shape(a.shape, b.shape, **options)
    c = pick(None, *(values(s, dtype, 3) for s in (shape, shape[1:], (), (1,) * len(shape))))
    m, n = m if a.ndim > 1 else 1, n if b.ndim > 1 else 1
    bias = pick(None, values((n,), dtype, 4), values((m, 1), dtype, 5))
    options |= {"alpha": pick(1, 3, 0), "beta": pick(1, -2, 0)}
    options["activation"] = None if "complex" in dtype else pick(None, "relu")

    lazy = gemm(chunked(a), chunked(b), chunked(c), bias=chunked(bias), **options)
    assert_same(lazy, tiers.gemm(a, b, c, bias=bias, **options))


@pytest.mark.parametrize(
    "types",
    [("uint8", "int8", "int32"), ("int8", "int8", "int64"), ("int32", "float32", "float32")],
)
def test_operands_widen_before_they_are_multiplied(types):
    a, b = values((5, 40), types[0]), values((40, 3), types[1])
    lazy = gemm(da.from_array(a, (2, 7)), da.from_array(b, (9, 2)), out_dtype=types[2])
    assert_same(lazy, tiers.gemm(a, b, out_dtype=types[2]))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_partial_sums_are_neither_rounded_nor_overflow_in_16_bits(dtype):
    a = np.array([[256, 1, -256, 0]], as_dtype(dtype))
    b = np.array([[256], [1], [256], [0]], a.dtype)
    assert gemm(da.from_array(a, 2), da.from_array(b, 2)).compute().item() == 1


@pytest.mark.parametrize("chunks", [(7, 100), (40, 333)])
def test_reproducible_gives_the_bits_of_one_machine_in_any_chunks(rng, chunks):
    a, b = rng.standard_normal((2, 40, 700), np.float32)
    options = {"trans_b": True, "alpha": 0.1, "activation": "gelu", "reproducible": True}
    lazy = gemm(da.from_array(a, chunks), da.from_array(b, chunks), **options)
    assert_same(lazy, tiers.gemm(a, b, **options))


def test_a_tier_that_only_the_workers_have_is_not_refused_here(monkeypatch):
    monkeypatch.setattr(tiers.blas, "missing", lambda variant: "this is the client")
    lazy = gemm(SQUARE, SQUARE, tier="blas")
    monkeypatch.undo()
    assert_array_equal(lazy.compute(), 4)


def test_the_epilogue_runs_once_on_the_total():
    a, b = da.from_array(np.array([[-5.0, 7.0]]), 1), da.ones((2, 1), chunks=1)
    lazy = gemm(a, b, [[1.0]], alpha=0.5, beta=-3, bias=[2.25], activation="tanh")
    assert_allclose(lazy.compute(), np.tanh([[0.25]]), rtol=1e-15)


def test_infinities_meet_across_blocks_without_a_warning():
    a = da.from_array(np.array([[np.inf, -np.inf], [1e308, 1e308]]), 1)
    assert_array_equal(gemm(a, np.ones(2)).compute(), [np.nan, np.inf])


def test_nothing_is_loaded_until_asked_for():
    lazy = gemm(unreadable((4, 6), 2), unreadable((6, 4), 3), unreadable((4, 4), 1))
    with pytest.raises(AssertionError, match="was loaded"):
        lazy.compute()


def test_a_zero_factor_loads_nothing_that_it_multiplies():
    ones = da.ones((4, 4), chunks=2)
    assert_array_equal(gemm(ones, ones, unreadable((4, 4), 2), beta=0).compute(), 4)
    lazy = gemm(unreadable((4, 4), 2), unreadable((4, 4), 2), ones, alpha=0)
    assert_array_equal(lazy.compute(), 1)


def test_chunks_that_do_not_match_leave_no_slivers(monkeypatch):
    calls = spy_on_blocks(monkeypatch)
    lazy = gemm(da.ones((4, 300), chunks=(3, 100)), da.ones((300, 5), chunks=(101, 4)))
    assert lazy.chunks == ((3, 1), (4, 1))
    assert_array_equal(lazy.compute(), 300)
    assert [a.shape[1] for a, _ in calls] == [100] * 12


@pytest.mark.parametrize("k_chunk", [3, 6])
@pytest.mark.parametrize(("threads", "expected"), [(None, 1), (3, 3)])
def test_a_block_takes_one_thread_unless_told(monkeypatch, k_chunk, threads, expected):
    calls = spy_on_blocks(monkeypatch)
    a = da.ones((4, 6), chunks=(2, k_chunk))
    gemm(a, a.T, threads=threads, tier="blocked:ikj").compute()
    assert {(call["threads"], call["tier"]) for _, call in calls} == {(expected, "blocked:ikj")}


def spy_on_blocks(monkeypatch):
    calls, real = [], tiers.gemm

    def spy(a, *others, **options):
        calls.append((a, options))
        return real(a, *others, **options)

    monkeypatch.setattr(tiers, "gemm", spy)
    return calls


def test_calls_that_differ_only_in_options_do_not_share_tasks():
    a = da.ones((4, 4), chunks=2)
    results = dask.compute(gemm(a, a), gemm(a, a, alpha=2), gemm(a, a, bias=np.ones(4)))
    assert [x[0, 0] for x in results] == [4, 8, 5]
    assert gemm(a, a, alpha=2).name == gemm(a, a, alpha=2).name


@pytest.mark.parametrize(
    ("a", "b", "options", "error", "words"),
    [
        (SQUARE, SQUARE[:3], {}, ValueError, "inner sizes 4 and 3"),
        (SQUARE, INTEGERS, {}, TypeError, "out_dtype"),
        (SQUARE, SQUARE, {"c": SQUARE[:3]}, ValueError, "does not broadcast"),
        (SQUARE, SQUARE, {"bias": SQUARE}, ValueError, "bias has shape"),
        (SQUARE, SQUARE, {"threads": 0}, ValueError, "threads"),
        (SQUARE, SQUARE, {"tier": "fast"}, ValueError, "unknown tier"),
        (INTEGERS, INTEGERS, {"alpha": 0.5}, TypeError, "whole number"),
        (INTEGERS, INTEGERS, {"tier": "blas"}, tiers.UnsupportedError, "int32"),
        (UNKNOWN_ROWS, SQUARE, {}, ValueError, "compute_chunk_sizes"),
        (MASKED_BLOCKS, SQUARE, {}, TypeError, "masked"),
        (SQUARE, np.ma.ones((4, 4)), {}, TypeError, "masked"),
        (SQUARE, tiers.quantize(np.ones((4, 4)), "int8"), {}, TypeError, "dequantize"),
        (SQUARE, tiers.prepack(np.ones((4, 4))), {}, TypeError, "unpack"),
    ],
)
def test_bad_arguments_raise_before_anything_runs(a, b, options, error, words):
    with pytest.raises(error, match=words):
        gemm(a, b, **options)


def test_plain_gemm_sends_dask_arrays_here():
    with pytest.raises(TypeError, match=r"tiers\.distributed\.gemm"):
        tiers.gemm(SQUARE, SQUARE)


@pytest.mark.slow
def test_all_of_this_holds_under_query_planning():
    """Dask chooses that implementation of its arrays once, when it is imported."""
    environment = {**os.environ, "DASK_ARRAY__QUERY_PLANNING": "True"}
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", __file__]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
