"""Batching, casts and the epilogue in plain NumPy, so that a simple tier is only its loops."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tiers.core.activations import activate
from tiers.core.problem import Problem

Array = NDArray[Any]
Multiply = Callable[[Array, Array, Array], None]

# The epilogue works on this many elements at a time, so that its temporaries stay in cache.
PIECE = 1 << 16
# A tier's loops add at most this many terms to one running sum.
LONGEST_SUM = 1 << 14


def run(problem: Problem, multiply: Multiply, accumulator: DTypeLike | None = None) -> None:
    """Solve `problem` with a `multiply(a, b, c)` that does ``c += a @ b``.

    It is given C-ordered matrices of the accumulator's dtype, and a long k in parts. A tier names
    an `accumulator` to show what sums in that dtype lose, so it is then given k whole.
    """
    dtype = np.dtype(accumulator or problem.accumulator)
    sums = np.zeros(problem.out.shape, dtype)
    add_product = multiply if accumulator else partial(in_halves, multiply)
    with np.errstate(all="ignore"):  # Integers wrap and floats overflow in silence on every tier.
        a = widen(problem.a, dtype, problem.conjugate_a, problem.a_zero)
        b = widen(plain_b(problem), dtype, problem.conjugate_b, problem.b_zero)
        for item in np.ndindex(problem.batch):
            add_product(a[item], b[item], sums[item])
        # Sums of unscaled integers can overflow, although the result is finite.
        if problem.scales and dtype == np.float32 and not (accumulator or np.isfinite(sums.sum())):
            return run(problem, multiply, np.float64)
    finish(problem, sums)


def in_halves(multiply: Multiply, a: Array, b: Array, c: Array) -> None:
    """Sum each half of a long k by itself, since a float32 that has reached 2**24 loses a 1."""
    if len(b) <= LONGEST_SUM:
        return multiply(np.ascontiguousarray(a), b, c)
    half, rest = len(b) // 2, np.zeros_like(c)
    in_halves(multiply, a[:, :half], b[:half], c)
    in_halves(multiply, a[:, half:], b[half:], rest)
    c += rest


def workspace_bytes(problem: Problem) -> int:
    """Return the most that `run` allocates: the sums, and a widened copy of each operand."""
    elements = problem.batch_count * problem.m * problem.n
    if problem.k > LONGEST_SUM:  # More sums each time that k is halved, and one part of a.
        halvings = math.ceil(math.log2(problem.k / LONGEST_SUM))
        elements += problem.m * (halvings * problem.n + LONGEST_SUM)
    elements += distinct(problem.a).size
    if problem.blocks is None:
        elements += distinct(problem.b).size
    else:  # It is dequantized, and then put in C order.
        elements += 2 * math.prod(problem.blocks.shape)
    return elements * problem.accumulator.itemsize


def plain_b(problem: Problem) -> Array:
    """Return b as a stack of matrices, dequantized if it is in blocks."""
    if problem.blocks is None:
        return cast("Array", problem.b)
    b = problem.blocks._lines().swapaxes(-1, -2)
    return np.broadcast_to(b, (*problem.batch, problem.k, problem.n))


def distinct(stack: Array) -> Array:
    """Return `stack` with its broadcast batch axes cut to size 1."""
    return stack[tuple(slice(None if stride else 1) for stride in stack.strides[:-2])]


def widen(
    stack: Array, dtype: np.dtype[Any], conjugate: bool, zero_point: Array | None = None
) -> Array:
    """Return `stack` as C-ordered matrices of `dtype`. A broadcast matrix is converted once."""
    wide = np.require(distinct(stack), dtype, ["C_CONTIGUOUS", "ALIGNED"])
    if conjugate:
        wide = wide.conj()
    if zero_point is not None:
        wide = np.subtract(wide, distinct(zero_point).astype(dtype), order="C")
    return np.broadcast_to(wide, stack.shape)


def finish(problem: Problem, sums: Array | None, *, scaled: bool = False) -> None:
    """Write `problem.out` from `sums`, which are ``a @ b``, or None if the product is dropped.

    If `scaled`, they are ``alpha * a @ b + beta * c`` already.
    """
    out, c, bias, scales = problem.out, problem.c, problem.bias, problem.scales
    dtype = problem.epilogue_dtype
    if sums is not None and sums.dtype.kind == "u" and dtype.kind == "f":
        sums = sums.view(np.int32)
    with np.errstate(all="ignore"):
        for piece in pieces(out.shape):
            if sums is None:
                value = np.zeros(out[piece].shape, dtype)
            else:
                value = sums[piece].astype(np.float64 if scales else dtype)
                for scale in scales:
                    value *= scale[piece]
                value = value.astype(dtype, copy=False)
                if not scaled:
                    value = times(problem.alpha, value)
            if c is not None and not scaled:
                value += times(problem.beta, c[piece].astype(dtype))
            if bias is not None:
                value += bias[piece].astype(dtype)
            if dtype.kind == "u":  # relu must see the sign that the result will have.
                value = value.astype(problem.dtype)
            out[piece] = round_once(activate(value, problem.activation), problem.dtype)


def times(factor: Any, x: Array) -> Array:
    """Scale `x` in place. A real factor scales each part, since (1 + 0j) * inf would be NaN."""
    if x.dtype.kind == "c" and factor.imag == 0:
        x.real *= factor.real
        x.imag *= factor.real
    else:
        x *= factor
    return x


def round_once(x: Array, dtype: np.dtype[Any]) -> Array:
    """Convert `x` to `dtype` with a single rounding."""
    if x.dtype == np.float64 and dtype.itemsize == 2:
        # The way to bfloat16 leads through float32. Rounding to odd there keeps a trace of the
        # lost bits, so the second rounding cannot mistake them for a tie.
        near = x.astype(np.float32)
        bits = near.view(np.uint32)
        bits -= np.abs(near) > np.abs(x)
        bits |= near != x
        x = near
    return x.astype(dtype, copy=False)


def pieces(shape: tuple[int, ...]) -> Iterator[tuple[int | slice, ...]]:
    """Yield indices that cover an array of `shape` in pieces of at most `PIECE` elements."""
    axis = next(i for i in range(len(shape)) if math.prod(shape[i + 1 :]) <= PIECE)
    step = PIECE // math.prod(shape[axis + 1 :])
    for outer in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], step):
            yield (*outer, slice(start, start + step))
