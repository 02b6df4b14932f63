"""A stand-in for CuPy: two GPUs whose memory is the host's, and whose kernels run on cudasim.

It is strict where the real one is. NumPy cannot read its arrays, a kernel or cuBLAS may touch only
live memory of the current GPU, and new memory holds NaN. `toolchain/test_real_cupy.py` compares it
with the real CuPy.
"""

import json
import sys
import tempfile
import threading
import time
import weakref
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from gpu import cublas_double, driver_double, lt_double
from tiers import cublas
from tiers.cublas import lt
from tiers.cudasim import compiler
from tiers.cudasim.launch import Buffer, launch
from tiers.gpu import cache, nvrtc, runner, tensor_map
from tiers.gpu import device as gpu_device

ALIGNMENT = 512  # That of CuPy's memory pool.
#: The most shared memory of a block, in KB, for each compute capability from the V100's up.
SHARED_KB = {"70": 96, "75": 64, "80": 163, "86": 99, "89": 99, "90": 227, "100": 227, "120": 99}


def gpus(*quick, slow=tuple(SHARED_KB)):
    """Return the values of the `cupy` fixture. Those that are not `quick` are marked as slow."""
    doubles = [
        pytest.param(x, id=f"sm{x}", marks=[pytest.mark.slow] * (x not in quick))
        for x in dict.fromkeys((*quick, *slow))
    ]
    return doubles if gpu_device.missing() else [*doubles, "hardware"]


def on(*quick, **options):
    """Choose the GPUs of a test that has the `cupy` fixture."""
    return pytest.mark.parametrize("cupy", gpus(*quick, **options), indirect=True)


def is_old(cupy):
    """Tell whether the GPU is like a T4 or a V100, with no paths and no bfloat16 in cuBLAS."""
    return int(cupy.cuda.Device().compute_capability) < 80


class Stream:
    """Work runs at once, except in a capture: that keeps the work, for its graph to run."""

    def __init__(self, null=False, non_blocking=False):
        self.ptr, self._captured, self._owned = 0 if null else id(self), None, []

    def __enter__(self):
        state.thread.streams.append(self)
        return self

    def __exit__(self, *error):
        state.thread.streams.pop()

    def is_capturing(self):
        return self._captured is not None

    def begin_capture(self):
        self._captured = []

    def end_capture(self):
        steps, owned, self._captured, self._owned = self._captured, self._owned, None, []
        return SimpleNamespace(launch=lambda: [step() for step in steps], memory=owned)

    def _queue(self, step):
        return self._captured.append(step) if self.is_capturing() else step()


def get_current_stream(device_id=-1):
    return state.thread.streams[-1]


class PerThread(threading.local):
    def __init__(self):
        self.devices, self.streams, self.allocators = [0], [Stream(null=True)], [from_pool]


class State:
    """What the two GPUs are, and what has happened on them."""

    def __init__(self, capabilities):
        self.capabilities, self.thread = capabilities, PerThread()
        self.memory, self.lock = weakref.WeakSet(), threading.Lock()
        self.launches = []  # (GPU, source, grid)
        self.compiled = []
        self.from_pool = 0  # How many allocations CuPy's pool has made.

    @property
    def current(self):
        return self.thread.devices

    def buffers(self):
        with self.lock:
            mine = [memory for memory in self.memory if memory.device_id == self.current[-1]]
        return [memory.bytes for memory in mine]


state = None


class Device:
    def __init__(self, device=None):
        self.id = state.current[-1] if device is None else device

    @property
    def compute_capability(self):
        return state.capabilities[self.id]

    @property
    def attributes(self):
        shared = SHARED_KB[self.compute_capability]
        return {"MultiProcessorCount": 4, "MaxSharedMemoryPerBlockOptin": shared << 10}

    def __enter__(self):
        state.current.append(self.id)
        return self

    def __exit__(self, *error):
        state.current.pop()

    def __eq__(self, other):
        return self.id == other.id

    def __repr__(self):
        return f"<CUDA Device {self.id}>"


