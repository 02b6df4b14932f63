# Viewing another library's host array through DLPack, the protocol for sharing memory.
# `numpy.from_dlpack` cannot serve: it has no bfloat16, and makes some writable arrays read-only.

import sys

from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from tiers.core.rules cimport as_dtype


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


def host_view(x, bint writable):
    """Return a NumPy array over the memory of `x`, or raise BufferError."""
    try:
        capsule = x.__dlpack__(max_version=(1, 0))
    except TypeError:  # Before version 1 there was no such argument.
        capsule = x.__dlpack__()
    why = unwritable(x, capsule)
    if writable and why:
        raise BufferError(why)

    cdef const VersionedTensor* versioned = versioned_in(capsule)
    cdef const Tensor* tensor = &versioned.tensor if versioned else (
        <Tensor*>PyCapsule_GetPointer(capsule, "dltensor")
    )
    shape, strides = tuple([tensor.shape[axis] for axis in range(tensor.rank)]), ()
    if tensor.data == NULL and 0 not in shape:
        raise BufferError("it has no memory")
    if tensor.strides != NULL and 0 not in shape:
        strides = tuple([tensor.strides[axis] * tensor.bits // 8 for axis in range(tensor.rank)])
    # The capsule frees the tensor when it goes.
    address = <size_t>tensor.data + tensor.byte_offset
    return array_at(address, dtype_in(tensor), shape, strides, why is None, capsule)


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


cdef cnp.dtype dtype_in(const Tensor* tensor):
    name = f"{KINDS.get(tensor.type_code)}{tensor.bits}".replace("bool8", "bool")
    try:
        return as_dtype(name if tensor.lanes == 1 else f"{name}x{tensor.lanes}")
    except TypeError:
        key = tensor.type_code, tensor.bits, tensor.lanes
        raise BufferError(f"gemm has no dtype for DLPack's (code, bits, lanes) {key}") from None
