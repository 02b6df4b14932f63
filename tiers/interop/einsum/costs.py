"""How many nanoseconds a step should take on one thread.

The rates were fitted to thousands of random steps on a Zen 3. An estimate may be out by a factor of
two, which is enough to tell a good way from a bad one.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

from tiers.interop.einsum.tensors import Sizes, Tensor

#: Starting a step, and reading or writing one byte of an array in order.
STEP, BYTE = 2500, 0.02
LINE, PAGE, L1, L2 = 64, 4096, 1 << 15, 1 << 19
#: By dtype's character code, how much longer than usual NumPy's loops take for a term.
SLOWNESS = {"?": 1.5, "F": 3, "D": 3, "g": 6, "G": 12, "e": 8, "E": 8}


def by_numpy(sizes: Sizes, tensors: Sequence[Tensor], order: str, is_einsum: bool) -> float:
    """Estimate NumPy's einsum, product or copy, whose loops nest in `order`."""
    loops = [sizes.of(order[-1:])]  # Their lengths, innermost first.
    for inner, outer in pairwise(reversed(order)):  # NumPy joins those whose axes merge.
        if any(x.strides.get(outer, 0) != sizes[inner] * x.strides.get(inner, 0) for x in tensors):
            loops.append(1)
        loops[-1] *= sizes[outer]
    terms, rows, planes = (math.prod(loops[i:]) for i in range(3))
    *operands, out = tensors
    count, slowness = len(operands), max(SLOWNESS.get(x.dtype.char, 1) for x in operands)
    is_copy, is_simple = count == 1 and not is_einsum, count == 1 or not is_einsum
    if is_copy or (is_simple and out.dtype.kind in "bc"):  # These loops are as quick as any.
        slowness = 1
    # NumPy has special loops for contiguous rows, and with one or two operands for scalars too.
    steps = [x.strides.get(order[-1:], 0) / x.dtype.itemsize for x in tensors]
    if slowness > 1 or count > 3 or not set(steps) <= ({1} if count == 3 else {0, 1}):
        term = (0.6 if count > 3 else 0.3) * count * slowness
    elif is_einsum:
        term = 0.35 if count == 3 else 0.012 * out.dtype.itemsize * min(sum(steps), 2)
    else:  # A product gathers short rows in a buffer.
        term = 0.045 * out.dtype.itemsize * (count == 2 and rows > 1 and loops[0] < 4096)
    time = terms * term + rows * (4 + count) + planes * 13 * (count - 1) * is_einsum
    time += sum([_misses(sizes, x, order) for x in tensors])
    return STEP + time + BYTE * _bytes(sizes, [*tensors, *[out] * is_einsum])  # einsum zeroes out.


def by_gemm(sizes: Sizes, tensors: Sequence[Tensor], batch: str, m: str, n: str, k: str) -> float:
    """Estimate `gemm` of a, b and out."""
    items, rows, cols, depth = map(sizes.of, (batch, m, n, k))
    dtype = tensors[0].dtype
    width = max(dtype.itemsize, 4) * (2 if dtype.kind == "c" or dtype.char in "lqLQ" else 1)
    time = BYTE / 4 * _bytes(sizes, tensors)
    # Tiny items share a vector, one in each lane.
    if is_tiny := max(rows * cols, rows * depth, cols * depth) <= 64 and items >= 8:
        time += items * rows * cols * depth * (0.4 + 0.03 * width)
    else:
        lanes = 32 // width  # A vector by a matrix costs only what its elements do, below.
        padded = rows * depth * math.ceil(cols / lanes) * lanes if min(rows, cols) > 1 else 0
        time += items * (28 + padded * (0.001 if dtype.kind == "b" else 0.0052 * width))
    for x, sides in zip(tensors, ((m, k), (k, n), (m, n)), strict=True):
        own, is_out = x.without(batch), x is tensors[2]
        # An element narrower than the kernel's must be converted.
        each = 0.012 * x.dtype.itemsize if x.dtype.itemsize >= 4 else 0.45 if is_out else 0.15
        if is_tiny or not own:
            each += 1 / max(sizes.of(batch[-1:]), 1)
        elif abs(x.strides[own[-1]]) > x.dtype.itemsize:  # It must be gathered or scattered.
            each += (1.7 if x.dtype.char == "e" else 0.5) * (1 + is_out)
        else:
            each += 0.5 / max(sizes.of(sides[own[-1] in sides[1]]), 1)
        time += each * items * sizes.of(own) + 1.5 * _misses(sizes, x, batch + own)
    # Without a sum it gains only where NumPy's loops are short, and is often slower than this.
    return STEP + time * (1.3 if dtype.kind == "c" else 1) * (1 if k else 2.2)


def _bytes(sizes: Sizes, tensors: Sequence[Tensor]) -> int:
    return sum([sizes.of(x.strides) * x.dtype.itemsize for x in tensors])


def _misses(sizes: Sizes, x: Tensor, order: str) -> float:
    """Return the time lost where loops jump from one stretch of `x` to another.

    A jump is cheap if the cache can keep each line until the loops return for the rest of it. Lines
    whose distance is a multiple of a power of two compete for a few places there.
    """
    own, stretch = [y for y in order if x.strides.get(y)], x.dtype.itemsize
    while own and abs(x.strides[own[-1]]) <= stretch:
        stretch *= sizes[own.pop()]
    jumps, lines, gap = sizes.of(order[: order.index(own[-1]) + 1]) if own else 0, 1, PAGE
    while own and abs(x.strides[own[-1]]) > max(stretch, LINE - 1):
        gap = math.gcd(gap, x.strides[own[-1]])
        lines *= sizes[own.pop()]
    needed = lines * max(gap, LINE)
    return jumps * (0.55 * (needed > L1) + (0.7 + gap / PAGE) * (needed > L2))