class Memory:
    def __init__(self, size):
        spare = np.full(size + 2 * ALIGNMENT, 0xFF, np.uint8)
        self.bytes = spare[-spare.ctypes.data % ALIGNMENT :][:size]
        self.ptr, self.device_id = self.bytes.ctypes.data, state.current[-1]
        with state.lock:
            state.memory.add(self)


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr = mem, mem.ptr + offset

    def __add__(self, offset):
        return MemoryPointer(self.mem, self.ptr - self.mem.ptr + offset)


class ndarray:
    def __init__(self, shape, dtype=float, memptr=None, strides=None, order="C"):
        assert np.dtype(dtype).isnative and order in "CF"
        if memptr is None:
            memptr = alloc(int(np.prod(shape)) * np.dtype(dtype).itemsize)
        self.data = memptr
        if np.prod(shape):
            self._host = np.ndarray(
                shape, dtype, memptr.mem.bytes, memptr.ptr - memptr.mem.ptr, strides, order
            )
        else:
            self._host = np.empty(shape, dtype)
        for name in ("shape", "strides", "dtype", "size", "ndim", "nbytes"):
            setattr(self, name, getattr(self._host, name))

    def _like(self, host):
        """Wrap what NumPy made of `_host`: a view, or else the copy that `reshape` makes."""
        if not host.size:
            return asarray(host)
        if np.may_share_memory(host, self._host):
            pointer = self.data + (host.ctypes.data - self.data.ptr)
            return ndarray(host.shape, host.dtype, pointer, host.strides)
        return compute(lambda x: x.reshape(host.shape), self)

    @property
    def device(self):
        return Device(self.data.mem.device_id)

    @property
    def __cuda_array_interface__(self):
        return {"shape": self.shape, "data": (self.data.ptr, False)}

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    def __array_ufunc__(self, ufunc, method, *inputs):
        return compute(getattr(ufunc, method), *inputs)

    def __array_function__(self, func, types, args, kwargs):
        """NumPy hands these functions to CuPy's of the same name."""
        return FUNCTIONS[func](*args, **kwargs)

    def __bool__(self):
        return bool(self.get())

    def __eq__(self, other):
        return compute(np.equal, self, other)

    __hash__ = None

    def __getitem__(self, index):
        index = index if isinstance(index, tuple) else (index,)
        # With an ellipsis, one element is an array too, as in CuPy.
        return self._like(self._host[index if ... in index else (*index, ...)])

    def __setitem__(self, index, value):
        self._use(), value._use()
        # The step holds addresses only, and so does not keep the memory alive.
        ends = [(weakref.ref(x.data.mem), x._host) for x in (self, value)]

        def step():
            assert all(memory() for memory, _ in ends), "a copy uses memory that has been freed"
            ends[0][1][index] = ends[1][1]

        get_current_stream()._queue(step)

    def _use(self):
        """CuPy's own kernels need the array's GPU to be current, and its elements aligned."""
        if self.device != Device():
            raise ValueError(
                f"The array is on {self.device}, but the current device is {Device()}."
            )
        assert (
            not self.size
            or np.gcd.reduce([self.data.ptr, *self.strides]) % self.dtype.itemsize == 0
        )

    @property
    def T(self):
        return self._like(self._host.T)

    def swapaxes(self, axis1, axis2):
        return self._like(self._host.swapaxes(axis1, axis2))

    def reshape(self, *shape):
        return self._like(self._host.reshape(*shape))

    def squeeze(self):
        return self._like(self._host.squeeze())

    def transpose(self, *axes):
        return self._like(self._host.transpose(*axes))

    def any(self):
        return compute(np.any, self)

    def astype(self, dtype, order="K", casting=None, subok=None, copy=True):
        if not copy and self._host.astype(dtype, order, copy=False) is self._host:
            return self
        result = ndarray(self.shape, dtype, order="F" if order == "F" else "C")
        result[...] = self
        return result

    def copy(self, order="C"):
        return self.astype(self.dtype, order)

    def get(self):
        assert not get_current_stream().is_capturing(), "the host cannot wait during a capture"
        return self._host.copy()


def empty(shape, dtype=float):
    return ndarray(shape, dtype)


