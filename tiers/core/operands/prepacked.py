"""What the validator must know of an operand that a tier has stored in a layout of its own."""

from typing import Any

from numpy.typing import NDArray

from tiers.core.operands.block_quantized import BlockQuantized
from tiers.core.operands.operators import MatmulOperators
from tiers.core.operands.quantized import Quantization


class PrepackedOperand(MatmulOperators):
    """The base of `tiers.Prepacked`, which the packed tier defines and fills in.

    `_values` has the operand's shape, or for b the shape ``(..., slivers, k, width)``, where a
    sliver is `width` neighbouring columns. A `BlockQuantized` lies in slivers already, and is
    itself the `_values`. `_exponents` is the range of floats, as product.h describes it.
    """

    __slots__ = ("_exponents", "_quantization", "_shape", "_side", "_values")
    _exponents: tuple[int, int]
    _quantization: Quantization | None
    _shape: tuple[int, ...]
    _side: str
    _values: NDArray[Any] | BlockQuantized

    def _check_use(self, side: str, transposed: bool) -> None:
        if side != self._side:
            raise ValueError(
                f"{side} was prepacked with side={self._side!r}. "
                f"Pack it for this side with prepack(x, side={side!r})."
            )
        if transposed:
            raise ValueError(
                f"trans_{side} cannot transpose a Prepacked. Use prepack(x, trans=True) instead."
            )
