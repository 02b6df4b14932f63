"""`@` and `numpy.matmul`, for the operands that are not arrays. Both mean `tiers.gemm`."""

from typing import Any

import numpy as np

from tiers.core import hooks


class MatmulOperators:
    """The base of `Quantized`, `BlockQuantized` and `Prepacked`."""

    __slots__ = ()

    def __matmul__(self: Any, other: Any) -> Any:
        return hooks.package.gemm(self, other)

    def __rmatmul__(self: Any, other: Any) -> Any:
        return hooks.package.gemm(other, self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        """NumPy calls this for ``array @ self``, before `__rmatmul__` has a turn."""
        if ufunc is not np.matmul or method != "__call__":
            return NotImplemented
        if not options:
            return hooks.package.gemm(*operands)
        # `array @= self` also names the axes, and they are the usual ones.
        (out,) = options.get("out", (None,))
        if out is operands[0]:
            options.pop("axes", None)
        return hooks.package.matmul(*operands, **options)
