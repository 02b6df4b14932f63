from tiers.core.plan cimport Plan
from tiers.core.problem cimport Problem
from tiers.core.product cimport Product
from tiers.packed.batches cimport Batch
from tiers.packed.paths cimport Path
from tiers.packed.splits cimport Split
from tiers.packed.tables cimport BatchFn, FinishFn, Table

cdef enum:
    MAX_THREADS = 256


cdef class PackedPlan(Plan):
    cdef const Table* table
    cdef Product product  # the problem's, after any transposing and folding (batches.pyx)
    cdef Batch batch
    cdef Path way         # the path. `Plan.path` is only its name.
    cdef BatchFn batch_kernel  # runs in the place of the five loops, on the paths of tiny.pyx
    cdef bint direct      # the kernel is called without the five loops (direct.pyx)
    cdef Py_ssize_t touch_size  # see far_stacks.pyx
    cdef Split tasks
    cdef FinishFn finish  # null if the sums are the result already
    cdef bint hermitian   # the lower triangle is the conjugate of the upper
    cdef double work      # its time, counted in float32 multiply-adds
    cdef bint keeps_b     # a thread packs its columns of b once for the whole batch
    cdef bint transposed, folded, narrowed, fixed_order  # for reasons.pyx
    cdef Py_ssize_t sum_size
    # The buffers of one thread. If sums_bytes is 0, the sums are kept in the result.
    cdef Py_ssize_t a_bytes, b_bytes, sums_bytes
    cdef Py_ssize_t b_block_bytes, sums_rows, sums_stride
    cdef Py_ssize_t part_bytes  # for the sums of each part, if k is cut

    cdef void start_split(self) noexcept
    cdef int share_work(self, int allowed_threads) except -1
    cdef void size_buffers(self, bint sums_in_out) noexcept


cpdef PackedPlan plan_for(Problem problem, variant)
