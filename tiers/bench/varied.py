"""Timing someone's own function, which gets other operands in each call and is checked in each.

Otherwise one that remembers its last result, or works only once, would seem the fastest. The
operands differ in the signs of a's rows and of b's columns. That changes only the signs of the
result, and no rounding, so the verified first result tells what each later one must be.
"""

from functools import partial
from itertools import starmap
from typing import Any

import numpy as np

from tiers.bench.cases import Array, Operands
from tiers.bench.device import DeviceCall, upload
from tiers.bench.timing import Call, at_most
from tiers.core.errors import UnsupportedError
from tiers.core.rules import infer_shape
from tiers.testing.functions import Function, from_lists
from tiers.testing.reference import verify

_random = np.random.default_rng()


class WrongResultError(Exception):
    """A timed call gave a wrong result."""


class Signs:
    """One variation of a product: a sign for each row of a, and for each column of b."""

    def __init__(self, operands: Operands) -> None:
        self.a, self.b, *_ = operands
        self.rows, self.columns = (
            (2 * _random.integers(2, size=size) - 1).astype(self.a.dtype)
            for size in ((self.a.shape[-2], 1), self.b.shape[-1])
        )

    def operands(self, a: Array | None = None, b: Array | None = None) -> tuple[Array, Array]:
        """Return its operands, in `a` and `b` if those are given."""
        return np.multiply(self.a, self.rows, out=a), np.multiply(self.b, self.columns, out=b)

    def check(self, result: Any, first: Array) -> None:
        """Raise unless `result` is right, given the `first` result, which had no signs."""
        expected = first * self.rows
        expected *= self.columns
        if np.array_equal(result, expected):
            return
        with at_most(1):  # Its order of summation may vary, or it may be Strassen's method.
            if why := verify(*self.operands(), np.asarray(result)):
                raise WrongResultError(f"in a timed call on changed operands, {why}")


def bind(function: Function, operands: Operands, threads: int) -> Call:
    """Return the calls of `function` on `operands`."""
    a, b, *_ = operands
    if function.form:
        if a.dtype != function.dtype or max(a.ndim, b.ndim) > 2:
            raise UnsupportedError(f"it multiplies two matrices of {function.dtype}")
        if function.form.square and len({*a.shape, *b.shape}) > 1:
            raise UnsupportedError("it multiplies only square matrices")
        a, b = (np.asarray(x, order=function.order) for x in (a, b))
    kind = VariedDeviceCall if function.device == "gpu" else VariedCall
    return kind(function, operands._replace(a=a, b=b))


def _blank(function: Function, operands: Operands) -> Array:
    shape = infer_shape(operands.a.shape, operands.b.shape)
    return np.full(shape, function.blank, operands.out_dtype, function.order)


class VariedCall(Call):
    """On the CPU each call is timed by itself, and the operands change in place between two."""

    def __init__(self, function: Function, operands: Operands) -> None:
        self.own, self.operands = function, operands
        # A function that writes to these must not change what it is checked against.
        self.copies = operands.a.copy("K"), operands.b.copy("K")
        shape = infer_shape(operands.a.shape, operands.b.shape)
        to_array = partial(from_lists, shape=shape, dtype=operands.out_dtype)
        super().__init__(partial(function, *self.copies), to_array)
        self.tier = "cudasim" if function.device == "simulator" else None

    def first(self) -> tuple[Any, float]:
        """Compiled code must set all of c, so in this call c is filled beforehand."""
        c = _blank(self.own, self.operands) if self.own.form else None
        result, seconds = (call := Call(partial(self.own, *self.copies, c), self.to_array)).first()
        self.cpu_seconds = call.cpu_seconds
        self.answer = np.array(result)
        return self.answer, seconds

    def time(self, count: int) -> float:
        """Return the seconds of `count` calls, without those of what is done between them."""
        total = cpu = 0.0
        for _ in range(count):
            (signs := Signs(self.operands)).operands(*self.copies)
            result, seconds = super().first()
            signs.check(result, self.answer)
            total, cpu = total + seconds, cpu + self.cpu_seconds
        self.cpu_seconds = cpu
        return total


class VariedDeviceCall(DeviceCall):
    """On a GPU the calls are queued together, so each has arrays of its own."""

    def __init__(self, function: Function, operands: Operands) -> None:
        self.own, self.operands = function, operands
        c = upload(_blank(function, operands))
        super().__init__(operands, lambda a, b, out: partial(function, a, b, c))
        self.out = c

    def time(self, count: int) -> float:
        """Upload all of the variations, time the calls, and check each result."""
        variations = [Signs(self.operands) for _ in range(count)]
        c = _blank(self.own, self.operands)
        queue = [[upload(x) for x in (*signs.operands(), c)] for signs in variations]
        self.function = partial(next, starmap(self.own, queue))
        seconds = super().time(count)
        for signs, (*_, out) in zip(variations, queue, strict=True):
            signs.check(out.get(), self.out.get())
        return seconds
