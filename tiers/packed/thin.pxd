from tiers.core.product cimport Product
from tiers.packed.paths cimport Path


cdef bint try_dots(Path* path, const Product* product, bint b_ready) noexcept
cdef bint try_overlap(Path* path, const Product* product) noexcept
cdef bint try_stream(Path* path, const Product* product, bint b_ready) noexcept
