"""A pool of threads, which help a caller with a job.

A *job* is some numbered *tasks*, and a *seat* for each thread that may work on them. A seat has one
thread at a time, so it can own buffers. Seat i begins with task i, and the other tasks go to
whoever is free first: a fast core does more of them than a slow one.

The caller takes seat 0, and offers each of the others to a *worker*. When it is done, it takes any
seat that is still on offer. So a worker that is slow to wake, or could not start, holds nobody up.

A cache line takes up to 0.25 us to pass between cores, and that is most of what sharing costs. So
one word, the seat's state, says all: that it is offered, that it is taken, and that it is done.

The threads and locks are Python's, which are the same on every system. No worker takes the GIL.
"""

import os

from tiers.core.parallel import openmp
from tiers.core.system import around_forks

from libc.stdint cimport INT64_MAX, int64_t, uintptr_t
from libc.stdlib cimport calloc, free

from tiers.core.parallel.watch cimport interrupted, is_caller


cdef extern from "<fenv.h>" nogil:
    ctypedef struct fenv_t:
        pass
    int fegetenv(fenv_t* mode)
    int fesetenv(const fenv_t* mode)

cdef extern from "Python.h" nogil:
    int Py_AddPendingCall(int (*function)(void*) noexcept, void* argument)
    unsigned long PyThread_get_thread_ident()
    ctypedef void* Lock "PyThread_type_lock"
    Lock PyThread_allocate_lock()
    void PyThread_free_lock(Lock lock)
    bint PyThread_acquire_lock_timed(Lock lock, long long microseconds, bint ends_at_signal)
    void PyThread_release_lock(Lock lock)
    unsigned long PyThread_start_new_thread(void (*function)(void*) noexcept, void* argument)

cdef extern from "tiers/core/system/system.h" nogil:
    """
    EXPORTED int gemm_tiers_pool; /* threadpoolctl recognises this library by the name. */
    #define atomic_read(x) __atomic_load_n(x, __ATOMIC_ACQUIRE)
    #define atomic_swap(x, new) __atomic_exchange_n(x, new, __ATOMIC_ACQ_REL)
    """
    Py_ssize_t atomic_read(Py_ssize_t* x)
    Py_ssize_t atomic_add "__sync_fetch_and_add"(Py_ssize_t* x, Py_ssize_t amount)
    int atomic_swap(Py_ssize_t* x, int new)
    void prefetch "__builtin_prefetch"(const void* x)
    bint atomic_change "__sync_bool_compare_and_swap"(Py_ssize_t* x, int old, int new)
    int64_t nanoseconds_now()
    void give_way()
    void relax()

cdef enum:
    MOST_SEATS = 256

# A seat's states. Its worker spins while it is IDLE, and the caller sleeps while it is AWAITED.
cdef enum:
    IDLE, ASLEEP, OFFERED, WORKING, AWAITED

cdef struct Job:
    DoTask do_task
    void* argument
    Watch* watch
    Py_ssize_t tasks, seats
    fenv_t mode
    Py_ssize_t next_task, arrived
    Lock finished  # what the caller sleeps on, if it must wait for long
    Py_ssize_t* states[MOST_SEATS]

# GCC turns `#pragma omp parallel` into a call of a function like this.
ctypedef void (*Parallel)(
    void (*function)(void*) noexcept nogil, void* argument, unsigned threads, unsigned flags
) noexcept nogil

cdef struct Worker:
    Py_ssize_t state  # of its seat
    Job* job  # NULL tells it to end
    int seat
    Lock alarm  # what it sleeps on
    Worker* next
    char gap[128]  # Two workers never spin on the same cache line.

# Waking a thread takes tens of microseconds, so one that waits spins for a while first. For most of
# that time it gives way to any other, such as NumPy's. These are nanoseconds.
cdef int64_t KEEPS_CPU = 20_000
cdef int64_t SPINS = {"passive": 0, "active": 1_000_000_000}.get(
    os.environ.get("OMP_WAIT_POLICY", "").strip().lower(), 1_000_000
)
# The workers that no call is using. The GIL guards this list.
cdef Worker* unused = NULL
cdef object runtime = openmp.runtime
cdef unsigned long main_thread = 0  # until we know it


cdef int note_main_thread(void* nothing) noexcept nogil:
    global main_thread
    main_thread = PyThread_get_thread_ident()
    return 0


Py_AddPendingCall(note_main_thread, NULL)  # Python runs it in the main thread.


cdef int run_tasks(
    DoTask do_task, void* argument, Py_ssize_t tasks, int seats, Watch* watch
) except -1:
    """Do every task, without the GIL, unless `watch` is interrupted."""
    cdef Job job
    job.do_task, job.argument, job.watch = do_task, argument, watch
    job.tasks, job.seats = tasks, seats
    job.next_task, job.arrived, job.finished = seats, 0, NULL
    fegetenv(&job.mode)
    cdef Py_ssize_t states[MOST_SEATS]  # of the seats that have none of our workers
    for seat in range(1, seats):
        states[seat], job.states[seat] = OFFERED, &states[seat]
    # Only the main thread can hear Ctrl-C. Any other that asked for the GIL while Python exits
    # would be ended, and its stack freed with the job on it.
    if main_thread and main_thread != PyThread_get_thread_ident():
        watch.next_look = INT64_MAX

    theirs = runtime()
    if theirs is not None and theirs.parallel:
        parallel = <Parallel><uintptr_t>theirs.parallel
        with nogil:
            parallel(enter, &job, seats, 0)
    else:
        run_on_workers(&job)
    if job.finished:
        PyThread_free_lock(job.finished)
    return 0