def empty_like(prototype, dtype=None, order="K", subok=None, shape=None):
    shape = prototype.shape if shape is None else shape
    return ndarray(shape, dtype or prototype.dtype, order="F" if order == "F" else "C")


def compute(function, *args):
    """Queue `function` as one of CuPy's own kernels, whose result is a new array."""
    hosts = [x._host if isinstance(x, ndarray) else x for x in args]
    quietly = np.errstate(all="ignore")(lambda: np.asarray(function(*hosts)))
    example = quietly()
    result = ndarray(example.shape, example.dtype)
    used = [weakref.ref(x.data.mem) for x in (result, *args) if isinstance(x, ndarray)]
    target = result._host

    def step():
        assert all(memory() for memory in used), "a kernel uses memory that has been freed"
        target[...] = quietly()

    get_current_stream()._queue(step)
    return result


def from_pool(size):
    state.from_pool += 1
    return MemoryPointer(Memory(size), 0)


def malloc_async(size):
    """In a capture the graph owns the memory, whatever becomes of the pointer."""
    memory = Memory(size)
    if get_current_stream().is_capturing():
        get_current_stream()._owned.append(memory)
    return MemoryPointer(memory, 0)


def alloc(size):
    return state.thread.allocators[-1](size)


@contextmanager
def using_allocator(allocator=None):
    state.thread.allocators.append(allocator)
    try:
        yield
    finally:
        state.thread.allocators.pop()


def matmul(x1, x2):
    return asarray(x1._host @ x2._host)


def zeros(shape, dtype=float):
    return asarray(np.zeros(shape, dtype))


def asarray(a, dtype=None):
    if isinstance(a, ndarray):
        return a
    a = np.asarray(a, dtype)
    result = ndarray(a.shape, a.dtype.newbyteorder("="))
    result._host[...] = a
    return result


def array(obj, dtype=None):
    return asarray(asnumpy(obj), dtype)


def asnumpy(a):
    return a.get() if isinstance(a, ndarray) else np.asarray(a)


def broadcast_to(array, shape):
    return array._like(np.broadcast_to(array._host, shape))


FUNCTIONS = {
    np.asarray: asarray,
    np.broadcast_to: broadcast_to,
    np.count_nonzero: partial(compute, np.count_nonzero),
    np.einsum: lambda *operands, dtype=None: compute(partial(np.einsum, dtype=dtype), *operands),
    np.empty_like: empty_like,
    np.may_share_memory: lambda a, b: np.may_share_memory(a._host, b._host),
    np.moveaxis: lambda a, *axes: a._like(np.moveaxis(a._host, *axes)),
}


def as_strided(x, shape=None, strides=None):
    return ndarray(shape, x.dtype, x.data, strides)


def run_kernel(code, name, grid, block, args, shared_mem):
    assert type(grid) is type(block) is type(args) is tuple
    if any(isinstance(arg, np.ndarray) and arg.size != 1 for arg in args):
        raise TypeError("a NumPy array is passed by value, and must have one element")
    if get_current_stream().is_capturing():
        again = partial(run_kernel, code, name, grid, block, args, shared_mem)
        return get_current_stream()._queue(again)
    state.launches.append((Device().id, code, grid))
    args = [arg._host if isinstance(arg, ndarray) else arg for arg in args]
    memory = [Buffer.of("an allocation", x) for x in state.buffers()]
    launch(compiler.compile_kernel(code, name), grid, block, args, shared_mem, memory)


class RawKernel:
    def __init__(self, code, name, options=()):
        assert type(code) is str and type(options) is tuple
        self.code, self.name = code, name

    def __call__(self, grid, block, args):
        run_kernel(self.code, self.name, grid, block, args, 0)


class Nvrtc:
    """Its machine code is the source and the options, for `Module` to hand to the simulator."""

    NVRTCError = RuntimeError

    def getVersion(self):
        return (12, 9)

    def getSupportedArchs(self):
        return tuple(map(int, SHARED_KB))

    def createProgram(self, src, name, headers, include_names):
        return {"code": src}

    def compileProgram(self, prog, options):
        prog["options"] = options
        state.compiled.append(prog)

    def getCUBIN(self, prog):
        return json.dumps(prog).encode()

    def getProgramLog(self, prog):
        return ""

    def destroyProgram(self, prog):
        pass


