"""What `numpy.matmul` does around the product: choosing a dtype, casting, `axes` and `out`."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tiers.core.arrays import is_self_overlapping, to_array, to_out
from tiers.core.operands.operators import MatmulOperators
from tiers.core.rules import as_dtype, infer_dtype, infer_shape
from tiers.dispatch import gemm
from tiers.gpu.arrays import temporaries_beside
from tiers.interop.labels import aligned

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]


def matmul(
    product: Callable[[Array, Array, DType, Array | None, str], Array],
    a: Any,
    b: Any,
    out: Any,
    dtype: Any,
    tier: str,
    axes: Any,
    casting: str,
    order: Any,
    signature: Any,
) -> Any:
    """Apply the rules around ``product(a, b, dtype, out, tier)``."""
    keep_array = out is ...
    if isinstance(out, tuple):
        if len(out) != 1:
            raise ValueError(f"out is a tuple of {len(out)}, but matmul has one result.")
        (out,) = out
    elif keep_array:
        out = None
    if isinstance(a, MatmulOperators) or isinstance(b, MatmulOperators):
        if axes is not None or signature is not None:
            raise TypeError("axes and signature do not apply to a Prepacked or Quantized operand.")
        return gemm(a, b, out=out, out_dtype=dtype, tier=tier)

    a, b = aligned(a, b)
    a, b = to_array(a, "a"), to_array(b, "b")
    target = None if out is None else to_out(out, "out")
    if dtype is not None:
        if signature is not None:
            raise TypeError("pass dtype or signature, not both.")
        signature = (None, None, dtype if isinstance(dtype, type) else as_dtype(dtype))
    loop = loop_for(a.dtype, b.dtype, None if target is None else target.dtype, signature, casting)
    a, b = cast_to_fit(a, loop), cast_to_fit(b, loop)
    order = order_of_result(order, a, b)

    core = (a.ndim > 1) + (b.ndim > 1)  # the axes of the result that are not batch axes
    if axes is not None:
        a_axes, b_axes, result_axes = _read_axes(axes, a.ndim, b.ndim)
        a, b = _to_end(a, a_axes), _to_end(b, b_axes)
        target = None if target is None else _to_end(target, result_axes)

    if target is None:
        is_copied = order == "F" or (order == "C" and axes is not None)
        with temporaries_beside(a if is_copied else None):
            result = product(a, b, loop, None, tier)
        if result.dtype.type is not loop.type:  # gemm does not tell long long from long.
            result = result.view(loop)
        if axes is not None:
            result = np.moveaxis(result, range(-core, 0), result_axes)
        result = result.copy(order) if is_copied else result
        return result if result.ndim or keep_array else result[()]

    if target.ndim < core:
        # NumPy then reads a as a stack of vectors, and b too if that is not enough.
        a = a[..., None, :]
        b = b[..., None] if target.ndim == 0 and b.ndim > 1 else b
    shape = infer_shape(a.shape, b.shape)
    if target.shape == shape and target.dtype == loop and not is_self_overlapping(target):
        product(a, b, loop, target, tier)
    else:
        _check_repeats(target.shape, shape, min(core, target.ndim))
        with temporaries_beside(a):
            target[...] = product(a, b, loop, None, tier)
    return out


def loop_for(
    a: DType, b: DType, out: DType | None = None, signature: Any = None, casting: Any = "same_kind"
) -> DType:
    """Return the dtype in which NumPy would multiply, if `gemm` takes it and the operands."""
    infer_dtype(a, b, np.complex128)
    fixed = {} if signature is None else {"signature": signature}
    loop = np.matmul.resolve_dtypes((a, b, out), casting=casting, **fixed)[2]
    infer_dtype(loop, loop, np.complex128)
    return loop


def common_dtype(*dtypes: DType) -> DType:
    """Return `numpy.result_type`. It has none for bfloat16 and some others, but `matmul` has."""
    try:
        return np.result_type(*dtypes)
    except np.exceptions.DTypePromotionError:
        return np.result_type(*(np.float32 if x.name == "bfloat16" else x for x in dtypes))


def cast_to_fit(x: Array, dtype: DType) -> Array:
    """Cast `x` only if `dtype` cannot hold its values, since `gemm` widens them as it reads."""
    if x.dtype == dtype or np.can_cast(x.dtype, dtype):
        return x
    distinct = x[(*(slice(None if stride else 1) for stride in x.strides), ...)]
    with temporaries_beside(x):
        return np.broadcast_to(distinct.astype(dtype), x.shape)


def order_of_result(order: Any, *operands: Array) -> Any:
    """Read NumPy's `order`, and return "C", "F" or "K"."""
    if order is not None and not isinstance(order, str):
        raise TypeError(f"order must be a str, not {type(order).__name__}.")
    letter = "K" if order is None else order.upper()
    if letter not in ("C", "F", "A", "K"):
        raise ValueError(f"order must be 'C', 'F', 'A' or 'K', not {order!r}.")
    if letter == "A":
        return "F" if all(x.flags.f_contiguous for x in operands) else "C"
    return letter


def _read_axes(axes: Any, a_rank: int, b_rank: int) -> list[tuple[int, ...]]:
    """Return the axes that hold the matrix or vector in a, in b and in the result."""
    if not isinstance(axes, list):
        raise TypeError(f"axes must be a list, not {type(axes).__name__}.")
    counts = [min(a_rank, 2), min(b_rank, 2), (a_rank > 1) + (b_rank > 1)]
    found = [x if isinstance(x, tuple) else (x,) for x in axes]
    if [len(x) for x in found] != counts:
        raise ValueError(f"axes is {axes}, but must name {counts} axes of a, b and the result.")
    return found


def _to_end(x: Array, axes: tuple[int, ...]) -> Array:
    return np.moveaxis(x, axes, range(-len(axes), 0))


def _check_repeats(out: tuple[int, ...], result: tuple[int, ...], core: int) -> None:
    """`out` may repeat the result along batch axes, and lack those of size 1."""
    padded = (1,) * (len(result) - len(out)) + out
    sizes = zip(reversed(padded), reversed(result), strict=False)
    if not all(x == size or (size == 1 and i >= core) for i, (x, size) in enumerate(sizes)):
        raise ValueError(f"out has shape {out}, but the result's is {result}.")
