from tiers.core.product cimport Product
from tiers.packed.batches cimport Batch
from tiers.packed.tables cimport Family


cdef bint orient(
    Product* product, Batch* batch, const Family* family, bint fixed_order, bint folded
) noexcept
