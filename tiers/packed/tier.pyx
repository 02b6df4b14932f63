"""The compiled part of the packed tier. It hands a problem to plan/planner.h, and runs the plan."""

import numpy as np

from tiers.core.errors import UnsupportedError

cimport cython
from cpython.exc cimport PyErr_Occurred
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.string cimport memcpy, memset

from tiers.core.parallel.threads cimport default_threads
from tiers.core.product cimport INTEGER, Axis, kind
from tiers.packed.plan.plan cimport Cpu, Decisions

cdef extern from "Python.h":
    Py_ssize_t Py_REFCNT(void* x)

include "lesson/packing.pxi"
include "lesson/loops.pxi"
include "lesson/blocking.pxi"
include "lesson/lab.pxi"
include "isa/variants.pxi"
include "plan/explain.pxi"
include "run/team.pxi"

# What `planning` has set. The other two have a bit for each row of the table of paths.
cdef Cpu cpu
cdef unsigned paths_off = 0, path_forced = 0


def configure(record, unsigned off, unsigned forced):
    """Plan for this CPU record, without the paths in `off`, and by `forced` wherever it can."""
    global cpu, paths_off, path_forced
    cpu, paths_off, path_forced = record, off, forced


cdef enum:
    FEW_AXES = 2


@cython.final
@cython.no_gc
cdef class PackedPlan(Plan):
    """A `Plan`, with all the decisions that running it needs."""

    cdef Decisions decisions
    cdef Variant variant
    cdef Axis[FEW_AXES + 1] room  # for the axes of the batch, unless it has more

    def __dealloc__(self):
        if self.decisions.batch.axes != self.room:
            PyMem_Free(self.decisions.batch.axes)

    cdef int describe(self, problem) except -1:
        return put_in_words(self, problem)

    def _tasks(self):
        """List the tasks, for tests and lessons."""
        cdef Py_ssize_t count = task_count(&self.decisions.tasks)
        return [task_at(&self.decisions.tasks, index) for index in range(count)]


def plan(Problem problem, variant):
    """Plan `problem` on the named variant, or on the best one. A string is a refusal."""
    if problem.on_device:
        return "it runs on the CPU, and these are CuPy arrays"
    if problem.compute is not None and problem.compute not in ("int8", "strassen"):
        return f"it has no compute={problem.compute!r} mode"
    return plan_for(problem, variant)


cdef Plan plan_for(Problem problem, variant):
    cdef Variant chosen = find(variant)
    if not (problem.product.m and problem.product.n and problem.product.k and problem.batch_count):
        return Plan(chosen.name, "empty", "there is nothing to multiply")
    return decide(problem, chosen, NULL)


cdef PackedPlan decide(Problem problem, Variant variant, const char** declined):
    cdef PackedPlan plan
    cdef int forced
    for forced in range(1 if path_forced else 0, -1, -1):  # A forced path is first tried alone.
        plan = read_call(problem, variant)
        plan.variant, plan.decisions.declined = variant, declined
        plan.decisions.forced = forced
        plan.decisions.paths_off = ~path_forced if forced else paths_off
        if plan.decisions.isa.make_plan(&plan.decisions):
            plan.threads = plan.decisions.threads
            plan.workspace_bytes = plan.decisions.workspace_bytes
            return plan
    raise UnsupportedError("packed cannot do this call: every path for it is switched off.")


# Allocating a plan takes a tenth of a small call, so the last one is used again.
cdef PackedPlan last = PackedPlan.__new__(PackedPlan)


cdef PackedPlan blank_plan():
    global last
    if (
        Py_REFCNT(<void*>last) > 1 or last.path is not None
        or last.decisions.batch.axes != last.room
    ):
        last = PackedPlan.__new__(PackedPlan)  # Somebody holds it, or it holds more than numbers.
    else:
        memset(&last.decisions, 0, sizeof(Decisions))
        last.choice = None
    return last


cdef PackedPlan read_call(Problem problem, Variant variant):
    """Return a plan that holds the call, and no decision yet."""
    cdef PackedPlan plan = blank_plan()
    cdef Decisions* call = &plan.decisions
    memcpy(&call.product, &problem.product, sizeof(call.product))  # `=` would copy it twice.
    call.batch.count, call.batch.axes = problem.batch_count, plan.room
    if problem.batch_count > 1:
        call.batch.rank = problem.batch_rank
        if problem.batch_rank > FEW_AXES:
            call.batch.axes = <Axis*>PyMem_Malloc((problem.batch_rank + 1) * sizeof(Axis))
        if call.batch.axes == NULL:
            raise MemoryError
        memcpy(call.batch.axes, problem.axes, problem.batch_rank * sizeof(Axis))
    plan.tier, call.isa, call.cpu = variant.name, &variant.isa, &cpu
    call.sums, call.epilogue = problem.sum_type, problem.epilogue_type
    call.symmetric, call.hermitian = problem.symmetric, problem.hermitian
    call.out_is_c, call.max_threads = problem.in_place, problem.max_threads
    if problem.compute is not None:
        call.may_round = problem.compute == "int8"
        call.may_use_strassen = problem.compute == "strassen"
    if problem.reproducible:
        call.fixed_order = kind(call.sums) != INTEGER  # Integer sums are exact in any order.
        # Floats need multiply-adds that round once, even if only the epilogue has any.
        if kind(call.epilogue) != INTEGER and variant is portable:
            call.isa = &fused.isa
    return plan


cdef public int allowed_threads(int max_threads) except -1:
    """The planner asks only for a large product, since the default takes a system call."""
    if PyErr_Occurred():  # Ctrl-C has stopped a pass, so the plan will never run.
        return 1
    return max_threads or default_threads()
