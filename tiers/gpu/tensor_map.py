"""Tensor maps, which describe a stack of 16-bit matrices to TMA, the copy engine of Hopper GPUs.

TMA moves *boxes*. A box is some lines of 64 elements, where a *line* is a row of a matrix, or a
column if the matrix is transposed. `hopper.cuh` has the instructions that take a tensor map.
"""

from __future__ import annotations

import ctypes
import struct
import sys
from ctypes import c_uint32, c_uint64, c_void_p
from functools import cache
from typing import NamedTuple

from tiers.gpu import device
from tiers.gpu.job import Stack

#: A tensor map's own size, and the elements in a line of a box.
MAP_BYTES, BOX_WIDTH = 128, 64


def by_columns(x: Stack) -> bool:
    """Tell whether the lines of `x` are its columns. One contiguous column is one line."""
    return x.transposed or (x.shape[-2] > 1 and x.strides[-2] == x.itemsize)


def addressable(x: Stack) -> bool:
    """Tell whether TMA can use `x` where it is: its lines must be contiguous and aligned."""
    lines = x.T if by_columns(x) else x
    (*_, count, length), (*_, down, across) = lines.shape, lines.strides
    steps = [step for size, step in zip(lines.shape[:-1], lines.strides, strict=False) if size > 1]
    aligned = all(step >= 0 and step % 16 == 0 for step in (x.address, *steps))
    contiguous = x.itemsize == 2 and (length == 1 or across == 2)
    return aligned and contiguous and (count == 1 or down >= 2 * length)


class Layout(NamedTuple):
    """All that a tensor map holds but the address. Its axes are x along a line, y and z."""

    sizes: tuple[int, int, int]
    #: Of y and z, in bytes.
    strides: tuple[int, int]
    #: Of a box.
    lines: int
    swizzled: bool = True

    @classmethod
    def of(cls, x: Stack, lines: int, swizzled: bool = True) -> Layout:
        """Describe an addressable stack with one batch axis."""
        x = x.T if by_columns(x) else x
        (items, count, length), (item, down, _) = x.shape, x.strides
        # An axis of size 1 may have any stride, but the driver checks it all the same.
        down = down if count > 1 else -(-length // 8) * 16
        item = item if items > 1 else count * down
        return cls((length, count, items), (down, item), lines, swizzled)

    def for_simulator(self, address: int) -> bytes:
        """Return the map as `TensorMap` in cudasim/instructions.h lays it out."""
        fields = (b"cudasim", address, *self.sizes, *self.strides, self.lines, self.swizzled)
        return struct.pack("8sQ3q2q2i", *fields).ljust(MAP_BYTES, b"\0")

    def for_gpu(self, address: int, gpu_id: int) -> bytes:
        """Have the driver encode the map, whose format is not public."""
        cuda = device.cupy().cuda
        cuda.runtime.setDevice(gpu_id)  # The driver needs a context, which a new thread lacks.
        spare = ctypes.create_string_buffer(2 * MAP_BYTES)
        result = ctypes.addressof(spare) + -ctypes.addressof(spare) % 64
        status = driver().cuTensorMapEncodeTiled(
            c_void_p(result),
            1,  # The elements are uint16: TMA only moves bits.
            len(self.sizes),
            c_void_p(address),
            (c_uint64 * 3)(*self.sizes),
            (c_uint64 * 2)(*self.strides),
            (c_uint32 * 3)(BOX_WIDTH, self.lines, 1),
            (c_uint32 * 3)(1, 1, 1),  # Take every element.
            0,  # No interleaving.
            3 if self.swizzled else 0,  # The 128-byte swizzle, or none.
            2,  # The L2 cache fetches 128 bytes at a time.
            0,  # Zeros outside the matrices, not NaN.
        )
        cuda.driver.check_status(status)
        return ctypes.string_at(result, MAP_BYTES)


@cache
def driver() -> ctypes.CDLL:
    """Return NVIDIA's driver. CuPy has no binding for the one function that we need."""
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
