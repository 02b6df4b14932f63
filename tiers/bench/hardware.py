"""This machine: its two limits, arithmetic and memory, as measured, and what is installed on it."""

import os
import platform
import sys
import timeit
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_info

from tiers.bench.cases import memory_limit
from tiers.bench.records import Record
from tiers.blas import pool
from tiers.core.parallel.threads import default_threads
from tiers.core.thread_limits import is_vendor_blas
from tiers.packed.machine import cache_sizes, cpu_name, fma_peak

#: The type of the multiply-adds behind each dtype. Integers have no such peak.
PRECISION = {
    **dict.fromkeys(("float16", "bfloat16", "float32", "complex64"), "float32"),
    **dict.fromkeys(("float64", "complex128"), "float64"),
}
LIBRARIES = ("tiers", "numpy", "scipy", "torch", "onnxruntime", "cupy")
#: Variables that change a library's speed, by how their names start.
SETTINGS = ("OMP_", "GOMP_", "KMP_BLOCKTIME", "OPENBLAS_", "MKL_", "VECLIB_")

_best_peaks: dict[str, float] = {}


class Machine(NamedTuple):
    """Where some records were measured. docs/api.md describes the fields."""

    cpu: str
    cache_bytes: list[int]
    default_threads: int
    openmp: bool
    peak_gflops: dict[str, float]
    bandwidth_gbs: dict[int, float]
    gpu: str | None
    system: str
    versions: dict[str, str]
    blas: list[dict[str, Any]]
    environment: dict[str, str]

    def roof(self, dtype: str, threads: int) -> float:
        """Return the most GFLOP/s that so many threads could reach in a float dtype."""
        return threads * self.peak_gflops[PRECISION[dtype]]

    def share_of_peak(self, record: Record) -> float:
        """Return a record's rate over its `roof`, or 0 unless it is of floats timed on the CPU."""
        has_roof = record.ok and record.device == "cpu" and record.dtype in PRECISION
        return record.gflops / self.roof(record.dtype, record.threads) if has_roof else 0

    def is_above_peak(self, record: Record) -> bool:
        """Tell whether a record beats its roof, which is then no limit on what it did."""
        return self.share_of_peak(record) > 1


def peak(dtype: str) -> float:
    """Return the GFLOP/s of one core that does nothing but multiply-adds in registers.

    A busy spell can only lower it. So each call measures again, and returns the best so far.
    """
    precision = PRECISION[dtype]
    rates = [fma_peak(precision) for _ in range(1 if precision in _best_peaks else 5)]
    _best_peaks[precision] = max(_best_peaks.get(precision, 0), *rates)
    return _best_peaks[precision]


@cache
def bandwidth(threads: int = 1) -> float:
    """Return the GB/s at which that many threads read an array too large for the caches."""
    nbytes = min(max(4 * max(cache_sizes()), 128 << 20), 512 << 20, memory_limit() // 4)
    parts = np.array_split(np.ones(nbytes // 4, np.int32), threads)
    with ThreadPoolExecutor(threads) as workers:  # NumPy releases the GIL.
        times = timeit.repeat(lambda: list(workers.map(np.max, parts)), number=1, repeat=5)
    return nbytes / min(times) / 1e9


def describe(threads: Iterable[int] = (), gpu: bool = False) -> Machine:
    """Describe this machine, with its bandwidth at each of the thread counts."""
    pool.setting()  # Loads the BLAS that the blas tier calls.
    return Machine(
        cpu=cpu_name(),
        cache_bytes=list(cache_sizes()),
        default_threads=default_threads(),
        openmp=True,  # Only in older files may it be False, for a build that had no threads.
        peak_gflops={dtype: peak(dtype) for dtype in ("float32", "float64")},
        bandwidth_gbs={count: bandwidth(count) for count in sorted(set(threads))},
        gpu=import_module("tiers.gpu.device").name() if gpu else None,
        system=f"{platform.system()} {platform.machine()}",
        versions={"python": platform.python_version()}
        | {name: str(sys.modules[name].__version__) for name in LIBRARIES if sys.modules.get(name)},
        blas=[_blas(found) for found in threadpool_info() if is_vendor_blas(found)],
        environment={k: v for k, v in sorted(os.environ.items()) if k.startswith(SETTINGS)},
    )


def _blas(found: dict[str, Any]) -> dict[str, Any]:
    path = Path(found["filepath"]).as_posix()
    owners = [name for name in ("numpy", "scipy", "torch") if f"/{name}" in path]
    return {
        "library": found["internal_api"],
        "version": found["version"],
        "kernel": found.get("architecture"),
        "threads": found["num_threads"],
        "package": owners[0] if owners else None,
    }
