"""The GPU, through CuPy: what it is, and if it cannot be used, why not and what to do."""

from functools import cache
from typing import Any

import numpy as np

from tiers.core.problem import Problem
from tiers.core.rules import as_dtype
from tiers.gpu import nvrtc
from tiers.gpu.plan import Gpu

OPTIONS = nvrtc.OPTIONS
INSTALL = "install gemm-tiers[cuda12] or gemm-tiers[cuda13], to suit your driver"
OLD_NUMPY = "CuPy has bfloat16 only with NumPy 2.1.2 or later: run `pip install --upgrade numpy`"


def cupy() -> Any:
    """Import CuPy, which is slow to load and may be absent."""
    return __import__("cupy")


def missing(least: int = 70, compiles: bool = True) -> str | None:
    """Say why there is no GPU here of compute capability `least`, where 80 stands for 8.0.

    Unless the caller `compiles` kernels, it needs no NVRTC.
    """
    try:
        module = cupy()
    except Exception as error:  # A broken install raises all sorts.
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            return f"CuPy is not installed: {INSTALL}"
        return f"CuPy does not import ({' '.join(str(error).split()).strip('= ')[:200]})"
    return _unusable(module) or _unfit(module.cuda.get_device_id(), least, compiles)


@cache
def _unusable(module: Any) -> str | None:
    if int(module.__version__.partition(".")[0]) < 14:  # The first with bfloat16.
        return f"it needs CuPy 14, and this is {module.__version__}: {INSTALL}"
    if not module.cuda.is_available():
        return "CuPy is installed, but finds no CUDA device or no driver"
    return None


@cache
def _unfit(number: int, least: int, compiles: bool) -> str | None:
    gpu = describe(number)
    if why := too_old(gpu, least):
        return why
    if gpu.capability < 75 and cupy().cuda.runtime.runtimeGetVersion() >= 13000:
        return (
            f"CUDA 13 has dropped compute capability {gpu.capability / 10}, which GPU {number} "
            "has: uninstall cupy-cuda13x, and install gemm-tiers[cuda12]"
        )
    return cannot_compile(gpu) if compiles else None


def too_old(gpu: Gpu, least: int) -> str | None:
    """Say so if `gpu` is below compute capability `least`."""
    if (found := gpu.capability) < least:
        return f"it needs compute capability {least / 10}, and GPU {gpu.id} has {found / 10}"
    return None


def cannot_compile(gpu: Gpu) -> str | None:
    """Say why no kernel can be compiled for `gpu`."""
    try:
        known = cupy().cuda.nvrtc.getSupportedArchs()
    except (RuntimeError, OSError):  # CuPy loads the library at its first use.
        return f"CuPy finds no NVRTC, the library that compiles kernels: {INSTALL}"
    major, minor = cupy().cuda.nvrtc.getVersion()
    if major > (driver := cupy().cuda.runtime.driverGetVersion() // 1000):
        return (
            f"CuPy has loaded NVRTC {major}.{minor}, whose code a driver for CUDA {driver} cannot "
            f"run. torch brings it from 2.11 on: install gemm-tiers[cuda{driver}] in a new "
            "environment, with an older torch or none"
        )
    if gpu.capability not in known:
        return (
            f"NVRTC {major}.{minor} cannot compile for compute capability {gpu.capability / 10}, "
            f"which GPU {gpu.id} has: {INSTALL}, with pip's --upgrade"
        )
    return None


def lacks_dtype(*dtypes: np.dtype[Any]) -> str | None:
    """Say why CuPy can have no array of one of `dtypes`."""
    old = np.lib.NumpyVersion(np.__version__) < "2.1.2"
    return OLD_NUMPY if old and any(x.name == "bfloat16" for x in dtypes) else None


def cannot_hold(problem: Problem) -> str | None:
    """Say why CuPy cannot hold the arrays of `problem`. Host arrays are copied as plain bytes."""
    dtypes = (problem.a_dtype, problem.b_dtype, problem.dtype)
    return lacks_dtype(*dtypes) if problem.on_device else None


def notes() -> list[str]:
    """Say what a GPU that is here cannot do, each time with the remedy."""
    if missing(compiles=False):
        return []  # Each tier gives that reason itself.
    found = (cannot_compile(describe(current())), lacks_dtype(as_dtype("bfloat16")))
    return [note for note in found if note]


def current() -> int:
    """Return the number of the current GPU."""
    number: int = cupy().cuda.get_device_id()
    return number


def name() -> str:
    """Return the name of the current GPU."""
    return str(cupy().cuda.runtime.getDeviceProperties(current())["name"].decode())


@cache
def describe(number: int) -> Gpu:
    """Return what a plan needs to know of a GPU."""
    device = cupy().cuda.Device(number)
    facts = [device.attributes[x] for x in ("MultiProcessorCount", "MaxSharedMemoryPerBlockOptin")]
    return Gpu(int(device.compute_capability), facts[0], facts[1], number)
