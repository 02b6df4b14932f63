from tiers.core.product cimport Product
from tiers.packed.paths cimport Path


cdef bint try_narrow(Path* path, const Product* product, bint b_ready) noexcept
cdef bint try_few_sums(Path* path, const Product* product, bint b_ready) noexcept
