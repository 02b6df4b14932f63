"""The packed tier's plan: a family of kernels, a path, a split between threads, and buffers."""

from tiers.core.parallel.threads import OPENMP

cimport cython
from cpython.mem cimport PyMem_Free
from libc.string cimport memcpy

from tiers.core.problem cimport Problem
from tiers.core.product cimport (
    COMPLEX, DT_FLOAT32, INTEGER, ROLE_A, ROLE_B, ROLE_B_ZERO, ROLE_OUT, Matrix, itemsize, kind,
)
from tiers.core.parallel.threads cimport default_threads
from tiers.packed.batches cimport fold, read_batch
from tiers.packed.blocking cimport (
    BUFFER_LIMIT, blocks_for, ceil_div, depth_for_l1, even_step, round_down,
)
from tiers.packed.direct cimport is_direct
from tiers.packed.far_stacks cimport touch_size
from tiers.packed.long_k cimport cut_k
from tiers.packed.loops cimport Blocks
from tiers.packed.narrowing cimport narrowest
from tiers.packed.orientation cimport orient
from tiers.packed.packing cimport pack_rows
from tiers.packed.paths cimport ACROSS, DOTS, NARROW, PACKED, SCALARS, STREAM, TINY, Path, PathName
from tiers.packed.paths cimport choose_path
from tiers.packed.reasons cimport put_in_words
from tiers.packed.splits cimport Task, refine, share, split_name, task_at, task_count, widest
from tiers.packed.tables cimport (
    Family, Variant, find, has_epilogue, padded_row_bytes, usual_family,
)
from tiers.packed.tiny cimport arrange_across, arrange_tiny, has_few_terms, kernel_across
from tiers.packed.weights cimport drop_zero_point, try_weights

cdef enum:
    # The unit of work is the time of a float32 multiply-add, in vectors of this many bytes.
    WIDEST_VECTOR = 64
    # Waking a thread takes a few microseconds, so each must be given work for about ten.
    WORK_PER_THREAD = 1 << 19
    # A float32 that is only fetched takes about as long as this many multiply-adds.
    FETCH_COST = 8
    # Cores seldom run at one speed. Tasks of this size are small enough to even that out.
    WORK_PER_TASK = 1 << 23


def plan(Problem problem, variant):
    """Plan `problem` on the named variant, or on the best one. A string is a refusal."""
    if problem.on_device:
        return "it runs on the CPU, and these are CuPy arrays"
    if problem.compute is not None and problem.compute != "int8":
        return f"it has no compute={problem.compute!r} mode"
    return plan_for(problem, variant)


cpdef PackedPlan plan_for(Problem problem, variant):
    cdef Variant chosen = find(variant)
    cdef PackedPlan plan = PackedPlan.__new__(PackedPlan)
    plan.tier, plan.split, plan.threads = chosen.name, "none", 1
    cdef Product* product = &plan.product
    memcpy(product, &problem.product, sizeof(Product))  # An assignment would copy it twice.
    if product.m == 0 or product.n == 0 or product.k == 0 or problem.batch_count == 0:
        plan.path, plan.reason = "empty", "there is nothing to multiply"
        return plan

    # reproducible=True fixes the order of a sum's terms. Integer sums are exact in any order.
    cdef bint fixed_order = problem.reproducible and kind(problem.sum_type) != INTEGER
    # It also needs multiply-adds that round once, even if only the epilogue is in floats.
    if problem.reproducible and kind(problem.epilogue_type) != INTEGER and not chosen.fused:
        chosen = find(None) if find(None).fused else find("emulated")
    plan.table = &chosen.table
    # The paths of tiny.pyx have their own order of summation, and compute no triangles.
    cdef bint may_be_tiny = not (fixed_order or takes_triangle(problem, product, fixed_order))
    may_be_tiny &= not product.block_format.bits
    if may_be_tiny and problem.batch_count == 1 and has_few_terms(product):
        plan.way.name, plan.batch_kernel = SCALARS, plan.table.scalars[problem.sum_type]
        plan.finish = plan.table.finish[problem.sum_type][problem.sum_type]
        return plan

    read_batch(problem, &plan.batch)
    fold(product, &plan.batch)
    plan.way.family = chosen.cheapest(
        problem.sum_type, product.matrix[ROLE_A].dtype, product.matrix[ROLE_B].dtype,
        product.matrix[ROLE_OUT].dtype, min(product.m, product.n),
    )
    if may_be_tiny and arrange_across(product, &plan.batch, plan.way.family):
        plan.batch_kernel = kernel_across(product, &plan.batch, plan.table, problem.sum_type)
        plan_items(plan, problem, ACROSS)
    elif may_be_tiny and arrange_tiny(product, &plan.batch, plan.way.family):
        plan.batch_kernel = plan.table.items[problem.sum_type]
        plan_items(plan, problem, TINY)
    else:
        plan_loops(plan, problem, chosen, fixed_order)
    return plan


