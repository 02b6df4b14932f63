from tiers.core.product cimport Product
from tiers.core.parallel.watch cimport Watch
from tiers.packed.batches cimport Batch
from tiers.packed.splits cimport Task
from tiers.packed.tables cimport BatchFn, Family, FinishFn, Table


cdef bint has_few_terms(const Product* product) noexcept
cdef bint arrange_across(Product* product, Batch* batch, const Family* family) except -1
cdef bint arrange_tiny(const Product* product, Batch* batch, const Family* family) noexcept
cdef BatchFn kernel_across(
    const Product* product, const Batch* batch, const Table* table, int sums
) noexcept
cdef void run_batch(
    const Product* first, const Batch* batch, Task task, BatchFn kernel, FinishFn finish,
    Watch* watch,
) noexcept nogil
