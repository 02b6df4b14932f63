"""Taking in what is not yet a NumPy or CuPy array: lists, and the arrays of other libraries."""

from functools import lru_cache
from typing import Any

import numpy as np

from tiers.core.arrays import devices, dlpack

# np.asarray would drop the mask, wrap the matrix in an object, or compute the whole graph.
REMEDIES = {
    "numpy.ma": "a masked array. Choose a value for the masked entries with {}.filled(0).",
    "scipy.sparse": "a sparse array. Make it dense with {}.toarray().",
    "cupyx.scipy.sparse": "a sparse array. Make it dense with {}.toarray().",
    "sparse": "a sparse array. Make it dense with {}.todense().",
    "dask": "a Dask array. Use tiers.distributed.gemm, or {}.compute().",
}
# DLPack's device types. CUDA's pinned memory is on the host, and its managed memory on the GPU.
ON_HOST, ON_GPU = (1, 3), (2, 13)


def read(x: Any, name: str) -> Any:
    """Return the input `x` as an array. An array of any library is viewed, and not copied."""
    kind: type = type(x)
    if remedy := _remedy(kind):
        raise TypeError(f"{name} is {remedy.format(name)}")
    try:
        array = _view(x, name, writable=False) if _shares_memory(x) else np.asarray(x)
    except TypeError as refusal:
        try:  # A library may convert what it cannot share, as Arrow does its bits of bool.
            array = np.asarray(x.__array__())
        except (AttributeError, TypeError, RuntimeError):
            raise refusal from None
    if array.ndim == 0 and array.dtype.kind in "OSU" and not isinstance(x, (np.ndarray, int)):
        raise TypeError(f"{name} must be an array of numbers, not {kind.__name__}.")
    return array


def write(x: Any, name: str) -> Any:
    """Return an array over the memory of `x`, which is to receive a result."""
    if isinstance(x, np.ndarray):
        return read(x, name)
    if not _shares_memory(x):
        raise TypeError(
            f"{name} must be an array of NumPy or CuPy, or one that offers DLPack, "
            f"not {type(x).__name__}."
        )
    return _view(x, name, writable=True)


@lru_cache(256)
def _remedy(kind: type) -> str | None:
    for base in kind.__mro__:
        for package, remedy in REMEDIES.items():
            if f"{base.__module__}.".startswith(f"{package}."):
                return remedy
    return None


def _shares_memory(x: object) -> bool:
    offers = hasattr(x, "__dlpack__") or hasattr(x, "__cuda_array_interface__")
    return offers and not isinstance(x, np.ndarray)


def _view(x: Any, name: str, writable: bool) -> Any:
    try:
        if hasattr(x, "is_neg") and x.is_neg():  # torch would export it without its sign.
            raise BufferError(f"its negation is pending. Pass {name}.resolve_neg()")
        device = x.__dlpack_device__()[0] if hasattr(x, "__dlpack__") else ON_GPU[0]
        if device in ON_HOST:
            return dlpack.host_view(x, writable)
        if device in ON_GPU:
            return devices.arrays.adopt(x, writable)
        raise BufferError(f"it is on a device ({device!r}) that is neither the host nor CUDA's")
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        use = "shared for writing" if writable else "shared"
        raise TypeError(
            f"{name} is a {type(x).__name__} that cannot be {use}: {str(error).rstrip('.')}."
        ) from error
