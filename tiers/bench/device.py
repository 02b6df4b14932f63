"""Timing on a GPU. A launch returns before its kernel has run, so the GPU must hold the clock."""

import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

from tiers.bench.cases import Array, Operands
from tiers.bench.timing import TICK, Call
from tiers.core.errors import UnsupportedError
from tiers.core.rules import infer_shape
from tiers.dispatch import registry
from tiers.gpu import device


def upload(x: Array) -> Any:
    """Copy `x` to the GPU. Matrices that are column-major stay so, also in a stack."""
    if why := device.lacks_dtype(x.dtype):
        raise UnsupportedError(why)
    if x.ndim > 1 and x.mT.flags.c_contiguous and not x.flags.c_contiguous:
        return device.cupy().asarray(x.mT).swapaxes(-1, -2)
    return device.cupy().asarray(x)


class QueuedCall(Call):
    """A function that queues work on the GPU's default stream."""

    # With several calls in the queue, Python prepares one while the GPU runs another.
    least_count = 5

    def first(self) -> tuple[Any, float]:
        """Warm up, which compiles the kernel, and then time one call."""
        result = self.to_array(self.function())
        return result, max(self.time(1), TICK)

    def time(self, count: int) -> float:
        """Put an event in the stream on either side of the calls, and ask when each was reached."""
        cuda = device.cupy().cuda
        start, end = cuda.Event(), cuda.Event()
        start.record()
        for _ in range(count):
            self.function()
        end.record()
        end.synchronize()
        return float(cuda.get_elapsed_time(start, end)) / 1e3


class DeviceCall(QueuedCall):
    """The function that ``bind(a, b, out)`` returns, given arrays that are on the GPU already."""

    def __init__(self, operands: Operands, bind: Callable[..., Callable[[], Any]]) -> None:
        a, b, out_dtype, bias = operands
        self.cupy = device.cupy()
        self.inputs = {"a": a, "b": b} | ({} if bias is None else {"bias": bias})
        self.uploaded = self._upload()  # A bare call holds only their addresses.
        self.out = self.cupy.empty(infer_shape(a.shape, b.shape), out_dtype)
        super().__init__(bind(**self.uploaded, out=self.out))

    def first(self) -> tuple[Any, float]:
        """Also time the copies, apart from the call."""
        seconds = super().first()[1]
        self.transfer_seconds = min(self._time_transfer() for _ in range(3))
        return self.cupy.asnumpy(self.out), seconds

    def _upload(self) -> dict[str, Any]:
        return {name: upload(x) for name, x in self.inputs.items()}

    def _time_transfer(self) -> float:
        start = time.perf_counter()
        self._upload()
        self.cupy.asnumpy(self.out)  # This waits for the stream, and so for the copies before it.
        return time.perf_counter() - start


class BareCall(DeviceCall):
    """One cuBLAS call with nothing around it, which is what the GPU tiers are measured against."""

    def __init__(self, operands: Operands, threads: int) -> None:
        a, b, out_dtype, bias = operands
        if why := registry.load("cublas").missing(None):
            raise UnsupportedError(why)
        if bias is not None or max(a.ndim, b.ndim) > 2 or out_dtype.kind in "iu":
            raise UnsupportedError("a bare cuBLAS call is one plain product of float matrices")
        self.vendor = import_module("tiers.cublas.vendor")
        super().__init__(operands._replace(a=a.copy("C"), b=b.copy("C")), self.vendor.bare)

    def time(self, count: int) -> float:
        """Hold it to our precision. Left alone, cuBLAS may add partial sums in 16 bits."""
        cublas, handle = self.vendor.library(), self.cupy.cuda.get_cublas_handle()
        usual = cublas.getMathMode(handle)
        cublas.setMathMode(handle, self.vendor.DISALLOW_REDUCED_PRECISION_REDUCTION)
        try:
            return super().time(count)
        finally:
            cublas.setMathMode(handle, usual)
