"""Probes: operands of the timed shape whose product is known exactly.

On random numbers a result must be allowed the rounding errors of k additions, and at a long k
that allowance hides real mistakes. A probe needs no allowance, and its answer costs no product.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tiers.bench.cases import Array, Operands
from tiers.testing import reference
from tiers.testing.cases import ONE_TERM_SLACK, every_bit, random_matrix

# The whole-number probe repeats this many rows of a and columns of b, in a random order.
DISTINCT = 32


class Probe(NamedTuple):
    """Operands, and the one result that is right for them."""

    about: str
    operands: Operands
    answer: Array

    def fault(self, result: Array, slack: float = 0) -> str | None:
        """Say how `result` differs from the answer, if it does by more than `slack`."""
        if np.array_equal(result, self.answer):
            return None
        exact = reference.is_integer(self.answer.dtype)
        value = self.answer if exact else reference.widen(self.answer)
        expected = reference.Expected(value, np.broadcast_to(slack, value.shape), self.answer.dtype)
        why = expected.mismatch(result)
        return why and f"on {self.about}, {why}"


class Probes:
    """The probes with the shapes, strides and dtypes of `operands`. Each is made when first due."""

    def __init__(self, operands: Operands) -> None:
        self.operands = operands
        self._rng = np.random.default_rng(1)

    def fault(self, multiply: Callable[[Operands], Array]) -> str | None:
        """Say what `multiply` gets wrong, or return None."""
        if why := self.all_terms.fault(multiply(self.all_terms.operands)):
            return why
        a, _, out_dtype, _ = self.operands
        if reference.is_integer(a.dtype):
            return None
        result = multiply(self.all_bits.operands)
        if not self.all_bits.fault(result):
            return None
        # Strassen's method is off here by a few roundings, as it adds elements before it
        # multiplies them. It has nothing to add if each matrix has only one.
        eps = float(reference.finfo(reference.accumulator_of(a.dtype, out_dtype)).eps)
        if why := self.all_bits.fault(result, ONE_TERM_SLACK * eps):
            return why
        return self.last_bit.fault(multiply(self.last_bit.operands))

    @cached_property
    def all_terms(self) -> Probe:
        """Small whole numbers, whose sums are exact in any order. One lost term shows."""
        a, b, out_dtype, bias = self.operands
        # Integers are exact at any size, and large ones show a sum that is kept too narrow.
        values = "positive" if reference.is_integer(a.dtype) else "whole"
        k, (rows, row_of), (columns, column_of) = a.shape[-1], *map(self._repeats, (a, b.mT))
        rows_of_a = random_matrix(self._rng, (rows, k), a.dtype, values)
        columns_of_b = random_matrix(self._rng, (columns, k), b.dtype, values)
        shifts = None if bias is None else random_matrix(self._rng, (columns,), bias.dtype, "whole")
        sums = reference.expect(rows_of_a, columns_of_b.T, out_dtype, c=shifts).value
        with np.errstate(over="ignore"):
            sums = (sums if bias is None else np.maximum(sums, 0)).astype(out_dtype)
        return self._probe(
            "whole numbers",
            rows_of_a[row_of],
            columns_of_b[column_of].mT,
            sums[row_of[..., :, None], column_of[..., None, :]],
            None if shifts is None else shifts[column_of],
        )

    @cached_property
    def all_bits(self) -> Probe:
        """Numbers that need every bit, one in each row of a. So each sum has one term."""
        a, b, *_ = self.operands
        columns, column_of = self._repeats(b.mT)
        dense = every_bit(self._rng, (columns, a.shape[-1]), b.dtype)[column_of].mT
        return self._one_term(every_bit(self._rng, a.shape[:-1], a.dtype), dense)

    @cached_property
    def last_bit(self) -> Probe:
        """The number just above 1, once in each matrix, and zeros."""
        a, b, *_ = self.operands
        factors, sparse = np.zeros(a.shape[:-1], a.dtype), np.zeros(b.shape, b.dtype)
        factors[..., 0] = sparse[..., 0, 0] = 1 + reference.finfo(a.dtype).eps
        return self._one_term(factors, sparse)

    def _one_term(self, factors: Array, b: Array) -> Probe:
        """Put one of `factors` in each row of a. They run from its first column to its last."""
        *_, m, k = self.operands.a.shape
        a, places = np.zeros((*factors.shape, k), b.dtype), np.linspace(0, k - 1, m).astype(int)
        a[..., np.arange(m), places] = factors
        out_dtype, bias = self.operands[2:]
        wide = reference.accumulator_of(b.dtype, out_dtype)
        answer = np.multiply(factors[..., None], b[..., places, :], dtype=wide).astype(out_dtype)
        if bias is not None:
            bias, answer = np.zeros_like(bias), np.maximum(answer, 0)
        return self._probe("numbers that need every bit", a, b, answer, bias)

    def _repeats(self, x: Array) -> tuple[int, Array]:
        """Return how many distinct rows to draw for `x`, and which of them each of its rows is."""
        order = self._rng.permutation(x.size // x.shape[-1])
        return min(len(order), DISTINCT), (order % DISTINCT).reshape(x.shape[:-1])

    def _probe(self, about: str, a: Array, b: Array, answer: Array, bias: Array | None) -> Probe:
        timed = self.operands
        operands = timed._replace(a=_laid_out(a, timed.a), b=_laid_out(b, timed.b), bias=bias)
        return Probe(about, operands, answer)


def _laid_out(values: Array, like: Array) -> Array:
    """Return `values` with the strides of `like`, which may decide the path that a call takes."""
    if values.strides == like.strides:
        return values
    start, end = byte_bounds(like)
    memory = np.zeros(end - start, np.uint8)
    copy: Array = np.ndarray(like.shape, like.dtype, memory, like.ctypes.data - start, like.strides)
    copy[...] = values
    return copy
