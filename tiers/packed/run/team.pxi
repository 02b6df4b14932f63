# Following a plan: take the memory that it needs, and let threads take its tasks.

cimport numpy as cnp
from cython.parallel cimport parallel, threadid
from libc.stdint cimport uintptr_t
from libc.string cimport memset

from tiers.core.parallel.watch cimport Watch, interrupted, raise_if_interrupted, start_watch
from tiers.core.product cimport ROLE_OUT
from tiers.packed.plan.plan cimport (
    MAX_THREADS, Task, add_parts, run_items, run_loops, task_at, task_count,
)

cnp.import_array()

cdef extern from "<fenv.h>" nogil:
    ctypedef struct fenv_t:
        pass
    int fegetenv(fenv_t* mode)
    int fesetenv(const fenv_t* mode)

cdef extern from "tiers/core/system/system.h" nogil:
    int give_way()

cdef extern from * nogil:
    char atomic_swap "__sync_lock_test_and_set"(char* flag, char value)
    Py_ssize_t atomic_add "__sync_fetch_and_add"(Py_ssize_t* counter, Py_ssize_t amount)
    Py_ssize_t atomic_read "__atomic_load_n"(Py_ssize_t* counter, int order)
    int ACQUIRE "__ATOMIC_ACQUIRE"

# In float32 multiply-adds: about a microsecond.
cdef double WORTH_RELEASING_GIL = 5e4


# What the threads of one call share.
cdef struct Team:
    char* workspace  # the sums of the parts of k, and then the buffers of each thread
    Watch watch
    fenv_t mode
    Py_ssize_t next_task, busy  # `busy` counts the shares that are not finished
    char begun[MAX_THREADS]     # for each share: there is one for each thread of the plan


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
    team.next_task, team.busy, team.watch = plan.threads, plan.threads, start_watch()

    if plan.threads > 1:
        work_together(plan, &team)
    elif plan.work < WORTH_RELEASING_GIL:
        work(plan, &team, 0)
    else:
        with nogil:
            work(plan, &team, 0)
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
        return np.empty(size, np.uint8)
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


cdef void work_together(const Decisions* plan, Team* team) noexcept:
    fegetenv(&team.mode)
    memset(team.begun, False, plan.threads)
    # Cython's prange would make the threads meet once more, before they begin.
    with nogil, parallel(num_threads=plan.threads):
        if threadid() == 0:
            take_part(plan, team)
            wait_for_others(team)
        else:
            help_caller(plan, team)


cdef void help_caller(const Decisions* plan, Team* team) noexcept nogil:
    # The plan lies in the caller's cache. Asking for all its lines at once overlaps their trips.
    prefetch(<const char*>plan, sizeof(Decisions) // CACHE_LINE + 1, CACHE_LINE)
    # Rounding and flush-to-zero are set per thread, and a result must not depend on whose it is.
    cdef fenv_t own
    fegetenv(&own)
    fesetenv(&team.mode)
    take_part(plan, team)
    fesetenv(&own)


cdef void take_part(const Decisions* plan, Team* team) noexcept nogil:
    """Do this thread's share, and then any that nobody has begun.

    Its thread may still be waking, or OpenMP may have granted fewer than the plan has.
    """
    cdef int turn, share
    for turn in range(plan.threads):
        share = (threadid() + turn) % plan.threads
        if not atomic_swap(&team.begun[share], True):
            work(plan, team, share)
            atomic_add(&team.busy, -1)


cdef void wait_for_others(Team* team) noexcept nogil:
    """Only the calling thread can see Ctrl-C, so it keeps looking until the others are done."""
    cdef Py_ssize_t looks = 0
    # It gives way only slowly, since a system call or a sleep would outlast a small product.
    while atomic_read(&team.busy, ACQUIRE) and not interrupted(&team.watch):
        looks += 1
        if looks > 200:
            give_way()


cdef void work(const Decisions* plan, Team* team, int share) noexcept nogil:
    """Do the first task of this share, then any that belong to none."""
    cdef char* buffers = team.workspace + plan.tasks.k_parts * plan.part_bytes
    buffers += share * (plan.a_bytes + plan.b_bytes + plan.sums_bytes)
    cdef Py_ssize_t index = share, count = task_count(&plan.tasks)
    cdef Task task
    while index < count and not interrupted(&team.watch):
        task = task_at(&plan.tasks, index)
        if plan.items:
            run_items(plan, &task, &team.watch)
        else:
            run_loops(plan, &task, buffers, team.workspace, &team.watch)
        index = atomic_add(&team.next_task, 1) if count > plan.threads else count
