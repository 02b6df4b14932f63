"""CuPy's arrays, as `tiers.core.hooks` asks for them. Only `adopt` imports CuPy."""

import sys
from contextlib import nullcontext
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np

from tiers.core.arrays import unwritable
from tiers.core.rules import as_dtype


def is_array(x: object) -> bool:
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(x, cupy.ndarray)


def adopt(x: Any, writable: bool) -> Any:
    try:
        cupy = import_module("cupy")
    except ImportError as error:
        raise BufferError("it is on a GPU. Install gemm-tiers[cuda12] or [cuda13]") from error
    # Either way, CuPy orders its current stream after the producer's.
    if hasattr(x, "__dlpack__"):
        return cupy.from_dlpack(_if_writable(x) if writable else x)

    interface = x.__cuda_array_interface__
    address, read_only = interface["data"]
    if writable and read_only:
        raise BufferError("it is read-only")
    # The interface has no name for bfloat16, which torch gives as two raw bytes.
    raw = interface["typestr"][1:] == "V2"
    if raw:
        x = SimpleNamespace(owner=x, __cuda_array_interface__={**interface, "typestr": "<u2"})
    array = cupy.asarray(x)
    if array.size and array.data.ptr != address:
        raise BufferError("it is not on the current GPU. Make its GPU current")
    if raw:
        from tiers.gpu.device import lacks_dtype

        if why := lacks_dtype(as_dtype("bfloat16")):
            raise BufferError(why)
        return cupy.ndarray(array.shape, as_dtype("bfloat16"), array.data, array.strides)
    return array


def _if_writable(x: Any) -> Any:
    """Wrap `x`, to look at its capsule on the way to CuPy, which ignores the flags in it."""

    def export(**options: Any) -> object:
        capsule = x.__dlpack__(**options)
        if why := unwritable(x, capsule):
            raise BufferError(why)
        return capsule

    return SimpleNamespace(__dlpack__=export, __dlpack_device__=x.__dlpack_device__)


def view(x: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    return sys.modules["cupy"].ndarray(shape, x.dtype, x.data, strides)


def to_host(x: Any) -> Any:
    """Return `x` as a NumPy array. A view that repeats its elements is not expanded."""
    if not is_array(x):
        return x
    reaches = [(n - 1) * stride for n, stride in zip(x.shape, x.strides, strict=True)]
    low, span = sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + x.dtype.itemsize
    if span >= x.nbytes:
        return x.get()
    memory = sys.modules["cupy"].ndarray((span,), "u1", x.data + low).get()
    return np.ndarray(x.shape, x.dtype, memory, -low, x.strides)


def empty(beside: Any, shape: tuple[int, ...], dtype: Any, temporary: bool) -> Any:
    with beside.device, temporaries() if temporary else nullcontext():
        return sys.modules["cupy"].ndarray(shape, dtype)


def temporaries() -> Any:
    """Return a context for allocating memory that is freed before the GPU has used it.

    CuPy's pool gives freed memory only to later work of the same stream, so it usually serves. But
    a CUDA graph, be it CuPy's or torch's, would write there at each replay. So during a capture the
    memory comes from CUDA, which makes the allocation and the release steps of the graph.
    """
    cuda = sys.modules["cupy"].cuda
    capturing = cuda.get_current_stream().is_capturing()
    return cuda.using_allocator(cuda.malloc_async) if capturing else nullcontext()


def temporaries_beside(x: object) -> Any:
    """Return that context if `x` is on a GPU. Nothing made in it may outlive the call."""
    return temporaries() if is_array(x) else nullcontext()


def is_captured(x: object) -> bool:
    """Tell whether work on `x` would go into a CUDA graph, so that nobody can see its result."""
    return is_array(x) and sys.modules["cupy"].cuda.get_current_stream().is_capturing()