# What each thread does for a job


cdef void enter(void* argument) noexcept nogil:
    """Each of PyTorch's threads starts here. The caller's thread is one of them."""
    cdef Job* job = <Job*>argument
    if is_caller(job.watch):
        lead(job)
        return
    cdef int seat = atomic_add(&job.arrived, 1) + 1
    cdef fenv_t own
    fegetenv(&own)
    if atomic_change(job.states[seat], OFFERED, WORKING):
        assist(job, seat, job.states[seat])
    fesetenv(&own)


cdef void lead(Job* job) noexcept nogil:
    """Take part, and wait for the others. Only this thread, the caller's, listens for Ctrl-C."""
    cdef int seat
    take_part(job, 0)
    for seat in range(1, job.seats):
        if atomic_read(job.states[seat]) == OFFERED:
            if atomic_change(job.states[seat], OFFERED, IDLE):
                take_part(job, seat)
    cdef int64_t start = nanoseconds_now()
    for seat in range(1, job.seats):
        while atomic_read(job.states[seat]) in (WORKING, AWAITED):
            if keep_spinning(start):
                continue
            if not job.finished:
                job.finished = locked_lock()
            if job.finished and atomic_change(job.states[seat], WORKING, AWAITED):
                while not PyThread_acquire_lock_timed(job.finished, 20_000, False):
                    interrupted(job.watch)


cdef void assist(Job* job, int seat, Py_ssize_t* state) noexcept nogil:
    # Rounding and flush-to-zero are set per thread, and a result must not depend on whose it is.
    fesetenv(&job.mode)
    take_part(job, seat)
    if not atomic_change(state, WORKING, IDLE):
        PyThread_release_lock(job.finished)
        atomic_swap(state, IDLE)  # Only now may the caller return, and end the job's life.


cdef void take_part(Job* job, int seat) noexcept nogil:
    cdef Py_ssize_t task = seat
    while task < job.tasks:
        job.do_task(job.argument, seat, task)
        if job.tasks <= job.seats or interrupted(job.watch):
            return
        task = atomic_add(&job.next_task, 1)


cdef bint keep_spinning(int64_t start) noexcept nogil:
    cdef int64_t spent = nanoseconds_now() - start
    if spent > KEEPS_CPU:
        give_way()
    else:
        relax()
    return 0 <= spent < SPINS


cdef Lock locked_lock() noexcept nogil:
    """Return a lock on which one thread can sleep until another releases it, or NULL."""
    cdef Lock lock = PyThread_allocate_lock()
    if lock:
        PyThread_acquire_lock_timed(lock, 0, False)
    return lock


# Our own workers


cdef void run_on_workers(Job* job) noexcept:
    global unused
    cdef Worker* workers[MOST_SEATS]
    cdef int i, count = 0
    while count < job.seats - 1 and (unused or start_worker()):
        job.states[count + 1] = &unused.state
        workers[count], unused = unused, unused.next
        count += 1
    with nogil:
        for i in range(count):
            offer(workers[i], job, i + 1)
        lead(job)
    # In this order each gets the same seat in the next call, and may still have its data in cache.
    for i in reversed(range(count)):
        workers[i].next, unused = unused, workers[i]


cdef void offer(Worker* worker, Job* job, int seat) noexcept nogil:
    worker.job, worker.seat = job, seat
    if atomic_swap(&worker.state, OFFERED) == ASLEEP:
        PyThread_release_lock(worker.alarm)


cdef void serve(void* argument) noexcept nogil:
    """A worker's whole life."""
    cdef Worker* worker = <Worker*>argument
    cdef int64_t start
    while True:
        start = nanoseconds_now()
        while atomic_read(&worker.state) == IDLE:
            if not keep_spinning(start) and atomic_change(&worker.state, IDLE, ASLEEP):
                PyThread_acquire_lock_timed(worker.alarm, -1, False)
                start = nanoseconds_now()
        prefetch(worker.job)
        prefetch(<char*>worker.job + 64)
        if atomic_change(&worker.state, OFFERED, WORKING):
            if not worker.job:
                atomic_swap(&worker.state, IDLE)
                return
            assist(worker.job, worker.seat, &worker.state)


cdef bint start_worker() noexcept:
    """Put a new worker on the empty list, if the system allows."""
    global unused
    cdef Worker* worker = <Worker*>calloc(1, sizeof(Worker))
    if not worker:
        return False
    worker.alarm = locked_lock()
    if worker.alarm and PyThread_start_new_thread(serve, worker) != <unsigned long>-1:
        unused = worker
        return True
    if worker.alarm:
        PyThread_free_lock(worker.alarm)
    free(worker)
    return False


def dismiss():
    """End the workers that no call is using. Python warns of a fork in a process with threads."""
    global unused
    cdef Worker* worker
    while unused:
        worker, unused = unused, unused.next
        offer(worker, NULL, 0)
        while atomic_read(&worker.state) != IDLE:
            give_way()
        PyThread_free_lock(worker.alarm)
        free(worker)


def forget():
    """A fork copies no workers, and another thread may have listed some since `dismiss`."""
    global unused
    unused = NULL
    note_main_thread(NULL)


around_forks(dismiss, in_child=forget)
