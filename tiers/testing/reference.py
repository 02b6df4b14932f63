"""What a product should be, and how far from it an honest kernel can land.

Nothing here calls a tier. Every reference is built from NumPy's float64 product, on pieces of the
operands so short that it makes no error that matters.
"""

from importlib import import_module
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

LIMB_BITS = 16
# A big product is verified through this many checksums a row.
CHECKSUMS = 128


class Expected(NamedTuple):
    """A result of `dtype` is right if it is within `tolerance` of `value`."""

    value: Array
    tolerance: Array
    dtype: np.dtype[Any]

    def wrong(self, result: Array) -> Array:
        """Mark the wrong elements. A NaN is wrong, unless the operands made it."""
        if is_integer(self.dtype):
            return np.asarray(result != self.value)
        with np.errstate(all="ignore"):
            result = widen(result)
            largest = float(finfo(self.dtype).max)
            may_overflow = ~(np.abs(self.value) + self.tolerance <= largest)
            close = np.abs(result - self.value) <= self.tolerance
            overflowed = np.isinf(result) & (
                (result.real * self.value.real > 0) | (result.imag * self.value.imag > 0)
            )
            return np.where(
                np.isfinite(self.value), ~(close | may_overflow & overflowed), np.isfinite(result)
            )

    def mismatch(self, result: Array) -> str | None:
        """Say in one line how `result` is wrong, or return None if it is right."""
        if result.shape != self.value.shape:
            return f"the result has shape {result.shape}, not {self.value.shape}"
        wrong = self.wrong(result)
        if not wrong.any():
            return None
        first = tuple(np.argwhere(wrong)[0].tolist())
        allowed = f" within {self.tolerance[first]:.2g}" if self.tolerance[first] else ""
        return (
            f"{wrong.sum()} of {wrong.size} elements wrong: {list(first)} is "
            f"{result[first].item()}, not {self.value[first].item()}{allowed}"
        )

    def exactly(self) -> Self:
        """Allow no error, for operands whose sums are exact in any order."""
        rounded = self.value.astype(self.dtype).astype(self.value.dtype)
        return self._replace(value=rounded, tolerance=np.zeros_like(self.tolerance))


def expect(
    a: Array,
    b: Array,
    dtype: DTypeLike,
    *,
    alpha: Any = 1,
    beta: Any = 1,
    c: Array | None = None,
    compute: str | None = None,
    terms: int | None = None,
) -> Expected:
    """Work out ``alpha * a @ b + beta * c`` for matrices or stacks, and a result of `dtype`.

    The tolerance is that of a sum of `terms` products, which is k unless most of them are 0.
    """
    dtype = np.dtype(dtype).newbyteorder("=")
    if is_integer(dtype):
        value = integer_product(a, b, 8 * dtype.itemsize) * np.uint64(alpha % 2**64)
        if c is not None:
            value += c.astype(np.uint64) * np.full(1, beta % 2**64, np.uint64)
        return Expected(value.astype(dtype), np.zeros(value.shape), dtype)

    accumulator = accumulator_of(a.dtype, b.dtype, dtype)
    a, b = widen(a), widen(b)
    with np.errstate(all="ignore"):
        value = alpha * (split_product(a, b) if finfo(accumulator).bits == 64 else a @ b)
        magnitude = abs(alpha) * (np.abs(a) @ np.abs(b))
        if compute == "strassen":
            magnitude = magnitude + abs(alpha) * strassen_magnitude(a, b)
        if c is not None:
            value, magnitude = value + beta * widen(c), magnitude + np.abs(beta * widen(c))
        error = summing_error(magnitude, terms or a.shape[-1], accumulator, compute)
        if dtype != accumulator:
            error += rounding_error(np.abs(value) + error, dtype)
    return Expected(value, error, dtype)


def verify(
    a: Array,
    b: Array,
    result: Array,
    compute: str | None = None,
    *,
    bias: Array | None = None,
    activation: Literal["relu"] | None = None,
) -> str | None:
    """Say in one line how `result` differs from ``activation(a @ b + bias)``, if it does.

    A big plain product that is right costs only its checksums, to which every element contributes.
    """
    if activation not in (None, "relu"):
        raise ValueError(f"the reference has no activation {activation!r}. It has only 'relu'.")
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    plain = bias is None and activation is None and result.shape == shape
    plain &= compute != "strassen"  # The checksums have no bound for it.
    if plain and shape[-1] > CHECKSUMS and checksums_agree(a, b, result, compute):
        return None
    expected = expect(a, b, result.dtype, c=bias, compute=compute)
    if activation == "relu":  # It brings no two numbers further apart, so the tolerance holds.
        expected = expected._replace(value=np.maximum(expected.value, 0))
    return expected.mismatch(result)


