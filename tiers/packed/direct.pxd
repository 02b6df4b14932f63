from tiers.core.parallel.watch cimport Watch
from tiers.packed.planner cimport PackedPlan
from tiers.packed.splits cimport Task


cdef bint is_direct(PackedPlan plan) noexcept
cdef void run_direct(PackedPlan plan, Task task, Watch* watch) noexcept nogil
