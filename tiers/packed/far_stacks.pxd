from tiers.core.product cimport Product
from tiers.packed.batches cimport Batch
from tiers.packed.paths cimport Path


cdef Py_ssize_t touch_size(const Product* product, const Batch* batch, const Path* path) noexcept
cdef void touch(const char* first, Py_ssize_t size) noexcept nogil
