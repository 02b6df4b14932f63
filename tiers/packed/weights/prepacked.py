"""`Prepacked`: a constant operand, kept in the layout in which the micro-kernel reads it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tiers.core.arrays import is_device_array, to_array
from tiers.core.operands.block_layout import aligned_zeros
from tiers.core.operands.block_quantized import BlockQuantized
from tiers.core.operands.pickles import check_pickle_version, reporting_damage
from tiers.core.operands.prepacked import PrepackedOperand
from tiers.core.operands.quantized import Quantization, Quantized
from tiers.core.problem import check_blocks, check_operand
from tiers.core.rules import infer_dtype, read_trans
from tiers.packed.tier import block_sizes, find_exponents

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

PICKLE_VERSION = 1


class Prepacked(PrepackedOperand):
    """A constant operand of `gemm`, packed once by `prepack`. ``x @ w`` is ``gemm(x, w)``.

    It is immutable, so threads may share it. A pickle holds the plain values, which are packed
    again for the CPU that loads them.
    """

    __module__ = "tiers"
    __slots__ = ()

    def __init__(self, x: NDArray[Any] | Quantized | BlockQuantized, side: str) -> None:
        self._quantization, self._exponents = None, (0, 0)
        if isinstance(x, Quantized):
            self._quantization, x = Quantization(x.scale, x.zero_point), x.data
        self._side, self._shape = side, x.shape
        if isinstance(x, BlockQuantized):
            self._values = x
            return
        dtype = x.dtype.newbyteorder("=") if not x.dtype.isnative else x.dtype
        width = block_sizes(dtype)[1]

        # Values keep their dtype, so int8 weights take a byte each and suit any accumulator.
        if side == "a" or x.ndim == 1 or x.shape[-1] <= width:
            self._values = aligned_zeros(x.shape, dtype)
            self._values[...] = x
        else:
            *batch, k, n = x.shape
            self._values = aligned_zeros((*batch, -(-n // width), k, width), dtype)
            for sliver, start in enumerate(range(0, n if x.size else 0, width)):
                self._values[..., sliver, :, : n - start] = x[..., start : start + width]
        self._values.flags.writeable = False
        self._exponents = find_exponents(self._values)

    @property
    def shape(self) -> tuple[int, ...]:
        """The operand's shape, after `trans`."""
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of its values."""
        return self._values.dtype

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        return sum(x.nbytes for x in (self._values, *(self._quantization or ())))

    def unpack(self) -> NDArray[Any] | Quantized | BlockQuantized:
        """Return a copy of the operand, after `trans`: of the type that was packed."""
        x = self._values
        if isinstance(x, BlockQuantized):
            return x  # It is immutable.
        if x.ndim > len(self._shape):
            padded = (*self._shape[:-1], x.shape[-3] * x.shape[-1])
            x = x.swapaxes(-3, -2).reshape(padded)[..., : self._shape[-1]]
        x = x.copy()
        return x if self._quantization is None else Quantized(x, *self._quantization)

    def __getstate__(self) -> dict[str, Any]:
        return {"version": PICKLE_VERSION, "side": self._side, "operand": self.unpack()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_pickle_version("Prepacked", state.get("version", 1), PICKLE_VERSION)
        with reporting_damage("Prepacked"):
            x, side = state["operand"], state["side"]
            if not isinstance(x, np.ndarray | Quantized | BlockQuantized):
                raise TypeError(f"its operand is a {type(x).__name__}.")
            Prepacked.__init__(self, _checked(x, side, False, "its operand"), side)

    def __repr__(self) -> str:
        kind = (
            "quantized " if self._quantization or isinstance(self._values, BlockQuantized) else ""
        )
        return f"Prepacked({kind}{self.dtype} {self._shape}, side={self._side!r})"


def prepack(
    x: ArrayLike | Quantized | BlockQuantized, *, side: str = "b", trans: bool | str = False
) -> Prepacked:
    """Copy a constant operand into the packed tier's layout, so that `gemm` need not.

    Parameters
    ----------
    x : array_like, Quantized or BlockQuantized
        A vector, a matrix or a stack of matrices, on the host. A `BlockQuantized` has the
        kernels' layout already, so it is not copied.
    side : {"b", "a"}
        Which operand of `gemm` it will be.
    trans : bool or {"N", "T", "C"}
        Pack its transpose.

    Examples
    --------
    >>> import numpy as np, tiers
    >>> weights = tiers.prepack(np.ones((100, 3)), trans=True)
    >>> tiers.gemm(np.ones((2, 3)), weights).shape
    (2, 100)
    """
    return Prepacked(_checked(x, side, trans, "x"), side)


def _checked(
    x: ArrayLike | Quantized | BlockQuantized, side: str, trans: bool | str, name: str
) -> NDArray[Any] | Quantized | BlockQuantized:
    """Return `x` after `trans`, if `gemm` could take it on that side."""
    if not isinstance(side, str) or side not in ("a", "b"):
        raise ValueError(f"side must be 'a' or 'b', not {side!r}.")
    if isinstance(x, Prepacked):
        raise TypeError("x is prepacked already. To pack it another way, pass x.unpack().")
    if is_device_array(x):
        raise TypeError("x is a CuPy array, but prepacking is for the CPU. Use cupy.asnumpy(x).")
    letter = "NTC"[read_trans(trans, "trans")]
    if isinstance(x, BlockQuantized):
        check_blocks(x, side, letter != "N", name)
        return x if letter == "N" else x._swap_last_axes()

    def op(array: NDArray[Any]) -> NDArray[Any]:
        array = array.conj() if letter == "C" and array.dtype.kind == "c" else array
        return array.swapaxes(-1, -2) if letter != "N" and array.ndim > 1 else array

    data = x.data if isinstance(x, Quantized) else to_array(x, name)
    infer_dtype(data.dtype, data.dtype, "complex128")  # Refuses a dtype that gemm would.
    if data.ndim == 0:
        raise ValueError(f"{name} is a scalar, but an operand needs at least one axis.")
    if not isinstance(x, Quantized):
        return op(data)
    x = Quantized(op(data), op(x.scale), op(x.zero_point))
    check_operand(x.dtype, x.scale, x.zero_point, -1 if side == "a" or data.ndim == 1 else -2, name)
    return x