cdef int plan_items(PackedPlan plan, Problem problem, PathName name) except -1:
    """Plan a batch for a kernel of tiny.pyx. Threads share whole items."""
    cdef Product* product = &plan.product
    plan.way.name, plan.way.blocks = name, Blocks(product.m, product.n, product.m, product.k, 1)
    plan.finish = plan.table.finish[problem.sum_type][problem.sum_type]
    plan.start_split()
    plan.tasks.row_unit, plan.tasks.col_unit = product.m, product.n
    plan.share_work(problem.max_threads)
    return 0


cdef int plan_loops(PackedPlan plan, Problem problem, Variant chosen, bint fixed_order) except -1:
    """Plan a product that the five loops will run."""
    cdef Product* product = &plan.product
    cdef Path* path = &plan.way
    cdef bint folded = plan.batch.count != problem.batch_count
    cdef bint triangle = False
    cdef const Family* family
    if problem.sum_type == DT_FLOAT32:
        drop_zero_point(product, &plan.batch)
    cdef bint weights = try_weights(
        path, product, plan.table, problem.compute is not None, fixed_order
    )
    if not weights:
        plan.transposed = orient(product, &plan.batch, path.family, fixed_order, folded)
        triangle = takes_triangle(problem, product, fixed_order)
        family = narrowest(chosen, product, &plan.batch, path.family)
        plan.narrowed = family != path.family
        choose_path(path, product, family, fixed_order, triangle)
    family = path.family
    plan.start_split()
    plan.tasks.triangle, plan.hermitian = triangle, triangle and problem.hermitian
    if not triangle and (path.name == DOTS or path.name == STREAM and product.m == 1):
        plan.tasks.col_unit = 16  # These have no slivers, so threads can share more evenly.
    if not (fixed_order or weights):
        cut_k(plan)

    # The kernels write their sums straight into the result if they can. `problem.in_place` means
    # that out is c, whose values the epilogue has yet to read.
    cdef const Matrix* out = &product.matrix[ROLE_OUT]
    cdef bint sums_in_out = (
        itemsize(out.dtype) == plan.sum_size and not out.swapped and not problem.in_place
        and (out.col_stride == plan.sum_size or product.n == 1)
        and not path.sums_apart and not plan.part_bytes
    )
    if family.sums != problem.epilogue_type or has_epilogue(product) or not sums_in_out:
        plan.finish = plan.table.finish[family.sums][problem.epilogue_type]

    plan.share_work(problem.max_threads)
    # A panel of a that meets many blocks of b repays packing, even if it could be read in place.
    if path.name == PACKED and not path.copies_a and widest(&plan.tasks) > 12 * path.blocks.nc:
        path.pack_a, path.copies_a = pack_rows, True
        if product.matrix[ROLE_A].col_stride != family.a_bytes:
            path.pack_a = family.pack_rows
    plan.size_buffers(sums_in_out or plan.part_bytes > 0)
    plan.direct, plan.touch_size = is_direct(plan), touch_size(product, &plan.batch, path)
    plan.folded, plan.fixed_order = plan.batch.count != problem.batch_count, fixed_order
    return 0


cdef bint takes_triangle(Problem problem, const Product* product, bint fixed_order) noexcept:
    """Tell whether to compute only the upper triangle, and to copy it into the lower."""
    if not (problem.symmetric or problem.hermitian) or product.m != product.n:
        return False
    # A complex sum and its mirror image add their terms in different orders, so only a copy makes
    # them equal. But in the fixed order, each must be what its own row and column give.
    if kind(problem.sum_type) == COMPLEX:
        return not fixed_order
    # A real sum equals its mirror image anyway, so we copy only where that is quicker.
    return product.n >= 96 and product.k >= 48


