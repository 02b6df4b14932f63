"""Matrices framed by sentinels, which show a read or a write that strays outside."""

import math
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

LAYOUTS = ("contiguous", "padded", "column-major", "strided", "reversed")
# Sentinels before and after the matrix: as many as the widest row of a tile.
GUARD = 128
GUARD_ROWS = 32
SENTINEL = 91


class Frame:
    """Holds a copy of `values` as `array`: in `layout`, in the memory of `xp`, NumPy or CuPy.

    Around an input lies NaN, which spoils every sum that reads it. Around an `output` lies a
    number, since adding to a NaN would leave no trace. A `raw` matrix is for C, which may stray by
    whole rows, so it has more sentinels. `sentinel` and `guard` choose their value and number.
    With `by_columns`, it is the transpose of the matrix that has the layout.
    """

    def __init__(
        self,
        values: NDArray[Any],
        layout: str,
        xp: ModuleType = np,
        *,
        output: bool = False,
        raw: bool = False,
        by_columns: bool = False,
        sentinel: float | None = None,
        guard: int = 0,
    ) -> None:
        *batch, rows, cols = (values.mT if by_columns else values).shape
        stored, self._index = {
            "contiguous": ((rows, cols), np.s_[..., :, :]),
            "padded": ((rows + 2, cols + 3), np.s_[..., 1:-1, 1:-2]),
            "column-major": ((cols, rows + 1), np.s_[..., :, :-1]),
            "strided": ((rows, 2 * cols), np.s_[..., :, ::2]),
            "reversed": ((rows, cols), np.s_[..., ::-1, ::-1]),
        }[layout]
        self._shape, self._transposed = (*batch, *stored), by_columns != (layout == "column-major")
        if sentinel is None:
            sentinel = SENTINEL if output or values.dtype.kind in "iu" else np.nan
        self._guard = guard or GUARD + raw * GUARD_ROWS * cols
        self._before = np.full(math.prod(self._shape) + 2 * self._guard, sentinel, values.dtype)
        if raw and output and values.dtype.kind == "f":
            # Even adding 0 changes a bit of a signalling NaN, which is the next after inf.
            self._before[:] = np.inf
            self._before.view(f"u{values.itemsize}")[:] += 1
        self._view(self._before)[...] = values
        self._memory, self._output = xp.array(self._before), output
        if raw and xp is np:  # Misaligned, so that aligned loads fail on every run alike.
            self._memory = aligned(self._before, 64, past=16)
        self.array = self._view(self._memory)

    def _view(self, memory: Any) -> Any:
        matrix = memory[self._guard : -self._guard].reshape(self._shape)[self._index]
        return matrix.swapaxes(-1, -2) if self._transposed else matrix

    def intact(self) -> bool:
        """Tell whether all that must not change, the sentinels and an input, is as it was."""
        after = to_host(self._memory)
        if self._output:
            self._view(self._before)[...] = self._view(after)
        return np.array_equal(after.view(np.uint8), self._before.view(np.uint8))


def aligned(x: NDArray[Any], multiple: int, past: int = 0) -> NDArray[Any]:
    """Copy `x`, in C order, to an address that is `past` bytes after a multiple of `multiple`."""
    memory = np.empty(x.nbytes + multiple, np.uint8)
    copy: NDArray[Any] = np.ndarray(
        x.shape, x.dtype, memory, (past - memory.ctypes.data) % multiple
    )
    copy[...] = x
    return copy


def to_host(x: Any) -> NDArray[Any]:
    """Return a NumPy array, from a CuPy array or from anything that NumPy can read."""
    return np.asarray(x.get() if hasattr(x, "__cuda_array_interface__") else x)
