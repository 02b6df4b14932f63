"""Decides what ``np.empty`` holds, so that sums which start from it fail on every run alike."""

from contextlib import contextmanager

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport uintptr_t
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memset, strcpy

cimport numpy as cnp

from tiers.core.arrays.allocators cimport PyDataMem_Handler, PyDataMem_SetHandler

cnp.import_array()

# One for each byte. An array needs its handler until it is freed, so they are never deleted.
cdef PyDataMem_Handler handlers[256]


cdef void* filled_malloc(void* byte, size_t size) noexcept nogil:
    cdef void* memory = malloc(size)
    return memset(memory, <int><uintptr_t>byte, size) if memory else NULL


cdef void* plain_calloc(void* byte, size_t count, size_t size) noexcept nogil:
    return calloc(count, size)


cdef void* plain_realloc(void* byte, void* memory, size_t size) noexcept nogil:
    return realloc(memory, size)


cdef void plain_free(void* byte, void* memory, size_t size) noexcept nogil:
    free(memory)


@contextmanager
def littered(unsigned char byte):
    """Inside this block, every byte of an array from ``np.empty`` is `byte`."""
    cdef PyDataMem_Handler* handler = &handlers[byte]
    strcpy(handler.name, "littered")
    handler.version = 1
    handler.allocator.ctx = <void*><uintptr_t>byte
    handler.allocator.malloc, handler.allocator.calloc = filled_malloc, plain_calloc
    handler.allocator.realloc, handler.allocator.free = plain_realloc, plain_free
    usual = PyDataMem_SetHandler(PyCapsule_New(handler, "mem_handler", NULL))
    try:
        yield
    finally:
        PyDataMem_SetHandler(usual)
