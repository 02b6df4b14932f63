"""A plan for a GPU: the commands to queue, in order, and the memory that they need."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from tiers.core.plan import Plan
from tiers.core.problem import Problem
from tiers.gpu.job import ROLES, Stack
from tiers.gpu.kernel import Load, Queue


class Command(Protocol):
    """A kernel's launch or a library call."""

    def bind(self, load: Load) -> Queue:
        """Do all that is the same in every call: compile, and lay out the arguments."""


class Gpu(NamedTuple):
    """What a plan needs to know of the GPU."""

    #: The compute capability, times ten.
    capability: int
    multiprocessors: int
    #: The most shared memory that one block may have.
    shared_bytes: int
    #: CUDA's number for it. The simulated GPU has none.
    id: int | None = None


class Workspace(list[int]):
    """The sizes of a plan's temporary buffers. They are allocated anew in each call."""

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Stack:
        """Return a C-ordered array in a buffer of its own."""
        layout = Stack.row_major(shape, dtype)._replace(buffer=len(ROLES) + len(self))
        self.append(layout.nbytes)
        return layout


class GpuPlan(Plan):
    """`staged` has the layout of each of the caller's arrays that must be copied, by role."""

    def __init__(
        self,
        names: tuple[str, str, str],
        problem: Problem,
        gpu: Gpu,
        commands: Sequence[Command],
        staged: dict[str, Stack],
        workspace: Workspace,
    ) -> None:
        tier, path, reason = names
        if gpu.id is None:
            reason += ", simulated on the CPU"
        elif not problem.on_device:
            reason += "; host arrays are copied to the GPU and back"
        copied = sum(x.nbytes for x in staged.values())
        super().__init__(tier, path, reason, workspace_bytes=copied + sum(workspace))
        self.gpu, self.commands, self.staged, self.workspace = gpu, commands, staged, workspace
        #: The commands, once the first run has bound them.
        self.queues: list[Queue] | None = None
        #: Whether a CUDA graph can capture them.
        self.capturable = True