def checksums_agree(a: Array, b: Array, result: Array, compute: str | None) -> bool:
    """Add up groups of columns with random weights: that commutes with multiplying by `a`."""
    rng, n = np.random.default_rng(0), b.shape[-1]
    groups = np.arange(0, n, -(-n // CHECKSUMS))

    def fold(x: Array) -> Array:
        return np.add.reduceat(x, groups, axis=-1)

    if is_integer(result.dtype):
        # An odd weight loses no bit of an error, modulo a power of two.
        weights = rng.integers(2**64, size=n, dtype=np.uint64) | 1
        sums = integer_product(a, fold(b.astype(np.uint64) * weights), 8 * result.itemsize)
        found = fold(result.astype(np.uint64) * weights)
        return np.array_equal(sums.astype(result.dtype), found.astype(result.dtype))

    dtype, accumulator = result.dtype, accumulator_of(a.dtype, b.dtype, result.dtype)
    a, b, result, signs = widen(a), widen(b), widen(result), rng.choice([-1.0, 1.0], n)
    with np.errstate(all="ignore"):
        error = summing_error(np.abs(a) @ fold(np.abs(b)), a.shape[-1], accumulator, compute)
        if dtype != accumulator:
            error += fold(rounding_error(np.abs(result), dtype))
        return bool((np.abs(fold(result * signs) - a @ fold(b * signs)) < error).all())


# Tolerances


def finfo(dtype: DTypeLike) -> Any:
    """Return the limits of a float dtype. Only bfloat16 needs ml_dtypes, which is slow to load."""
    return (import_module("ml_dtypes") if np.dtype(dtype).kind == "V" else np).finfo(dtype)


def summing_error(
    magnitude: Array, k: int, accumulator: np.dtype[Any], compute: str | None
) -> Array:
    """Bound the error of k products, summed in any order, whose sizes add up to `magnitude`.

    Each term passes through at most k roundings, and 4 more for alpha, beta, c and the reference
    itself. Each costs a whole eps and not half, because tensor cores truncate.
    """
    limits = finfo(np.float16 if compute == "float16" else accumulator)
    roundings = (k + 4) * (3 if accumulator.kind == "c" else 1)  # 2k terms in each of two parts
    relative = roundings * float(limits.eps) + (2 * 2.0**-10 if compute == "tf32" else 0)
    # GPUs flush a subnormal product to zero.
    return relative * magnitude + roundings * float(limits.smallest_normal)


def strassen_magnitude(a: Array, b: Array) -> Array:
    """Return what stands for ``abs(a) @ abs(b)`` in the bound on Strassen's error, for any element.

    Two levels err by at most 12^2 (k / 4)^2 half-eps times the largest elements of a and b (Higham,
    Accuracy and Stability of Numerical Algorithms, 23.2). `summing_error` supplies one k. Three
    real products for a complex one err 4 times as much, of which it supplies 3.
    """
    largest = [np.abs(x).max((-2, -1), keepdims=True, initial=0) for x in (a, b)]
    return np.asarray(6 * (a.shape[-1] + 20) * largest[0] * largest[1])


def rounding_error(size: Array, dtype: np.dtype[Any]) -> Array:
    """Bound the error of rounding to the nearest number of `dtype`."""
    limits = finfo(dtype)
    return np.asarray(size * float(limits.eps) / 2 + float(limits.smallest_subnormal))


def accumulator_of(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    """Return the dtype in which a float result is summed."""
    return np.result_type(*(np.float32 if x.itemsize <= 2 else x for x in dtypes))


# Products without error


def integer_product(a: Array, b: Array, bits: int) -> Array:
    """Return ``a @ b`` as uint64, right in its low `bits`.

    This is long multiplication on 16-bit digits, whose products add up exactly in float64.
    """
    if a.shape[-1] > 2 ** (53 - 2 * LIMB_BITS):
        return np.asarray(a.astype(np.uint64) @ b.astype(np.uint64))
    shifts = range(0, bits, LIMB_BITS)
    a_limbs, b_limbs = (
        {shift: (x >> shift).astype(np.uint16).astype(np.float64) for shift in shifts}
        for x in (a.astype(np.uint64), b.astype(np.uint64))
    )
    pairs = [(i, j) for i in shifts for j in shifts if i + j < bits]
    return np.asarray(sum((a_limbs[i] @ b_limbs[j]).astype(np.uint64) << i + j for i, j in pairs))


def split_product(a: Array, b: Array) -> Array:
    """Return ``a @ b`` with about 20 more bits than float64 keeps while it sums.

    The leading bits of each row and column multiply and add up without any rounding, and the
    errors in the rest are as small as the rest is.
    """
    bits = (52 - a.shape[-1].bit_length()) // 2
    a_high, b_high = leading_bits(a, bits, axis=-1), leading_bits(b, bits, axis=-2)
    return np.asarray(a_high @ b_high + (a_high @ (b - b_high) + (a - a_high) @ b))


def leading_bits(x: Array, bits: int, axis: int) -> Array:
    """Cut `x` to a grid on which the largest element along `axis` has that many bits."""
    exponent = np.frexp(np.abs(x).max(axis, keepdims=True, initial=0))[1] - bits

    def cut(part: Array) -> Array:
        return np.asarray(np.ldexp(np.trunc(np.ldexp(part, -exponent)), exponent))

    return cut(x.real) + 1j * cut(x.imag) if x.dtype.kind == "c" else cut(x)


def widen(x: Array) -> Array:
    """Convert `x` to float64 or complex128."""
    return x.astype(np.complex128 if x.dtype.kind == "c" else np.float64, copy=False)


def is_integer(dtype: np.dtype[Any]) -> bool:
    """Tell whether results of `dtype` are exact."""
    return dtype.kind in "iu"
