from tiers.core.product cimport Product
from tiers.packed.paths cimport Path


cdef void prefer_streams(Path* path, const Product* product, bint b_ready) noexcept
