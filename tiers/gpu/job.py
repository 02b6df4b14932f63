"""A problem as a GPU sees it: a job, made of stacks of matrices.

No address here is absolute, so that one plan serves many calls. A stack lies in a *buffer*: one of
the caller's five arrays, or a temporary. Each call supplies the *base* address of every buffer.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

#: The first five buffers, in the order of `Job` in job.cuh.
ROLES = ("a", "b", "c", "bias", "out")
#: A base is a multiple of this many bytes, so a plan knows which vector loads are aligned.
ALIGNMENT = 16


def pointer(x: Any) -> int:
    """Return the address of the first element of a NumPy or CuPy array."""
    return int(x.ctypes.data if isinstance(x, np.ndarray) else x.data.ptr)


def base(x: Any) -> int:
    """Return the base address of the buffer that is the array `x`, or 0 for None."""
    return 0 if x is None else pointer(x) & -ALIGNMENT


class Stack(NamedTuple):
    """Matrices in memory: the last two axes are rows and columns, and any others the batch."""

    buffer: int
    #: Of the first element, in bytes from the base of the buffer.
    address: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    conjugate: bool = False

    @classmethod
    def of(cls, x: Any, role: str = "a") -> Stack:
        """Describe a NumPy or CuPy array."""
        return cls(ROLES.index(role), pointer(x) % ALIGNMENT, x.dtype, x.shape, x.strides)

    @classmethod
    def row_major(cls, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Stack:
        """Lay out a C-ordered array that has no buffer yet. Axes of size 1 get stride 0."""
        strides = tuple(
            dtype.itemsize * math.prod(shape[axis + 1 :]) if size != 1 else 0
            for axis, size in enumerate(shape)
        )
        return cls(-1, 0, dtype, shape, strides)

    def moved(self, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> Stack:
        """Return another view of the same memory."""
        return self._replace(address=self.address + offset, shape=shape, strides=strides)

    def at(self, bases: Sequence[int]) -> int:
        """Return the absolute address of the first element, in one call."""
        return bases[self.buffer] + self.address

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The size of the distinct elements."""
        return math.prod(self.distinct_shape) * self.itemsize

    @property
    def distinct_shape(self) -> tuple[int, ...]:
        """The shape, with each broadcast axis cut to size 1."""
        return tuple(
            n if step else min(n, 1) for n, step in zip(self.shape, self.strides, strict=True)
        )

    @property
    def distinct_items(self) -> Stack:
        """The stack, with each broadcast axis of the batch cut to size 1."""
        return self._replace(shape=(*self.distinct_shape[:-2], *self.shape[-2:]))

    @property
    def T(self) -> Stack:
        (*batch, rows, cols), (*steps, down, across) = self.shape, self.strides
        return self.moved(0, (*batch, cols, rows), (*steps, across, down))

    @property
    def transposed(self) -> bool:
        """Whether neighbours in a column lie closer together than neighbours in a row."""
        return 0 < abs(self.strides[-2]) < abs(self.strides[-1])

    @property
    def loadable(self) -> bool:
        """Whether a GPU can load an element: that takes alignment and the native byte order."""
        return self.dtype.isnative and math.gcd(self.address, *self.strides) % self.itemsize == 0


class Job(NamedTuple):
    """``out = activation(alpha * a @ b + beta * c + bias)``, where absent terms are None.

    alpha and beta are the call's own, and like addresses are filled in when it runs.
    """

    out: Stack
    accumulator: np.dtype[Any]
    a: Stack | None = None
    b: Stack | None = None
    c: Stack | None = None
    bias: Stack | None = None
    #: Unless this is set, alpha is 1.
    scaled: bool = False
    activation: str | None = None

    @property
    def stacks(self) -> dict[str, Stack]:
        """The stacks that are present, by role."""
        return {role: x for role in ROLES if (x := getattr(self, role)) is not None}

    @property
    def T(self) -> Job:
        """The same work, as ``out.T = b.T @ a.T``."""
        swapped = self._replace(a=self.b, b=self.a)
        return swapped.with_stacks({role: x.T for role, x in swapped.stacks.items()})

    def with_stacks(self, stacks: dict[str, Any]) -> Job:
        return self._replace(**stacks)

    def with_one_batch_axis(self) -> Iterator[Job]:
        """Cover the batch with jobs that have one batch axis, as a grid and cuBLAS have.

        This and `batch_as_rows` are the only code of the GPU tiers that rearranges a batch.
        """
        if 0 in self.out.shape:
            return
        stacks = self.stacks
        # Neighbouring axes merge where every stack steps through them as if they were one.
        axes: list[tuple[int, list[int]]] = [(1, [0] * len(stacks))]
        for axis, size in enumerate(self.out.shape[:-2]):
            steps = [x.strides[axis] for x in stacks.values()]
            if axes[-1][1] == [size * step for step in steps]:
                axes[-1] = (axes[-1][0] * size, steps)
            elif size > 1:
                axes.append((size, steps))
        # The longest axis goes to the GPU, and Python loops over any others.
        *others, (count, steps) = sorted(axes)
        for index in itertools.product(*(range(size) for size, _ in others)):
            offsets = [0] * len(stacks)
            for at, (_, other) in zip(index, others, strict=True):
                offsets = [offset + at * step for offset, step in zip(offsets, other, strict=True)]
            parts = {
                role: x.moved(offset, (count, *x.shape[-2:]), (step, *x.strides[-2:]))
                for (role, x), offset, step in zip(stacks.items(), offsets, steps, strict=True)
            }
            yield self.with_stacks(parts)

    def cut(self, axis: int, most: int) -> Iterator[Job]:
        """Cut a job with one batch axis into pieces of `most` items (axis 0) or rows (axis 1)."""
        size = self.out.shape[axis]
        if size <= most:
            yield self
            return
        for start in range(0, size, most):
            length = min(most, size - start)
            parts = {
                role: x.moved(
                    start * x.strides[axis],
                    (*x.shape[:axis], length, *x.shape[axis + 1 :]),
                    x.strides,
                )
                for role, x in self.stacks.items()
                if (role, axis) != ("b", 1)  # The rows of b are k.
            }
            yield self.with_stacks(parts)

    def batch_as_rows(self) -> Job:
        """Turn a stack times one matrix into one tall product, which fills its tiles better."""
        count, m, _ = self.out.shape
        if count == 1 or self.b is None or self.b.strides[0]:
            return self
        parts = {}
        for role, x in self.stacks.items():
            if role != "b":
                item, down, across = x.strides
                if m > 1 and item != m * down:
                    return self
                parts[role] = x.moved(0, (1, count * m, x.shape[2]), (0, item // m, across))
        return self.with_stacks(parts)
