"""Staging: copies of the arrays that a kernel cannot use where they are.

Those are host arrays, and arrays that are not aligned or not in the native byte order. A copy has
no gaps, but what was transposed or broadcast still is.
"""

from importlib import import_module
from typing import Any

import numpy as np

from tiers.core.problem import Problem
from tiers.gpu.job import ROLES, Job, Stack


def describe(problem: Problem, reachable: bool) -> tuple[Job, dict[str, Stack]]:
    """Return `problem` as a job, and the layouts of the copies in it, by role.

    `reachable` says whether the caller's arrays are in memory that a kernel can read.
    """
    has_product = bool(problem.k and problem.alpha)
    stacks, staged = {}, {}
    for role in ROLES if has_product else ROLES[2:]:
        if (x := getattr(problem, role)) is not None:
            stack = Stack.of(x, role)
        elif role == "out":  # The result is still to be allocated.
            shape = (*problem.batch, problem.m, problem.n)
            stack = Stack.row_major(shape, problem.dtype)._replace(buffer=ROLES.index(role))
        else:
            continue
        if not (reachable and stack.loadable):
            stack = staged[role] = _layout_of_copy(stack)
        conjugate = {"a": problem.conjugate_a, "b": problem.conjugate_b}.get(role, False)
        stacks[role] = stack._replace(conjugate=conjugate)
    if problem.in_place and "out" not in staged:
        stacks["c"] = stacks["out"]
    scaled = has_product and bool(problem.alpha != 1)
    job = Job(stacks.pop("out"), problem.accumulator, scaled=scaled, activation=problem.activation)
    return job.with_stacks(stacks), staged


def elements(x: Any) -> Any:
    """View the elements of `x` in the order of its copy. On a GPU each is a row of bytes."""
    stack = Stack.of(x)
    if isinstance(x, np.ndarray):
        view = x[tuple(map(slice, stack.distinct_shape))]
        return view.swapaxes(-1, -2) if stack.transposed else view
    stack = _in_copy_order(stack)
    shape, strides = (*stack.shape, stack.itemsize), (*stack.strides, 1)
    return import_module("cupy").ndarray(shape, np.uint8, x.data, strides)


def _in_copy_order(x: Stack) -> Stack:
    """Describe the distinct elements of `x`, with the last two axes in the order of memory."""
    distinct = x._replace(shape=x.distinct_shape)
    return distinct.T if x.transposed else distinct


def _layout_of_copy(x: Stack) -> Stack:
    layout = Stack.row_major(_in_copy_order(x).shape, x.dtype.newbyteorder("="))
    return (layout.T if x.transposed else layout)._replace(shape=x.shape, buffer=x.buffer)
