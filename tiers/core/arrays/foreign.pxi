# Taking in an operand or an `out`: lists, and the arrays of any library.

from functools import lru_cache

import numpy as np

from tiers.core import hooks

# np.asarray would drop the mask, wrap the matrix in an object, or compute the whole graph.
cdef dict REMEDIES = {
    "numpy.ma": "a masked array. Choose a value for the masked entries with {}.filled(0).",
    "scipy.sparse": "a sparse array. Make it dense with {}.toarray().",
    "cupyx.scipy.sparse": "a sparse array. Make it dense with {}.toarray().",
    "sparse": "a sparse array. Make it dense with {}.todense().",
    "dask": "a Dask array. Use tiers.distributed.gemm, or {}.compute().",
}
# DLPack's device types. CUDA's pinned memory is on the host, and its managed memory on the GPU.
cdef tuple ON_HOST = (1, 3), ON_GPU = (2, 13)


def is_device_array(x):
    """Tell whether `x` is an array on a GPU."""
    return hooks.device_arrays().is_array(x)


cpdef object to_array(object x, str name):
    """Return `x` as a plain array of NumPy or CuPy. Another library's is viewed, and not copied."""
    if type(x) is cnp.ndarray or is_device_array(x):
        return x
    if remedy := remedy_for(type(x)):
        raise TypeError(f"{name} is {remedy.format(name)}")
    try:
        array = shared_view(x, name, False) if offers_memory(x) else np.asarray(x)
    except TypeError as refusal:
        try:  # A library may convert what it cannot share, as Arrow does its bits of bool.
            array = np.asarray(x.__array__())
        except (AttributeError, TypeError, RuntimeError):
            raise refusal from None
    if array.ndim == 0 and array.dtype.kind in "OSU" and not isinstance(x, (cnp.ndarray, int)):
        raise TypeError(f"{name} must be an array of numbers, not {type(x).__name__}.")
    return array


def to_out(x, str name):
    """Like `to_array`, for an array that is to be written: it is never a copy."""
    if isinstance(x, cnp.ndarray) or is_device_array(x):
        return to_array(x, name)
    if offers_memory(x):
        return shared_view(x, name, True)
    raise TypeError(
        f"{name} must be an array of NumPy or CuPy, or one that offers DLPack, "
        f"not {type(x).__name__}."
    )


@lru_cache(256)
def remedy_for(kind):
    for base in kind.__mro__:
        for package, remedy in REMEDIES.items():
            if f"{base.__module__}.".startswith(f"{package}."):
                return remedy


cdef bint offers_memory(object x) except -1:
    offers = hasattr(x, "__dlpack__") or hasattr(x, "__cuda_array_interface__")
    return offers and not isinstance(x, cnp.ndarray)


cdef object shared_view(object x, str name, bint writable):
    try:
        if hasattr(x, "is_neg") and x.is_neg():  # torch would export it without its sign.
            raise BufferError(f"its negation is pending. Pass {name}.resolve_neg()")
        device = x.__dlpack_device__()[0] if hasattr(x, "__dlpack__") else ON_GPU[0]
        if device in ON_HOST:
            return host_view(x, writable)
        if device in ON_GPU:
            return hooks.device_arrays().adopt(x, writable)
        raise BufferError(f"it is on a device ({device!r}) that is neither the host nor CUDA's")
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        use = "shared for writing" if writable else "shared"
        raise TypeError(
            f"{name} is a {type(x).__name__} that cannot be {use}: {str(error).rstrip('.')}."
        ) from error
