# Following a plan: take the memory that it needs, and let threads take its tasks.

cimport numpy as cnp
from libc.stdint cimport uintptr_t

from tiers.core.arrays cimport empty
from tiers.core.parallel.pool cimport run_tasks
from tiers.core.parallel.watch cimport Watch, interrupted, raise_if_interrupted, start_watch
from tiers.core.product cimport ROLE_OUT
from tiers.packed.plan.plan cimport (
    MAX_THREADS, Task, add_parts, run_items, run_loops, task_at, task_count,
)

cnp.import_array()

# In float32 multiply-adds: about a microsecond.
cdef double WORTH_RELEASING_GIL = 5e4


# What the threads of one call share.
cdef struct Team:
    const Decisions* plan
    char* workspace  # the sums of the parts of k, and then the buffers of each thread
    Watch watch


def run(Problem problem, PackedPlan made):
    """Write the result of `problem`, as the plan says."""
    cdef Decisions* plan = &made.decisions
    plan.product.matrix[ROLE_OUT].data = problem.product.matrix[ROLE_OUT].data
    if plan.items and plan.work < WORTH_RELEASING_GIL and plan.batch.rank == 0:
        run_items(plan, NULL, NULL)
        return
    # All memory is taken here, so that no thread can fail to get its own.
    cdef cnp.ndarray memory = take_workspace(plan.workspace_bytes + CACHE_LINE)

    cdef Team team
    team.workspace = memory.data + (-<uintptr_t>memory.data) % CACHE_LINE
    team.plan, team.watch = plan, start_watch()

    if plan.threads > 1:
        run_tasks(do_task, &team, task_count(&plan.tasks), plan.threads, &team.watch)
    elif plan.work < WORTH_RELEASING_GIL:
        work_alone(&team)
    else:
        with nogil:
            work_alone(&team)
    raise_if_interrupted(&team.watch)
    if plan.part_bytes:
        add_parts(plan, team.workspace)
    return_workspace(memory)


# Fresh pages can cost a small product as much time as its arithmetic, so one small workspace is
# kept between calls. The GIL guards it.
cdef cnp.ndarray spare = None
cdef Py_ssize_t LARGEST_SPARE = 2 << 20


cdef cnp.ndarray take_workspace(Py_ssize_t size):
    global spare
    cdef cnp.ndarray memory = spare
    if memory is None or memory.shape[0] < size:
        return empty(1, <cnp.npy_intp*>&size, np.dtype(np.uint8))
    spare = None
    return memory


cdef void return_workspace(cnp.ndarray memory) noexcept:
    global spare
    if memory.shape[0] <= LARGEST_SPARE:
        spare = memory


def set_workspace(cnp.ndarray memory):
    """Replace the spare with these bytes, or with None. Tests choose its size and what it holds."""
    global spare
    spare = memory


cdef void work_alone(Team* team) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(task_count(&team.plan.tasks)):
        if not interrupted(&team.watch):
            do_task(team, 0, index)


cdef void do_task(void* argument, int seat, Py_ssize_t index) noexcept nogil:
    """Do a task in the buffers of `seat`, which no other thread is using."""
    cdef Team* team = <Team*>argument
    cdef const Decisions* plan = team.plan
    # The plan lies in the caller's cache. Asking for all its lines at once overlaps their trips.
    if seat:
        prefetch(<const char*>plan, sizeof(Decisions) // CACHE_LINE + 1, CACHE_LINE)
    cdef char* buffers = team.workspace + plan.tasks.k_parts * plan.part_bytes
    buffers += seat * (plan.a_bytes + plan.b_bytes + plan.sums_bytes)
    cdef Task task = task_at(&plan.tasks, index)
    if plan.items:
        run_items(plan, &task, &team.watch)
    else:
        run_loops(plan, &task, buffers, team.workspace, &team.watch)


cdef public int share_pass(
    void (*task)(void*, int, Py_ssize_t) noexcept nogil, void* argument, Py_ssize_t count, int limit
) except -1:
    """Do the tasks of one of the planner's passes, and return how many threads shared them."""
    cdef int threads = min(allowed_threads(limit), count, MAX_THREADS) if count > 1 else 1
    cdef Watch watch = start_watch()
    if count == 1:
        task(argument, 0, 0)
    else:
        run_tasks(task, argument, count, threads, &watch)
    raise_if_interrupted(&watch)
    return threads
