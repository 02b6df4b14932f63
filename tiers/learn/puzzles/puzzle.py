"""What a puzzle consists of."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Case(NamedTuple):
    """The sizes of one product, and what sets it apart from the puzzle's other cases."""

    m: int
    n: int
    k: int
    note: str = ""

    def __str__(self) -> str:
        return f"m = {self.m}, n = {self.n}, k = {self.k}" + f" ({self.note})" * bool(self.note)


@dataclass(frozen=True)
class Puzzle:
    """A kernel ``run(a, b, c, m, n, k)`` to be written, which sets c to the product of a and b."""

    #: The threads of a block, in x and in y.
    block: tuple[int, int]
    #: The rows and columns of c that one block computes.
    tile: tuple[int, int]
    #: Each adds one difficulty to those before it, so the first that fails points to the cause.
    cases: tuple[Case, ...]
    #: The most that the kernel may use in the last case, by the keys of `budgets.MEASURES`.
    budgets: Mapping[str, int]
    #: The names of the panels in `pictures.PANELS` that show what the puzzle is about.
    panels: tuple[str, ...]
    #: How much of k a tile in shared memory holds, or 0 if the puzzle needs no shared memory.
    depth: int = 0
    #: Whether b is stored by columns, as an n x k array.
    b_transposed: bool = False
    dtype: str = "float32"
    #: The product that is timed on a GPU.
    timed: Case = Case(2048, 2048, 2048)  # noqa: RUF009

    def grid(self, case: Case) -> tuple[int, int]:
        """Return how many blocks cover c, across and down."""
        return -(-case.n // self.tile[1]), -(-case.m // self.tile[0])

    def operands(self, case: Case) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return a and b as the kernel gets them: small whole numbers, whose product is exact."""
        random = np.random.default_rng(0)
        shapes = (case.m, case.k), (case.n, case.k) if self.b_transposed else (case.k, case.n)
        a, b = (random.choice([-4, -3, -2, -1, 1, 2, 3, 4], x).astype(self.dtype) for x in shapes)
        return a, b

    def factors(self, a: NDArray[Any], b: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the m x k and k x n matrices that the stored operands stand for."""
        return a.astype(float), (b.T if self.b_transposed else b).astype(float)
