"""Facts about this CPU, for benchmarks and lessons."""

import time
from functools import cache

import numpy as np
from numpy.typing import DTypeLike

from tiers.core import system
from tiers.packed import settings, tier


def cache_sizes() -> tuple[int, int, int]:
    """Return the bytes of L1 data cache, L2 and L3 that the block sizes are chosen for."""
    cpu = settings.current.cpu
    return cpu.l1, cpu.l2, cpu.l3


@cache
def cpu_name() -> str:
    """Return the CPU's model."""
    return system.cpu_name()


def fma_peak(dtype: DTypeLike = "float32", variant: str | None = None) -> float:
    """Measure one core's GFLOP/s on multiply-adds that touch no memory. It takes about 20 ms."""
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise TypeError(f"the peak is measured in float32 or float64, not {np.dtype(dtype)}.")
    best = 0.0
    for _ in range(5):
        start = time.perf_counter()
        operations = tier.find(variant).run_peak(dtype, 2_000_000)
        best = max(best, operations / (time.perf_counter() - start) / 1e9)
    return best
