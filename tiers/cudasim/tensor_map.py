"""A tensor map for anyone's kernel on the simulated GPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiers.gpu.job import Stack, pointer
from tiers.gpu.tensor_map import Layout, addressable, by_columns


class TensorMap:
    """The argument of a `RawKernel` for a ``ptx::TensorMap``: it describes an array to TMA.

    TMA, the copy engine of Hopper GPUs, moves boxes of `lines` rows and 64 columns.

    Parameters
    ----------
    array : ndarray
        A matrix, or a stack of matrices, of a 16-bit dtype. Each row must be contiguous, and begin
        at a multiple of 16 bytes.
    lines : int
        The rows of a box, from 1 to 256.
    swizzle : bool
        Whether a box lies in shared memory with the 128-byte swizzle, which ``wgmma`` needs.
    """

    __module__ = "tiers.cudasim"

    def __init__(self, array: NDArray[Any], lines: int = 64, swizzle: bool = True) -> None:
        if not isinstance(array, np.ndarray) or array.itemsize != 2:
            kind = array.dtype if isinstance(array, np.ndarray) else type(array).__name__
            raise TypeError(f"a tensor map needs an array of a 16-bit dtype, not {kind}.")
        if array.ndim not in (2, 3) or not array.size:
            raise ValueError(f"a tensor map needs 2 or 3 axes, none empty, not {array.shape}.")
        if not 1 <= lines <= 256:
            raise ValueError(f"a box has from 1 to 256 lines, not {lines}.")
        stack = Stack.of(array if array.ndim == 3 else array[None])
        if by_columns(stack) or not addressable(stack):
            raise ValueError(
                "TMA needs contiguous rows that begin at multiples of 16 bytes, but the array has "
                f"strides {array.strides}, and begins {stack.address} bytes past such a multiple."
            )
        self.array = array
        self._bytes = Layout.of(stack, lines, swizzle).for_simulator(pointer(array))

    def __bytes__(self) -> bytes:
        return self._bytes
