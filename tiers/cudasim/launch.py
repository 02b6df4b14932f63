"""Launching a compiled kernel on the simulated GPU, under the rules of a real one."""

from __future__ import annotations

import ctypes
import dataclasses
import itertools
import math
import operator
import os
import threading
from collections.abc import Iterable, Sequence
from ctypes import c_char_p, c_int, c_size_t, c_uint, c_void_p
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tiers.cudasim import trace
from tiers.cudasim.compiler import KernelError, runtime
from tiers.cudasim.tensor_map import TensorMap
from tiers.cudasim.traffic import Traffic, counting

MAX_GRID, MAX_BLOCK, MAX_THREADS = (2**31 - 1, 65_535, 65_535), (1024, 1024, 64), 1024
# A block gets the first without asking, and at most the second on Hopper.
DEFAULT_SHARED_BYTES, MAX_SHARED_BYTES = 48 << 10, 227 << 10
PAUSED, FINISHED, FAILED = range(3)


class Buffer(ctypes.Structure):
    """Memory that a kernel may use."""

    _fields_ = (("name", c_char_p), ("begin", c_size_t), ("end", c_size_t), ("writable", c_int))

    @classmethod
    def of(cls, name: str, x: np.ndarray[Any, Any]) -> Buffer:
        begin, end = byte_bounds(x)
        return cls(name.encode(), begin, end if x.size else begin, x.flags.writeable)


class _Launch(ctypes.Structure):
    _fields_ = (
        *(("entry", c_void_p), ("arguments", c_void_p)),
        *(("grid", c_uint * 3), ("block", c_uint * 3), ("dynamic_shared_bytes", c_size_t)),
        *(("buffers", c_void_p), ("buffer_count", c_size_t), ("counts", c_void_p)),
        ("tracing", c_int),
    )


class _Parameter(ctypes.Structure):
    _fields_ = (("pointer", c_int), ("kind", c_int), ("size", c_int))


def _free_the_gpu() -> None:
    global _gpu
    _gpu = threading.Lock()


# There is one simulated GPU. In a forked child, the thread that had it is gone.
_gpu = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free_the_gpu)


def launch(
    kernel: ctypes.CDLL,
    grid: Sequence[int],
    block: Sequence[int],
    args: Sequence[Any],
    shared_mem: int = 0,
    memory: Iterable[Buffer] = (),
) -> None:
    """Run `kernel` to its end. It may use the arrays in `args`, and `memory`."""
    values, buffers = _arguments(kernel, args)
    pointers = (c_void_p * len(values))(*(value.ctypes.data for value in values))
    entry = ctypes.cast(kernel.simulator_entry, c_void_p)
    run_grid(entry, ctypes.addressof(pointers), grid, block, shared_mem, [*buffers, *memory])


def run_grid(
    entry: c_void_p | int,
    arguments: int,
    grid: Sequence[int],
    block: Sequence[int],
    shared_mem: int,
    buffers: Sequence[Buffer],
) -> None:
    """Have each thread call the function at `entry` with the address `arguments`."""
    grid, block = _dim3("grid", grid, MAX_GRID), _dim3("block", block, MAX_BLOCK)
    if math.prod(block) > MAX_THREADS:
        raise ValueError(f"the block {block} has more than {MAX_THREADS} threads.")
    if not 0 <= shared_mem <= MAX_SHARED_BYTES:
        raise ValueError(f"shared_mem must be from 0 to {MAX_SHARED_BYTES}, not {shared_mem}.")

    table = (Buffer * len(buffers))(*buffers)
    counts = dict.fromkeys((field.name for field in dataclasses.fields(Traffic)), 0)
    counters = np.zeros(len(counts), np.uint64)
    traced = trace.tracing.get()
    described = _Launch(
        *(entry, arguments),
        *(grid, block, shared_mem, ctypes.addressof(table), len(table)),
        counters.ctypes.data if counting.get() or traced is not None else None,
        traced is not None,
    )
    with _gpu:
        runtime().simulator_start(ctypes.byref(described))
        while (status := runtime().simulator_run()) == PAUSED:
            pass  # Python looks for Ctrl-C here.
        if traced is not None:
            traced += trace.of_last_launch()
        if status == FAILED:
            raise KernelError(runtime().simulator_failure().decode(errors="replace"))
    for traffic in counting.get():
        for name, count in zip(counts, counters.tolist(), strict=True):
            setattr(traffic, name, getattr(traffic, name) + count)


def _dim3(name: str, sizes: Sequence[int], limits: tuple[int, ...]) -> tuple[int, ...]:
    if not isinstance(sizes, tuple) or not 1 <= len(sizes) <= 3:
        raise TypeError(f"{name} must be a tuple of one to three sizes, not {sizes!r}.")
    full = (*map(operator.index, sizes), 1, 1)[:3]
    if not all(1 <= size <= limit for size, limit in zip(full, limits, strict=True)):
        raise ValueError(f"the {name} {sizes} must lie between (1, 1, 1) and {limits}.")
    return full


def _arguments(kernel: ctypes.CDLL, args: Sequence[Any]) -> tuple[list[Any], list[Buffer]]:
    """Return the bytes of each argument, and the arrays among them.

    A GPU takes whatever bytes it is given, and computes nonsense. Here a wrong type is an error.
    """
    kernel.simulator_parameters.restype = ctypes.POINTER(_Parameter)
    parameters = list(itertools.takewhile(lambda p: p.size, kernel.simulator_parameters()))
    if len(args) != len(parameters):
        raise TypeError(f"the kernel takes {len(parameters)} arguments, but got {len(args)}.")

    values, buffers = [], []
    for nth, (arg, parameter) in enumerate(zip(args, parameters, strict=True)):
        if isinstance(arg, TensorMap):
            buffers.append(Buffer.of(f"args[{nth}]", arg.array))
            arg = np.void(bytes(arg))
        kind, value = chr(parameter.kind), np.asarray(arg)
        wanted = {"f": "float", "i": "int"}.get(kind, "a struct of ") + str(8 * parameter.size)
        wanted += " bits" * (kind == "V")
        same = value.itemsize == parameter.size and value.dtype.kind in {"i": "iub"}.get(kind, kind)
        if parameter.pointer:
            if not isinstance(arg, np.ndarray) or arg.dtype.hasobject or (kind == "f" and not same):
                wanted = f"an array of {wanted}" if kind == "f" else "an array"
                raise TypeError(f"args[{nth}] must be {wanted}, not {_describe(arg)}.")
            buffers.append(Buffer.of(f"args[{nth}]", arg))
            value = np.array(arg.ctypes.data, np.uintp)
        # CuPy passes a Python int as 64 bits, whose first bytes serve a narrower integer too.
        elif value.size != 1 or not (same or (type(arg) is int and kind == "i")):
            remedy = "" if kind == "V" else f" Pass numpy.{wanted}(...)."
            raise TypeError(f"args[{nth}] must be {wanted}, not {_describe(arg)}.{remedy}")
        values.append(value)
    return values, buffers


def _describe(arg: Any) -> str:
    return f"an array of {arg.dtype}" if isinstance(arg, np.ndarray) else type(arg).__name__
