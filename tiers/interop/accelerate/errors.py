"""Which products NumPy must do itself, so that a program gets NumPy's floating-point warnings.

NumPy warns of the flags that the CPU raised during its loop. The flags of our kernels would not do:
some come from padding, and others stay in other threads. So we discard them, and leave to NumPy's
loop every product that might raise a flag which `numpy.errstate` does not ignore.

An overflow or an invalid operation leaves an infinity or a NaN in the result, so we look there.
An underflow leaves no trace, except in float16, where only the final rounding can cause one.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiers.core.plain import distinct
from tiers.interop.einsum.overflow import largest_part


def may_overflow(a: NDArray[Any], b: NDArray[Any]) -> bool:
    """Tell whether a result that is not finite has any other cause than NaNs in `a` and `b`."""
    modes = np.geterr()
    if modes["over"] == modes["invalid"] == "ignore":
        return False
    # 4 covers the two products in each part of a complex term, and the rounding of the sum.
    bound = 4 * a.shape[-1] * _largest(distinct(a)) * _largest(distinct(b))
    return not bound < float(np.finfo(a.dtype).max)


def may_have_underflowed(result: NDArray[Any]) -> bool:
    """Tell whether rounding to this float16 result may have lost digits below the normal range."""
    magnitudes = result.view(np.uint16) & 0x7FFF
    return bool((magnitudes <= np.finfo(np.float16).tiny.view(np.uint16)).any())


def _largest(x: NDArray[Any]) -> float:
    """Quiet NaNs raise no flag, and are left out."""
    with np.errstate(all="ignore", invalid="raise"):
        try:
            x.sum()  # A signalling NaN raises here, as it would in the product.
        except FloatingPointError:
            return np.inf
    return largest_part(x, only_finite=False)