class Module:
    def load(self, cubin):
        self.program, self.device = json.loads(cubin), Device()
        (architecture,) = (x for x in self.program["options"] if x.startswith("-arch="))
        assert architecture.rstrip("a") == f"-arch=sm_{self.device.compute_capability}"

    def get_function(self, name):
        return Function(self, name)


class Function:
    def __init__(self, module, funcname):
        self.module, self._name, self.ptr = module, funcname, SimpleNamespace(shared=48 << 10)

    def __call__(self, grid, block, args, shared_mem=0):
        assert self.module.device == Device(), "a function belongs to the GPU that loaded it"
        assert shared_mem <= self.ptr.shared, "more shared memory than the function was allowed"
        run_kernel(self.module.program["code"], self._name, grid, block, args, shared_mem)


def funcSetAttribute(f, attribute, value):
    assert attribute == 8 and value <= Device().attributes["MaxSharedMemoryPerBlockOptin"]
    f.shared = value


class Event:
    def record(self, stream=None):
        self.time = time.perf_counter()

    def synchronize(self):
        self.reached = self.time


def get_elapsed_time(start_event, end_event):
    return 1e3 * (end_event.reached - start_event.time)


def build():
    """Return the module."""
    cupy = ModuleType("cupy")
    cupy.__version__ = "14.0.0"
    for member in (ndarray, RawKernel, empty, zeros, array, asarray, asnumpy, broadcast_to, matmul):
        setattr(cupy, member.__name__, member)
    cupy.empty_like = empty_like
    cupy.lib = SimpleNamespace(stride_tricks=SimpleNamespace(as_strided=as_strided))
    cupy.cuda = SimpleNamespace(
        Device=Device,
        Event=Event,
        Stream=Stream,
        alloc=alloc,
        malloc_async=malloc_async,
        using_allocator=using_allocator,
        get_current_stream=get_current_stream,
        get_device_id=lambda: Device().id,
        Module=Module,
        nvrtc=Nvrtc(),
        driver=SimpleNamespace(
            funcSetAttribute=funcSetAttribute, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES=8
        ),
        get_elapsed_time=get_elapsed_time,
        is_available=lambda: bool(state.capabilities),
        get_cublas_handle=lambda: 1000 + Device().id,
        cublas=cublas_double.Library(
            lambda: state.buffers(), lambda: 1000 + Device().id, get_current_stream, Device
        ),
        runtime=SimpleNamespace(
            getDeviceProperties=lambda device: {"name": b"Test double"},
            runtimeGetVersion=lambda: 12090,
            driverGetVersion=lambda: 12040,
        ),
    )
    cupy.cuda.driver.check_status = driver_double.check_status
    cupy.cuda.runtime.setDevice = driver_double.setDevice
    return cupy


def forget_the_gpu():
    """Empty the product's caches, which count on there being one CuPy for the life of a process."""
    modules = (gpu_device, cache, runner, cublas, lt)
    for member in (x for module in modules for x in vars(module).values()):
        if hasattr(member, "cache_clear"):
            member.cache_clear()


@contextmanager
def installed(capabilities=("80", "90")):
    """Make ``import cupy`` give the double, and yield it. `cupy.state` says what it has done."""
    real = sys.modules.get("cupy")
    with (
        mock.patch.object(sys.modules[__name__], "state", State(capabilities)),
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(nvrtc, "cache_folder", lambda: Path(folder)),
        mock.patch.object(tensor_map, "driver", lambda: driver_double),
    ):
        forget_the_gpu()
        sys.modules["cupy"] = cupy = build()
        cupy.state, cupy.lt = state, lt_double.Library(cupy.cuda.cublas, get_current_stream)
        try:
            with mock.patch.multiple(lt, library=lambda: cupy.lt, is_installed=lambda: True):
                yield cupy
        finally:
            forget_the_gpu()
            sys.modules.pop("cupy", None)
            if real is not None:
                sys.modules["cupy"] = real
