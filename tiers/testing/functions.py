"""Someone's own matrix product, in whichever of the usual forms they wrote it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Function:
    """A ``call(a, b)`` that returns the product, or a ``call(a, b, c)`` that writes it into c."""

    call: Callable[..., Any]
    name: str
    writes: bool = False
    #: It is C or CUDA, and gets only addresses. So its matrices are float32 and contiguous, and c
    #: holds anything at first. Any other function gets a c of zeros, and may add to it.
    raw: bool = False
    #: Where a CUDA kernel runs: "gpu", on CuPy's arrays, or "simulator", on NumPy's.
    device: str = "cpu"

    @classmethod
    def of(cls, call: Callable[..., Any]) -> "Function":
        """Wrap a Python function. It writes if it cannot be called without a third argument."""
        if isinstance(call, Function):
            return call
        name = str(getattr(call, "__name__", None) or type(call).__name__)
        return cls(call, name, writes=_accepts(call, 3) and not _accepts(call, 2))

    def __call__(self, a: Any, b: Any, c: Any = None) -> Any:
        """Return the product. One that writes it gets `c`, or else a new array."""
        if not self.writes:
            return self.call(a, b)
        if c is None:
            shape = (*a.shape[:-1], b.shape[-1])
            c = (np.empty_like if self.raw else np.zeros_like)(a, shape=shape, order="C")
        returned = self.call(a, b, c)
        return returned if getattr(returned, "ndim", 0) else c  # as in `return c + a @ b`


def _accepts(call: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(call).bind(*range(count))
    except (TypeError, ValueError):  # A compiled function may have no signature.
        return False
    return True


def from_lists(result: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    """Turn a product that is a list of rows into an array. Python's numbers have no dtype."""
    if not isinstance(result, list | tuple):
        return result
    array = np.array(result)
    if array.size == 0 and array.shape == shape[:1]:  # [] does not say how long its rows are.
        array = array.reshape(shape) if 0 in shape else array
    if dtype.kind in "iu" and all(type(x) is int for x in np.array(result, object).flat):
        # Python's integers grow without limit, where the dtype's wrap.
        array = (np.array(result, object) % 2**64).astype(np.uint64).reshape(array.shape)
    return array.astype(dtype) if array.dtype.kind != "c" or dtype.kind == "c" else array
