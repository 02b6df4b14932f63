from tiers.core.parallel.watch cimport Watch
from tiers.packed.planner cimport PackedPlan
from tiers.packed.splits cimport Task


cdef void run_task(
    PackedPlan plan, Task task, char* buffers, char* parts, Watch* watch
) noexcept nogil
