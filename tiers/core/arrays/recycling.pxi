# Keeping the memory of a few freed results, for the next results of the same size.
#
# Windows gives a large block back to the system when it is freed, and must then clear and map each
# page of the next one. That can take longer than the product. The other systems keep such blocks.

import sys

from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from libc.string cimport memmove, strcpy

from tiers.core.arrays.allocators cimport (
    PyDataMem_DefaultHandler, PyDataMem_GetHandler, PyDataMem_Handler, PyDataMem_SetHandler,
)

RECYCLES = sys.platform == "win32"

cdef extern from "numpy/arrayobject.h":
    object PyArray_Empty(int rank, cnp.npy_intp* shape, cnp.dtype dtype, int fortran)

cdef enum:
    SMALLEST = 32 << 10  # bytes
    MOST_BYTES = 64 << 20
    MOST_BLOCKS = 8

cdef struct Block:
    void* memory
    size_t size

# The oldest comes first. NumPy holds the GIL when it allocates or frees an array.
cdef Block kept[MOST_BLOCKS]
cdef size_t kept_count = 0, kept_bytes = 0


cdef void* remove(size_t index) noexcept nogil:
    global kept_count, kept_bytes
    cdef Block block = kept[index]
    kept_count, kept_bytes = kept_count - 1, kept_bytes - block.size
    memmove(kept + index, kept + index + 1, (kept_count - index) * sizeof(Block))
    return block.memory


cdef void* take(void* context, size_t size) noexcept nogil:
    cdef size_t index
    for index in reversed(range(kept_count)):
        if kept[index].size == size:
            return remove(index)
    return usual.allocator.malloc(context, size)


cdef void keep(void* context, void* memory, size_t size) noexcept nogil:
    global kept_count, kept_bytes
    if not SMALLEST <= size <= MOST_BYTES:
        usual.allocator.free(context, memory, size)
        return
    while kept_count == MOST_BLOCKS or kept_bytes + size > MOST_BYTES:
        oldest_size = kept[0].size
        usual.allocator.free(context, remove(0), oldest_size)
    kept[kept_count] = Block(memory, size)
    kept_count, kept_bytes = kept_count + 1, kept_bytes + size


cdef PyDataMem_Handler* usual = <PyDataMem_Handler*>PyCapsule_GetPointer(
    <object>PyDataMem_DefaultHandler, "mem_handler"
)
cdef PyDataMem_Handler handler = usual[0]
strcpy(handler.name, "gemm_tiers")
handler.allocator.malloc, handler.allocator.free = take, keep
cdef object recycler = PyCapsule_New(&handler, "mem_handler", NULL)


cdef cnp.ndarray empty(int rank, cnp.npy_intp* shape, cnp.dtype dtype):
    """Like `numpy.empty`. An allocator that the user has chosen is left to do its work."""
    cdef bint swaps = (
        cnp.PyArray_MultiplyList(shape, rank) * dtype.itemsize >= SMALLEST and RECYCLES
        and PyDataMem_GetHandler() is <object>PyDataMem_DefaultHandler
    )
    if swaps:
        PyDataMem_SetHandler(recycler)
    try:
        Py_INCREF(dtype)  # NumPy steals this reference.
        return PyArray_Empty(rank, shape, dtype, False)
    finally:
        if swaps:
            PyDataMem_SetHandler(<object>PyDataMem_DefaultHandler)
