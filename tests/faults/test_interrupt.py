"""Ctrl-C. Every product here would run for seconds at least, and most for hours."""

import signal
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from shared.variants import EMULATED, find_units, forcing_units

import tiers
from faults.support import cpu_tiers, in_new_process
from faults.system import ctrl_c_after
from tiers.core.rules import as_dtype


def constant(*shape):
    return np.broadcast_to(np.float32(1), shape)


def untouched(*shape):
    """Zeros take no memory until they are written."""
    return np.zeros(shape, np.float32)


def seconds_to_stop(a, b, tier, threads):
    """Press Ctrl-C during a product. CPU time is the clock, so a busy machine does not matter."""
    pressed = []

    def press():
        while time.process_time() < start + 0.03:
            time.sleep(0.01)
        pressed.append(time.process_time())
        signal.raise_signal(signal.SIGINT)

    start = time.process_time()
    threading.Thread(target=press).start()
    with pytest.raises(KeyboardInterrupt):
        tiers.gemm(a, b, tier=tier, threads=threads)
    return time.process_time() - pressed[0]


def assert_stops(a, b, tier, threads=1):
    size = 5 if tier == "naive" else 150
    ones = np.ones((size, size), np.float32)
    assert seconds_to_stop(a, b, tier, threads) < 1, (tier, a.shape, b.shape)
    assert_array_equal(tiers.gemm(ones, ones, tier=tier, threads=threads), size)


@in_new_process()
def test_ctrl_c_stops_every_path_of_packed_and_the_next_call_works():
    long, batch = 2**40, 2**22
    for a, b in [
        (constant(500, long), constant(long, 500)),
        (constant(long), constant(long)),
        (constant(2, long), np.broadcast_to(untouched(4096), (long, 4096))),
        (constant(100, long), constant(long)),
        (constant(64, 8, long), constant(64, long, 8)),
        (np.broadcast_to(untouched(8, 64), (batch, 8, 64)), constant(batch, 64, 8)),
        (untouched(2**14, 2**14), tiers.prepack(untouched(2**14, 1024))),
    ]:
        for threads in (1, 2):
            assert_stops(a, b, "packed", threads)


@in_new_process()
def test_ctrl_c_stops_the_simple_tiers_even_within_one_row_or_tile():
    for tier in cpu_tiers("naive", "blocked"):
        assert_stops(untouched(2**13, 2**13), untouched(2**13, 2**13), tier)
    assert_stops(untouched(1, 2**15), untouched(2**15, 2**14), "blocked:ijk")
    assert_stops(untouched(64, 2**20), untouched(2**20, 512), "blocked:tiles")


@in_new_process()
def test_ctrl_c_stops_blas_between_the_items_of_a_batch():
    tiers.gemm(untouched(2, 2), untouched(2, 2), tier="blas")  # Loads SciPy.
    rows = np.broadcast_to(untouched(2, 2**16), (2**22, 2, 2**16))
    assert_stops(rows, untouched(2**16, 2), "blas")


@in_new_process()
def test_a_handler_that_does_not_raise_lets_the_product_finish():
    heard, a = [], constant(64, 2**20)
    for count in (1, 2, 3):
        ctrl_c_after(0.01, lambda *_: heard.append(True))
        while len(heard) < count:
            assert_array_equal(tiers.gemm(a, a.T, tier="packed", threads=2), 2**20)


def awkward_stack(scale):
    """Strided and byte-swapped, so that no path is quick."""
    return np.ones((int(1e6 * scale), 1, 2), ">i2")[..., :1]


def square(scale):
    return np.ones((int(280 * scale ** (1 / 3)),) * 2, np.float32)


def cpu_seconds(a, tier):
    """Windows counts CPU time in steps of 16 ms, so a short product is repeated."""
    start, calls = time.process_time(), 0
    while time.process_time() < start + 0.03:
        tiers.gemm(a, a, tier=tier, threads=1)
        calls += 1
    return (time.process_time() - start) / calls


@in_new_process()
def test_ctrl_c_is_heard_where_a_product_takes_longer_than_its_size_suggests():
    tiers.packed.VARIANTS += tuple(EMULATED)
    for operand, tier in [(awkward_stack, "packed"), *((square, f"packed:{x}") for x in EMULATED)]:
        # A product listens ten times a second, so make this one last half a second on any CPU.
        a = operand(0.5 / min(cpu_seconds(operand(1), tier) for _ in range(3)))
        out = np.zeros(a.shape, a.dtype)
        ctrl_c_after(0.01)
        with pytest.raises(KeyboardInterrupt):
            tiers.gemm(a, a, out=out, tier=tier, threads=1)
        assert (out != a.shape[-1]).any(), f"{tier} finished first"


def test_reading_the_range_of_the_operands_can_be_stopped():
    variants = [variant for variant, dtype, _ in find_units() if dtype == "bfloat16"]
    if not variants:
        pytest.skip("there is no matrix unit here, nor a model of one")
    assert_the_reading_stops(variant=variants[0])


@in_new_process()
def assert_the_reading_stops(variant):
    a = np.lib.stride_tricks.sliding_window_view(np.ones(1 << 23, as_dtype("bfloat16")), 1 << 22)
    for threads in (1, 2):
        ctrl_c_after(0.05)
        with forcing_units(), pytest.raises(KeyboardInterrupt):
            tiers.explain(a, a[:64].T, tier=f"packed:{variant}", threads=threads)
