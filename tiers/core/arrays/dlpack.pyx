"""Viewing another library's host array through DLPack, the protocol for sharing memory.

`numpy.from_dlpack` cannot serve: it has no bfloat16, and makes some writable arrays read-only.
"""

from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

import sys

import numpy as np

from tiers.core.rules import as_dtype


# These two structs are laid out as version 1 of the protocol says.
cdef struct Tensor:
    char* data
    int32_t device_type, device_id, rank
    uint8_t type_code, bits
    uint16_t lanes
    int64_t* shape
    int64_t* strides  # in elements, or NULL for C order
    uint64_t byte_offset


cdef struct VersionedTensor:
    uint32_t major, minor
    void* context
    void* deleter
    uint64_t flags
    Tensor tensor


cdef enum:
    READ_ONLY = 1, COPIED = 2

# The protocol's type codes.
cdef dict KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
cdef dict DTYPES = {}


cdef class Memory:
    """What NumPy makes an array of. It holds the capsule, which frees the tensor when it goes."""

    cdef object capsule
    cdef readonly dict __array_interface__


def host_view(x, bint writable):
    """Return a NumPy array over the memory of `x`, or raise BufferError."""
    cdef Memory memory = Memory.__new__(Memory)
    try:
        memory.capsule = x.__dlpack__(max_version=(1, 0))
    except TypeError:  # Before version 1 there was no such argument.
        memory.capsule = x.__dlpack__()
    why = unwritable(x, memory.capsule)
    if writable and why:
        raise BufferError(why)

    cdef const VersionedTensor* versioned = versioned_in(memory.capsule)
    cdef const Tensor* tensor = &versioned.tensor if versioned else (
        <Tensor*>PyCapsule_GetPointer(memory.capsule, "dltensor")
    )
    dtype = dtype_of(tensor)
    shape, strides = tuple([tensor.shape[axis] for axis in range(tensor.rank)]), None
    if 0 in shape:
        return np.empty(shape, dtype)
    if tensor.data == NULL:
        raise BufferError("it has no memory")
    if tensor.strides != NULL:
        strides = tuple([tensor.strides[axis] * tensor.bits // 8 for axis in range(tensor.rank)])
    memory.__array_interface__ = {
        "version": 3,
        "data": (<size_t>tensor.data + tensor.byte_offset, why is not None),
        "typestr": dtype.str,
        "shape": shape,
        "strides": strides,
    }
    array = np.asarray(memory)
    return array if array.dtype is dtype else array.view(dtype)  # No typestr means bfloat16.


def unwritable(x, capsule):
    """Say why a result may not go into the memory that `x` has exported as `capsule`."""
    cdef const VersionedTensor* versioned = versioned_in(capsule)
    if versioned:
        if versioned.flags & COPIED:
            return "it exports a copy, in which the result would be lost"
        return "it is read-only" if versioned.flags & READ_ONLY else None
    # Such a capsule has no flags, and jax uses it for arrays that must never change.
    for name in "__cuda_array_interface__", "__array_interface__":
        if interface := getattr(x, name, None):
            return "it is read-only" if interface["data"][1] else None
    if isinstance(x, getattr(sys.modules.get("torch"), "Tensor", ())):  # Before torch 2.9.
        return None
    return "it may be read-only, which its DLPack, older than version 1, cannot tell"


cdef const VersionedTensor* versioned_in(capsule) except? NULL:
    if not PyCapsule_IsValid(capsule, "dltensor_versioned"):
        return NULL
    versioned = <VersionedTensor*>PyCapsule_GetPointer(capsule, "dltensor_versioned")
    if versioned.major != 1:
        raise BufferError(f"it speaks version {versioned.major} of DLPack, not version 1")
    return versioned


cdef object dtype_of(const Tensor* tensor):
    key = tensor.type_code, tensor.bits, tensor.lanes
    if key not in DTYPES:
        name = f"{KINDS.get(tensor.type_code)}{tensor.bits}".replace("bool8", "bool")
        try:
            DTYPES[key] = as_dtype(name if tensor.lanes == 1 else f"{name}x{tensor.lanes}")
        except TypeError:
            raise BufferError(f"gemm has no dtype for DLPack's (code, bits, lanes) {key}") from None
    return DTYPES[key]
