# The part of plan.h that Cython uses.

from tiers.core.parallel.watch cimport Watch
from tiers.core.product cimport DT_COUNT, Axis, Exponents, Product
from tiers.packed.lesson.contract cimport BlockSizes, KernelFn, Operand, PackFn, Region


cdef extern from "tiers/packed/plan/plan.h" nogil:
    enum:
        MAX_THREADS, MAX_PATHS

    ctypedef struct Cpu:
        Py_ssize_t l1, l2, l3, work_per_thread, colliding_rows, far_rows, prefetched_item
        Py_ssize_t followed_rows, strassen_side
        bint streams_short_types, overlaps_prepacked, prefetches_in_kernel, touches_stacks
        bint bfloat16_pairs, matrix_unit, uneven

    ctypedef struct Path:
        const char* name
        const char* why

    ctypedef struct Family:
        const char* name
        int mr, nr, a_bytes, b_bytes
        KernelFn tile, whole_tile
        const Path* paths

    ctypedef struct Isa:
        bint (*make_plan)(Decisions*) except *
        Family usual[DT_COUNT]
        void (*find_exponents)(const Operand*, Py_ssize_t, Py_ssize_t, Py_ssize_t, Exponents*)
        double (*peak[DT_COUNT])(Py_ssize_t rounds) noexcept nogil

    ctypedef struct Batch:
        Py_ssize_t count
        int rank
        Axis* axes

    ctypedef struct Split:
        Py_ssize_t row_parts, col_parts, k_parts
        bint triangle

    ctypedef struct Task:
        Py_ssize_t first, stop
        Region region

    ctypedef struct Packing:
        PackFn pack
        int copy

    ctypedef struct Cuts:
        Py_ssize_t row_unit, col_unit, shortest_part

    # In Cython, `Plan` is the Python class that every tier's plans derive from.
    ctypedef struct Decisions "Plan":
        Product product
        Batch batch
        const Isa* isa
        const Cpu* cpu
        const Path* path
        const Family* family
        int sums, epilogue, max_threads, threads
        bint out_is_c, symmetric, hermitian, may_round, may_use_strassen, fixed_order, forced
        bint tile_by_tile, prefetches, keeps_b, transposed, folded, small_integers
        int levels
        unsigned paths_off
        void* items
        KernelFn kernel
        Packing a, b
        BlockSizes sizes
        Split tasks
        double work
        Py_ssize_t a_bytes, b_bytes, sums_bytes, part_bytes, workspace_bytes
        const char* kernel_name
        const char** declined

    const Family* cheapest(const Isa* isa, int sums, int a, int b, int result, Py_ssize_t n)
    void share_work(Decisions* plan, Cuts cuts) except *
    void size_buffers(Decisions* plan)
    Py_ssize_t task_count(const Split* split)
    Task task_at(const Split* split, Py_ssize_t index)
    void run_loops(const Decisions*, const Task*, char* buffers, char* parts, Watch*)
    void run_items(const Decisions*, const Task*, Watch*)
    void add_parts(const Decisions* plan, char* parts)
