import gc
import sys
import tracemalloc
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tiers
from faults.support import in_new_process


@contextmanager
def no_more_memory():
    """Leave the process 1 MB of address space: enough for an exception, but for no workspace."""
    import resource  # Windows has none.

    before = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 2**20, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


# These settings keep glibc from holding a reserve of freed memory.
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
@in_new_process(MALLOC_MMAP_THRESHOLD_="65536", MALLOC_ARENA_MAX="1")
def test_an_allocation_that_fails_is_a_memory_error_and_out_is_untouched():
    a = np.ones((1024, 2400), np.float32)[:, ::2]  # Strided, so that every tier needs a buffer.
    b, out = np.ones((1200, 1000), np.float32), np.empty((1024, 2000), np.float32)[:, ::2]
    for tier, threads in [("packed", 1), ("packed", 2), ("blas", 2), ("blocked", 1), ("naive", 1)]:
        call = partial(tiers.gemm, a, b, tier=tier, threads=threads)
        assert tiers.explain(a, b, out=out, tier=tier, threads=threads).workspace_bytes > 2**21
        out[...] = 7
        for target in (out, None):
            with pytest.raises(MemoryError), no_more_memory():
                call(out=target)
        assert_array_equal(out, 7)
        assert_array_equal(tiers.gemm(a[:2], b[:, :3], tier=tier), 1200)
    with pytest.raises(MemoryError), no_more_memory():
        tiers.prepack(b)
    assert_array_equal(tiers.gemm(a, b, threads=2, out=out), 1200)


def refused(*arguments, **options):
    with suppress(ValueError, TypeError, tiers.UnsupportedError):
        tiers.gemm(*arguments, **options)
        raise AssertionError("the call was not refused")


@pytest.mark.slow
@in_new_process(OMP_WAIT_POLICY="passive")
def test_forty_thousand_mixed_calls_leak_nothing():
    x, out = np.ones((9, 9), np.float32), np.zeros((9, 9), np.float32)
    stack, small, large = np.ones((2, 3, 9, 9), np.float32), x[:2, :2], np.ones((96, 96), "f4")
    half, ints, z = x.astype(np.float16), x.astype(np.int8), x.astype(np.complex64)
    packed, quantized = tiers.prepack(large[:9]), tiers.quantize(x, "int8")
    gemm = tiers.gemm
    calls = [
        lambda: gemm(x, x),
        lambda: gemm(x[0], x[0]),
        lambda: gemm(x, x, out, beta=0.5, out=out),
        lambda: gemm(out, x, alpha=0.01, out=out),
        lambda: gemm(x, x, x, alpha=0),
        lambda: gemm(x[:0], x),
        lambda: gemm(stack, x, bias=x[0], activation="gelu"),
        lambda: gemm(stack, stack, trans_b=True, reproducible=True),
        lambda: gemm(half, half),
        lambda: gemm(ints, ints, out_dtype="int32"),
        lambda: gemm(z, z, alpha=1j, trans_a="C"),
        lambda: gemm([[1.0]], [[2.0]]),
        lambda: gemm(x, packed),
        lambda: gemm(quantized, quantized),
        lambda: gemm(x, quantized),
        lambda: gemm(large, large, threads=2, tier="packed"),
        lambda: gemm(small, small, tier="naive"),
        lambda: gemm(small, small, tier="blocked"),
        lambda: gemm(small, small, tier="blas"),
        lambda: tiers.explain(stack, stack),
        lambda: tiers.matmul(ints, x),
        lambda: tiers.prepack(x),
        lambda: refused(stack, small),
        lambda: refused(stack, ints),
        lambda: refused(ints, ints, tier="blas"),
    ]
    watched = [x, out, stack, large, half, ints, z, packed, quantized, x.dtype, ints.dtype, z.dtype]

    def held_after(rounds):
        for _ in range(rounds):
            for call in calls:
                call()
        gc.collect()
        return tracemalloc.get_traced_memory()[0], [sys.getrefcount(thing) for thing in watched]

    held_after(5)  # Imports and caches.
    tracemalloc.start()
    rounds = 40_000 // len(calls)
    before, after = held_after(100), held_after(rounds)
    assert after[1] == before[1]
    assert after[0] - before[0] < 8 * rounds  # Less than a pointer, were one call to leak it.
