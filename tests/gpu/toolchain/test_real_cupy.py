"""The double against the real CuPy, as far as that works with no GPU."""

import ctypes
import importlib.machinery
import importlib.util
import inspect
import re
import subprocess
import sys

import cupy
import cupy_backends.cuda.libs
import numpy as np
import pytest

from gpu import cublas_double, double, lt_double
from tiers import explain, gemm
from tiers.cublas import lt, vendor
from tiers.dispatch import registry
from tiers.gpu import device
from tiers.gpu.plan import Gpu

LT_ENUMS = ("MatmulDescAttribute", "MatmulPreferenceAttribute", "Epilogue", "ReductionScheme")


@pytest.fixture(scope="module")
def bindings():
    """CuPy's cuBLAS module. A plain import would first load the library, of 400 MB."""
    spec = importlib.machinery.PathFinder.find_spec(
        "cupy_backends.cuda.libs.cublas", cupy_backends.cuda.libs.__path__
    )
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def parameters(function):
    """Return the names. Compiled functions have theirs in the first line of the docstring."""
    line = (function.__doc__ or "").strip().partition("\n")[0]
    if written := re.match(r"[\w.]+\((.*)\)", line):
        parts = re.sub(r"\(.*?\)|\[.*?\]", "", written[1]).split(",")
        names = [re.split("[=:]", part)[0].split()[-1] for part in parts if part]
    else:
        names = list(inspect.signature(function).parameters)
    return [name for name in names if name != "self"]


@pytest.mark.parametrize("name", [x for x in vars(cublas_double.Library) if x[0] != "_"])
def test_cublas_functions_have_the_same_parameters(bindings, name):
    assert parameters(getattr(cublas_double.Library, name)) == parameters(getattr(bindings, name))


def test_cublas_constants_have_the_same_values(bindings):
    for name, value in cublas_double.CONSTANTS.items():
        assert getattr(bindings, name) == value
    for name, (code, kind) in cublas_double.TYPES.items():
        assert getattr(cupy.cuda.runtime, name) == code == vendor.DATA_TYPES[np.dtype(kind).name]
    assert set(vendor.COMPUTE_TYPES.values()) <= set(cublas_double.CONSTANTS.values())


@pytest.mark.parametrize(
    "path",
    [
        *("ndarray", "empty", "zeros", "array", "asarray", "asnumpy", "broadcast_to"),
        *("RawKernel", "RawKernel.__call__", "ndarray.swapaxes", "ndarray.copy", "ndarray.get"),
        *("cuda.Device", "cuda.Event.record", "cuda.Event.synchronize", "cuda.get_elapsed_time"),
        *("lib.stride_tricks.as_strided", "empty_like", "ndarray.astype"),
        *("cuda.malloc_async", "cuda.using_allocator", "cuda.runtime.driverGetVersion"),
        *("cuda.alloc", "cuda.get_current_stream", "cuda.get_device_id", "cuda.Stream"),
        *("cuda.Stream.is_capturing", "cuda.Stream.begin_capture", "cuda.Stream.end_capture"),
        *("cuda.Module.load", "cuda.Module.get_function", "cuda.driver.funcSetAttribute"),
        *(f"cuda.nvrtc.{name}" for name in vars(double.Nvrtc) if name[0].islower()),
        *("cuda.runtime.runtimeGetVersion", "cuda.runtime.setDevice", "cuda.driver.check_status"),
        *("cuda.is_available", "cuda.get_cublas_handle", "cuda.runtime.getDeviceProperties"),
    ],
)
def test_the_double_takes_the_first_parameters_of_the_real_function(path):
    ours, theirs = double.build(), cupy
    for name in path.split("."):
        ours, theirs = getattr(ours, name), getattr(theirs, name)
    assert parameters(ours) == parameters(theirs)[: len(parameters(ours))]


@pytest.mark.parametrize("name", [x for x in vars(lt_double.Library) if x[0].islower()])
def test_cublaslt_functions_have_the_same_parameters(name):
    assert parameters(getattr(lt_double.Library, name)) == parameters(getattr(lt.library(), name))


