"""A small result of long sums has too few tiles for threads to share, so they share k instead.

Each part of k gives a matrix of sums of its own, and these are added in order at the end. The parts
depend on the shape alone, and one thread uses the same parts, so it gets the same bits as many.
"""

from tiers.core.product cimport ROLE_OUT, address
from tiers.packed.blocking cimport ceil_div, even_step

cdef enum:
    MOST_PARTS = 32
    MOST_BYTES = 4 << 20     # of all the parts' sums
    WORK_PER_PART = 1 << 20  # in float32 multiply-adds: some tens of microseconds
    # A part is at least this many times as long as the result is wide or tall.
    SLENDER = 8
    STREAM_DEPTH = 256  # or this long, for the one row of streams.pyx
    # Parts begin at multiples of this, which suits every kernel's vectors and groups.
    UNIT = 64


cdef void cut_k(PackedPlan plan) noexcept:
    """Cut k into 2, 4, 8 or more parts, if the shape suits that."""
    cdef Py_ssize_t m = plan.product.m, n = plan.product.n, k = plan.product.k, parts = 1
    if plan.batch.count > 1 or plan.work < WORK_PER_PART:
        return
    cdef Py_ssize_t shortest = max(SLENDER * max(m, n), plan.way.blocks.kc)
    if plan.way.kernel == plan.way.family.row_streams:  # Sharing columns would break the streams.
        shortest = min(max(k // 2, UNIT), STREAM_DEPTH)
    cdef double most = min(
        MOST_PARTS, max(plan.work / WORK_PER_PART, 2),  # Two threads start on this much work.
        k // shortest, MOST_BYTES / (<double>m * n * plan.sum_size),
    )
    while 2 * parts <= most:
        parts *= 2
    if parts > 1:
        plan.tasks.k_parts, plan.tasks.k_unit = parts, min(plan.way.blocks.kc, UNIT)
        longest = ceil_div(ceil_div(k, UNIT), parts) * UNIT
        plan.way.blocks.kc = even_step(longest, plan.way.blocks.kc, UNIT)
        # Whole cache lines, so that two threads never write the same one.
        plan.part_bytes = (m * n * plan.sum_size + 127) // 128 * 128


cdef Matrix sums_of_part(PackedPlan plan, char* memory, Py_ssize_t part) noexcept nogil:
    cdef Py_ssize_t size = plan.sum_size
    return Matrix(
        memory + part * plan.part_bytes, plan.product.n * size, size, plan.way.family.sums, 0, 0
    )


cdef void add_parts(PackedPlan plan, char* memory) noexcept nogil:
    """Add each row of every part to the first part's, and finish it."""
    cdef Matrix total = sums_of_part(plan, memory, 0)
    cdef Py_ssize_t n = plan.product.n, i, left, part
    cdef char* row
    for i in range(plan.product.m):
        left = i if plan.tasks.triangle else 0
        row = address(&total, i, left)
        for part in range(1, plan.tasks.k_parts):
            plan.table.add_sums[total.dtype](
                row, row + part * plan.part_bytes, (n - left) * plan.sum_size
            )
        plan.finish(&plan.product, i, left, 1, n - left, row, 0)
    if plan.tasks.triangle:
        plan.table.mirror(&plan.product.matrix[ROLE_OUT], 0, n, plan.hermitian)
