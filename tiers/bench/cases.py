"""What is multiplied. A `Case` describes a product, and makes its `Operands` when they are due."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import psutil
from numpy.typing import NDArray

from tiers.core.rules import as_dtype, infer_shape
from tiers.testing.cases import random_matrix

Array = NDArray[Any]
Shape = tuple[int, ...]


class Operands(NamedTuple):
    """The arguments of one call. With a `bias` it is a layer: relu(a @ b + bias), b constant."""

    a: Array
    b: Array
    out_dtype: np.dtype[Any]
    bias: Array | None = None

    @property
    def terms(self) -> int:
        """How many multiply-adds the product takes."""
        return math.prod(infer_shape(self.a.shape, self.b.shape)) * int(self.a.shape[-1])

    def corner(self, side: int, multiple_of: int = 1) -> Self:
        """Return a smaller product of the same kind, with no axis much longer than `side`."""

        def cut(x: Array) -> Array:
            # A kernel may rely on sizes that are multiples of its tile, so keep their factors.
            ends = (side + -side % math.lcm(math.gcd(size, 96), multiple_of) for size in x.shape)
            return x[tuple(map(slice, ends))].copy("K")

        bias = None if self.bias is None else cut(self.bias)
        return self._replace(a=cut(self.a), b=cut(self.b), bias=bias)


@dataclass(frozen=True)
class Case:
    """A product to time, of random numbers unless its arrays are `given`."""

    a_shape: Shape
    b_shape: Shape
    dtype: str = "float32"
    label: str = ""
    #: How a and b lie in memory, each one of the keys of `LAYOUTS`.
    layouts: tuple[str, str] = ("N", "N")
    out_dtype: str | None = None
    layer: bool = False
    given: tuple[Array, Array] | None = field(default=None, compare=False)

    @classmethod
    def of(cls, m: int, n: int, k: int, batch: Shape = (), **details: Any) -> Self:
        """Describe a product by its sizes."""
        return cls((*batch, m, k), (*batch, k, n), **details)

    @property
    def sizes(self) -> dict[str, int]:
        """m, n, k and the number of products in the batch."""
        (*a_batch, m, k), (*b_batch, _, n) = self.a_shape, self.b_shape
        return {"m": m, "n": n, "k": k, "batch": math.prod(np.broadcast_shapes(a_batch, b_batch))}

    @property
    def name(self) -> str:
        """Such as "scores 12 of 128x128x64"."""
        m, n, k, batch = self.sizes.values()
        return f"{self.label} {f'{batch} of ' if batch > 1 else ''}{m}x{n}x{k}".strip()

    @property
    def nbytes(self) -> int:
        """The size of the operands and the result."""
        m, n, _, batch = self.sizes.values()
        inputs = (math.prod(self.a_shape) + math.prod(self.b_shape)) * as_dtype(self.dtype).itemsize
        return inputs + batch * m * n * as_dtype(self.out_dtype or self.dtype).itemsize

    @property
    def bytes_needed(self) -> int:
        """Each matrix, a copy to work on, two probes, and two in float64 to verify it."""
        itemsize = as_dtype(self.dtype).itemsize
        return self.nbytes // itemsize * (4 * itemsize + 16)

    def check_fits(self) -> None:
        """Raise a MemoryError now, before the system runs out and ends the process."""
        if (needed := self.bytes_needed) > memory_limit():
            raise MemoryError(
                f"{self.name} in {self.dtype} needs about {needed // 10**9 + 1:,} GB to time and "
                f"verify, and there are {memory_limit() / 1e9:.1f} GB. Choose a smaller size."
            )

    def operands(self) -> Operands:
        """Make the arrays. They are the same on every run."""
        dtype, rng = as_dtype(self.dtype), np.random.default_rng(0)
        a, b = self.given or (
            LAYOUTS[layout](random_matrix(rng, shape, dtype))
            for layout, shape in zip(self.layouts, (self.a_shape, self.b_shape), strict=True)
        )
        bias = random_matrix(rng, self.b_shape[-1:], dtype) if self.layer else None
        return Operands(a, b, as_dtype(self.out_dtype or dtype), bias)


#: Each returns its matrix with other strides. The last two change its values too.
LAYOUTS: dict[str, Callable[[Array], Array]] = {
    "N": lambda x: x,
    "T": lambda x: x.mT.copy().mT if x.ndim > 1 else x,
    "F": np.asfortranarray,
    "z.real": lambda x: (x + 0j).real,
    "x[::2, ::2]": lambda x: x.repeat(2, -1).repeat(2, -2)[..., ::2, ::2],
    "x[..., ::2]": lambda x: x.repeat(2, -1)[..., ::2],
    "flipped": np.flip,
    "x[:1]": lambda x: np.broadcast_to(x[:1], x.shape),
}


def memory_limit() -> int:
    """Return the bytes that this process may use: the machine's, its container's or its own."""
    limits = [int(psutil.virtual_memory().total)]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_bytes()))
    if hasattr(psutil, "RLIMIT_AS"):  # Windows has no such limit, and macOS ignores it.
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)
