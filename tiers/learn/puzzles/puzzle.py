"""What a puzzle consists of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

NUMBERS = (-4, -3, -2, -1, 1, 2, 3, 4)
#: What c holds at the start. It is no whole number, so it is never a right sum.
UNWRITTEN = 0.5


class Case(NamedTuple):
    """The sizes of one launch, and what sets it apart from the puzzle's other cases."""

    m: int
    n: int
    k: int = 0
    note: str = ""
    #: The elements of a are multiplied by `scale`, and then `shift` is added.
    scale: float = 1
    shift: float = 0

    @property
    def sizes(self) -> dict[str, int]:
        """The sizes that the kernel gets, which leave out a k of 0."""
        return {name: size for name, size in zip("mnk", self[:3], strict=True) if size}

    def __str__(self) -> str:
        sizes = ", ".join(f"{name} = {size}" for name, size in self.sizes.items())
        return sizes + f" ({self.note})" * bool(self.note)


class Task(NamedTuple):
    """What a kernel computes."""

    #: The rows and columns of each array, in the order of the arguments. The result, c, is last.
    shapes: Mapping[str, str]
    formula: Callable[..., NDArray[Any]]
    #: The error that is allowed, as a share of the largest element in a row of c.
    tolerance: float = 0


PRODUCT = Task({"a": "mk", "b": "kn", "c": "mn"}, np.matmul)
#: Here b is stored by columns.
B_TRANSPOSED = Task({"a": "mk", "b": "nk", "c": "mn"}, lambda a, b: a @ b.T)


@dataclass(frozen=True)
class Puzzle:
    """A kernel to be written, such as ``run(a, b, c, m, n, k)``: its arrays, and then its sizes."""

    #: The threads of a block, in x and in y.
    block: tuple[int, int]
    #: The rows and columns of c that one block computes. No columns means whole rows.
    tile: tuple[int, int]
    #: Each adds one difficulty to those before it, so the first that fails points to the cause.
    cases: tuple[Case, ...]
    #: The most that the kernel may use in the last case, by the keys of `budgets.MEASURES`.
    budgets: Mapping[str, int]
    #: The names of the panels in `pictures.PANELS` that show what the puzzle is about.
    panels: tuple[str, ...]
    #: How much of k a tile in shared memory holds, or 0 if the puzzle needs no shared memory.
    depth: int = 0
    task: Task = PRODUCT
    dtype: str = "float32"
    #: The case that is timed on a GPU.
    timed: Case = Case(2048, 2048, 2048)  # noqa: RUF009

    @property
    def is_product(self) -> bool:
        return self.task in (PRODUCT, B_TRANSPOSED)

    def grid(self, case: Case) -> tuple[int, int]:
        """Return how many blocks cover c, across and down."""
        return -(-case.n // (self.tile[1] or case.n)), -(-case.m // self.tile[0])

    def arrays(self, case: Case) -> dict[str, NDArray[Any]]:
        """Return the kernel's arrays. The operands are small whole numbers, so sums are exact."""
        random, sizes = np.random.default_rng(0), case.sizes | {"1": 1}
        shapes = {name: [sizes[x] for x in axes] for name, axes in self.task.shapes.items()}
        c = np.full(shapes.pop("c"), UNWRITTEN, np.float32)
        operands = {name: random.choice(NUMBERS, shape) for name, shape in shapes.items()}
        operands["a"] = operands["a"] * case.scale + case.shift
        return {name: x.astype(self.dtype) for name, x in operands.items()} | {"c": c}

    def expected(self, arrays: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
        """Return the right c."""
        return self.task.formula(*(x.astype(float) for name, x in arrays.items() if name != "c"))

    def wrong(self, c: NDArray[Any], expected: NDArray[Any]) -> NDArray[np.bool]:
        """Return where `c` differs from `expected` by more than rounding."""
        allowed = self.task.tolerance * abs(expected).max(axis=1, keepdims=True)
        return np.asarray(~(abs(c - expected) <= allowed))