@cython.final
@cython.no_gc
cdef class PackedPlan(Plan):
    """A `Plan`, with everything that the runner needs to follow it."""

    def __dealloc__(self):
        PyMem_Free(self.batch.axes)

    cdef int describe(self) except -1:
        return put_in_words(self) if self.path is None else 0

    cdef void start_split(self) noexcept:
        """Make all the work one task, and estimate its time."""
        cdef const Family* family = self.way.family
        cdef double m = self.product.m, n = self.product.n, k = self.product.k
        self.sum_size = itemsize(family.sums)
        cdef double fetch = FETCH_COST * min(family.cost, self.sum_size / 4.0)
        cdef double multiply = family.cost * WIDEST_VECTOR / (family.lanes * self.sum_size)
        self.work = self.batch.count * (m * n * k * multiply + fetch * (m * k + k * n + m * n))
        self.tasks = Split(
            self.batch.count, self.product.m, self.product.n, self.product.k,
            self.way.blocks.mr, family.nr, self.way.blocks.kc, 1, 1, 1, 1, False,
        )
        if self.way.name != DOTS:  # blocks.mr may span many tiles, but a task needs only one.
            self.tasks.row_unit = family.mr

    cdef int share_work(self, int allowed_threads) except -1:
        """Choose the number of threads, and cut the work into tasks."""
        cdef Blocks* blocks = &self.way.blocks
        cdef Py_ssize_t nr = self.way.family.nr
        if self.work < 2 * WORK_PER_THREAD or allowed_threads == 1 or not OPENMP:
            return 0
        cdef int threads = <int>min(
            allowed_threads or default_threads(), self.work / WORK_PER_THREAD, MAX_THREADS
        )
        share(&self.tasks, max(threads // self.tasks.k_parts, 1))
        self.threads = min(threads, task_count(&self.tasks))
        if self.threads == 1:
            return 0
        cdef int factor = <int>min(self.work / self.threads / WORK_PER_TASK, 8)
        if self.part_bytes or self.way.copies_b and self.batch.rank and shares_b(&self.batch):
            factor = 1  # The parts of k are many tasks already. A shared b is packed by each task.
        # If a is read in place, a task as narrow as one block of b repeats no work.
        refine(
            &self.tasks, factor,
            max(blocks.nc, 512) if self.way.copies_a else blocks.nc,
            256 if self.way.copies_b else 48,
        )
        if not self.way.widest_task:
            blocks.nc = even_step(widest(&self.tasks), blocks.nc, nr)
        self.split = split_name(&self.tasks)
        return 0

    cdef void size_buffers(self, bint sums_in_out) noexcept:
        """Size the buffers that a thread needs for any of the tasks."""
        cdef const Family* family = self.way.family
        cdef Blocks* blocks = &self.way.blocks
        cdef Py_ssize_t n = self.product.n, k = self.product.k

        # Buffers grow with a task's width, so wide tasks are cut until they fit.
        cdef Py_ssize_t column_bytes = 0, kept_column_bytes = 0
        if not sums_in_out:
            blocks.mc = min(blocks.mc, round_down(1024, blocks.mr))
            # If one block covers k, each strip is complete before the next begins.
            self.sums_rows = blocks.mr if k <= blocks.kc else blocks.mc
            column_bytes = self.sums_rows * self.sum_size
        if self.way.copies_b:
            self.b_block_bytes = padded_row_bytes(blocks.kc, family.b_bytes)
            self.b_block_bytes *= blocks.nc + family.nr
            if self.way.name in (STREAM, NARROW):  # Its copy is in rows.
                self.b_block_bytes = blocks.kc * padded_row_bytes(blocks.nc, family.a_bytes)
            elif self.batch.rank and shares_b(&self.batch):
                kept_column_bytes = ceil_div(k, blocks.kc) * ceil_div(self.b_block_bytes, blocks.nc)
                self.keeps_b = kept_column_bytes * (blocks.nc + family.nr) <= BUFFER_LIMIT // 2
                column_bytes = max(column_bytes, 2 * kept_column_bytes * self.keeps_b)
        cdef Py_ssize_t limit = self.way.widest_task or n, cols = widest(&self.tasks)
        if <double>limit * column_bytes > BUFFER_LIMIT:
            limit = round_down(BUFFER_LIMIT // column_bytes, family.nr)
        while cols > max(limit, 2 * family.nr * self.tasks.triangle):
            self.tasks.col_parts *= ceil_div(cols, limit)
            if not self.tasks.triangle:
                self.tasks.col_parts = min(self.tasks.col_parts, ceil_div(n, family.nr))
            cols = widest(&self.tasks)

        if self.way.copies_a:
            self.a_bytes = blocks.mc * padded_row_bytes(blocks.kc, family.a_bytes)
        self.b_bytes = self.b_block_bytes
        if self.keeps_b:
            self.b_bytes *= ceil_div(k, blocks.kc) * ceil_div(cols, blocks.nc)
        if self.sums_rows:
            self.sums_stride = padded_row_bytes(cols, self.sum_size)
            self.sums_bytes = self.sums_rows * self.sums_stride
        self.workspace_bytes = self.threads * (self.a_bytes + self.b_bytes + self.sums_bytes)
        self.workspace_bytes += self.tasks.k_parts * self.part_bytes

    def _tasks(self):
        """List each task as (first item, stop, top, bottom, left, right), for tests and lessons."""
        cdef Task task
        found = []
        for index in range(task_count(&self.tasks)):
            task = task_at(&self.tasks, index)
            found.append((
                task.first, task.stop,
                task.region.top, task.region.bottom, task.region.left, task.region.right,
            ))
        return found


cdef bint shares_b(const Batch* batch) noexcept:
    cdef const Py_ssize_t* stride = batch.axes[batch.rank - 1].stride
    return stride[ROLE_B] == 0 and stride[ROLE_B_ZERO] == 0


def block_sizes(dtype, variant=None):
    """Return (mr, nr, mc, kc, nc) for large products of this dtype."""
    cdef const Family* family = usual_family(dtype, variant)
    cdef Blocks blocks = blocks_for(family, 1 << 40, 1 << 40, depth_for_l1(family))
    return blocks.mr, blocks.nr, blocks.mc, blocks.kc, blocks.nc
