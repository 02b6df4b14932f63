"""NumPy's plain einsum sums whole terms, and we make *intermediates*: the product of a pair, or the
sum within one operand. Those may leave a dtype's range where no term does.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy._core.multiarray import c_einsum

from tiers.gpu.arrays import is_captured, temporaries_beside, to_host
from tiers.interop.einsum.steps import cast, copy, sum_type
from tiers.interop.einsum.tensors import Tensor
from tiers.interop.ufunc_rules import Array, DType

#: By character code, a dtype with a larger range.
WIDER = {"f": "d", "d": "g", "F": "D", "D": "G"}
#: On Windows and on Apple's Arm CPUs, a long double is a double.
HAS_LONG_DOUBLE = np.finfo(np.longdouble).max > np.finfo(np.double).max
#: No intermediate of this many float16 operands can leave the range of float32.
SAFE_IN_FLOAT32 = 4


def may_overflow(operands: list[Tensor], result: Tensor) -> bool:
    """Tell whether a sum in several steps may have an intermediate that is at risk."""
    labels = [label for x in (*operands, result) for label in x.strides]
    if result.dtype.char == "e" and len(operands) <= SAFE_IN_FLOAT32:
        return False
    is_lone = any(labels.count(x) == 1 for x in labels)
    return sum_type(result.dtype).char in WIDER and (len(operands) > 2 or is_lone)


def fill_in_range(
    result: Array,
    subscripts: str,
    arrays: list[Array],
    fill: Callable[[], list[Array]],
    evaluate: Callable[..., Array],
) -> None:
    """Call `fill`, and if that seems to have left the range, `evaluate` again in a wider dtype.

    `fill` returns the intermediates from which it made the result.
    """
    code = sum_type(result.dtype).char
    if code in "fF" and is_captured(result):  # There will be no result to look at.
        with temporaries_beside(result):
            return copy(evaluate(subscripts, arrays, None, WIDER[code]), result)
    last = fill()
    watched = last if 0 < 2 * sum([x.size for x in last]) < result.size else [result]
    if is_captured(result) or not any(map(_is_suspect, watched)):
        return
    on_host = [to_host(x) for x in arrays]  # A GPU has no type wider than float64.
    if _can_leave_range(on_host, result.dtype, only_finite=True):
        if code in "fF" or HAS_LONG_DOUBLE:
            again = evaluate(subscripts, on_host, None, WIDER[code])
        else:
            again = c_einsum(subscripts, *on_host, dtype=np.dtype(code), casting="unsafe")
        result[...] = np.asarray(cast(again, result.dtype), like=result)


def may_differ(result: Array, arrays: list[Array]) -> bool:
    """Tell whether NumPy's infinities, NaNs or zeros may be other than those of `result`."""
    return _is_suspect(result) and _can_leave_range(arrays, result.dtype, only_finite=False)


def _is_suspect(x: Array) -> bool:
    """Tell whether it looks as if an intermediate had overflowed, or underflowed to nothing."""
    is_finite = np.count_nonzero(np.isfinite(x)) == x.size
    return x.size > 0 and not (is_finite and (x[(0,) * x.ndim] or x.any()))


def _can_leave_range(arrays: list[Array], dtype: DType, only_finite: bool) -> bool:
    """No intermediate exceeds the product of its operands' sums of magnitudes."""
    largest, limits = [largest_part(x, only_finite) for x in arrays], np.finfo(sum_type(dtype))
    most = math.prod(max(2 * x.size * y, 1) for x, y in zip(arrays, largest, strict=True))
    least = math.prod(x for x in largest if 0 < x < 1)
    return most > float(limits.max) or least < float(limits.tiny / limits.eps)


def largest_part(x: Array, only_finite: bool, where: Array | bool = True) -> float:
    """Return the largest magnitude of a real or imaginary part. NaNs are left out."""
    if x.dtype.kind == "c":
        return max(largest_part(x.real, only_finite), largest_part(x.imag, only_finite))
    found = max(abs(float(f.reduce(x, None, initial=0, where=where))) for f in (np.fmin, np.fmax))
    return largest_part(x, False, np.isfinite(x)) if only_finite and found == math.inf else found