def test_cublaslt_constants_have_the_same_values_and_sizes():
    ours, real = lt_double.Library, lt.library()
    for name in LT_ENUMS:
        assert all(getattr(real, name)[x.name] == x.value for x in getattr(ours, name))
    for sizes, dtype_of in [
        (ours.DESC_SIZES, real.get_matmul_desc_attribute_dtype),
        (ours.PREFERENCE_SIZES, real.get_matmul_preference_attribute_dtype),
    ]:
        assert {x: np.dtype(dtype_of(x)).itemsize for x in sizes} == sizes

    result = real.MatmulHeuristicResult(1)
    assert real.matmul_heuristic_result_dtype.fields["algo"][1] == 0
    (ctypes.c_uint64 * 12).from_address(result.ptr)[8] = 77
    assert int(result.workspace_size) == 77


def test_the_real_cublaslt_bindings_take_our_arguments():
    """They convert their arguments, and only then find that there is no driver."""
    real, tried = lt.library(), set()

    def both(name, stand_in):
        def call(*args):
            with pytest.raises(RuntimeError, match="driver is not found"):
                getattr(real, name)(*args)
            tried.add(name)
            return stand_in(*args)

        return call

    if cupy.cuda.is_available():
        pytest.skip("with a driver, these calls would reach the library")
    names = {x for x in vars(lt_double.Library) if x[0].islower() and x != "cuBLASLtError"}
    with double.installed() as fake:
        for name in names:
            setattr(fake.lt, name, both(name, getattr(fake.lt, name)))
        for name in ("MatmulHeuristicResult", *LT_ENUMS):
            setattr(fake.lt, name, getattr(real, name))
        x = fake.asarray(np.ones((64, 64), "float16"))
        gemm(x, x.T, alpha=2, bias=x[0], tier="cublas")
    assert tried == names


def test_the_real_driver_has_our_constants():
    with double.installed() as fake:
        attributes = fake.cuda.Device().attributes
    assert all(hasattr(cupy.cuda.runtime, f"cudaDevAttr{name}") for name in attributes)
    name = "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES"
    assert getattr(cupy.cuda.driver, name) == getattr(double.build().cuda.driver, name)


def test_numpy_finds_in_cupy_the_functions_that_it_finds_in_the_double():
    assert all(hasattr(cupy, function.__name__) for function in double.FUNCTIONS)


def test_the_double_has_no_attribute_that_the_real_one_lacks():
    for ours, theirs in [(double.ndarray, cupy.ndarray), (double.Device, cupy.cuda.Device)]:
        assert {name for name in vars(ours) if name[0] != "_"} <= set(dir(theirs))


def test_the_validator_and_the_planners_take_real_arrays(monkeypatch):
    """Planning reads no element, so host memory can stand behind the arrays."""
    host = np.zeros(1024, np.uint8)
    memory = cupy.cuda.UnownedMemory(host.ctypes.data, host.nbytes, host, 0)

    def array(offset, strides):
        return cupy.ndarray((4, 4), "float32", cupy.cuda.MemoryPointer(memory, offset), strides)

    monkeypatch.setattr(device, "describe", lambda number: Gpu(80, 108, 163 << 10, 0))
    monkeypatch.setattr(cupy.cuda, "get_current_stream", lambda device_id: double.Stream())
    monkeypatch.setattr(cupy.cuda.runtime, "driverGetVersion", lambda: 12090)
    for name in ("cublas", "cuda"):
        monkeypatch.setattr(registry.load(name), "missing", lambda variant: None)
    a, backwards = array(0, (16, 4)), array(512, (-16, -4))
    assert (explain(a, a.T).tier, explain(a, a.T).path) == ("cublas", "direct")
    assert explain(a, backwards).path == "copy"
    assert explain(a, backwards, tier="cuda").workspace_bytes == 0
    assert "overlaps" in explain(a, backwards, out=array(480, (16, 4))).reason


def test_cupy_reports_a_missing_nvrtc_in_the_way_that_we_catch():
    script = """
from cuda import pathfinder
def absent(name):
    raise pathfinder.DynamicLibNotFoundError(name)
pathfinder.load_nvidia_dynamic_lib = absent
from tiers.gpu import device
print(device.cannot_compile(device.Gpu(80, 1, 0, 0)))
"""
    assert "finds no NVRTC" in subprocess.check_output([sys.executable, "-c", script], text=True)


def test_the_real_cupy_is_recognised():
    assert device.missing() in (None, "CuPy is installed, but finds no CUDA device or no driver")
