"""The calls of the sweep: shapes by dtypes by layouts, and a few that need particular values."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from tiers.bench import cases
from tiers.bench.cases import Array, Shape
from tiers.core.rules import DTYPE_NAMES, as_dtype
from tiers.testing.cases import random_matrix

#: The shapes of a and b. In place of b's, "a.T" makes b a view of a.
Shapes = tuple[Shape, Shape | Literal["a.T"]]


def sizes(m: int, n: int, k: int, *batch: int) -> Shapes:
    """Return the shapes of an m x n x k product, or of a stack of them."""
    return (*batch, m, k), (*batch, k, n)


KINDS: dict[str, list[Shapes]] = {
    "tiny": [sizes(3, 3, 3), sizes(8, 8, 8), ((4, 4), (4,)), ((10,), (10,))],
    "small": [sizes(24, 24, 24), sizes(100, 100, 100)],
    "large": [sizes(520, 520, 520)],
    "vector": [((100_000,), (100_000,)), ((700, 600), (600,)), ((600,), (600, 700))],
    "thin": [sizes(12, 400, 400), sizes(4000, 6, 40)],
    "long-k": [sizes(3, 3, 50_000), sizes(16, 16, 8000), ((100_000,), (100_000, 5))],
    "short-k": [sizes(500, 500, 1), sizes(400, 400, 8)],
    "stacks": [
        *(sizes(n, n, n, 5000) for n in (2, 3, 4)),
        sizes(3, 1, 3, 10_000),
        sizes(1, 1, 8, 10_000),
        sizes(12, 1, 12, 3000),
        sizes(16, 16, 16, 200),
    ],
    "stack-by-one": [((5000, 4, 4), (4, 4)), ((32, 6, 96), (96, 96)), ((3, 3), (5000, 3, 2))],
    "image": [((200, 300, 3), (3,)), ((200, 300, 3), (3, 3))],
    "points": [((100_000, 2), (2,)), ((2,), (2, 100_000))],
    "gram": [((30, 20), "a.T"), ((120, 160), "a.T"), ((8, 20_000), "a.T"), ((600, 400), "a.T")],
}

#: Each is the dtype of both operands, or "a@b".
DTYPES = (
    *DTYPE_NAMES,
    "bool",
    *("uint8@int8", "uint8@float32", "bool@float32", "int64@float64"),
    *("float32@float64", "float64@complex128"),
)
#: NumPy has a fast product for these alone, so the others leave out what is above `MOST_TERMS`.
BLAS_DTYPES = ("float32", "float64", "complex64", "complex128")
MOST_TERMS = 1 << 23
#: Unless dtypes or layouts are named, only these dtypes are tried in every layout.
DTYPES_IN_EVERY_LAYOUT = ("float32", "complex128", "int16")


#: How a and b lie in memory, each as one of `cases.LAYOUTS`.
LAYOUTS = {
    "c": ("N", "N"),
    "fortran": ("F", "F"),
    "b.t": ("N", "T"),
    "strided": ("x[..., ::2]", "x[..., ::2]"),
    "reversed": ("flipped", "flipped"),
    "broadcast": ("x[:1]", "N"),
}


class Point(NamedTuple):
    """One call of the sweep."""

    kind: str
    shapes: Shapes
    dtypes: str
    layout: str = "c"
    #: The share of ones, where the operands hold only 0 and 1. bool has half, unless this says.
    ones: float | None = None
    #: Whether the rival casts to float64 and back, as people do to make integers fast.
    against_cast: bool = False

    @property
    def name(self) -> str:
        """Such as "(700, 600) @ (600,)"."""
        notes = [f"{self.shapes[0]} @ {self.shapes[1]}"]
        notes += [f"{self.ones:.0%} ones"] if self.ones else []
        return ", ".join(notes + ["against the cast"] * self.against_cast)

    def operands(self) -> tuple[Array, Array]:
        """Make a and b. Their product is exact in any order of summing, so results must be equal.

        Integers take their dtype's whole range and wrap. Beside a float they are small whole
        numbers, as the floats are.
        """
        rng, names = np.random.default_rng(0), self.dtypes.split("@")
        dtypes = as_dtype(names[0]), as_dtype(names[-1])
        values = "random" if np.issubdtype(np.result_type(*dtypes), np.integer) else "whole"

        def draw(shape: Shape, side: int) -> Array:
            if self.ones or dtypes[side].kind == "b":
                x = (rng.random(shape, np.float32) < (self.ones or 0.5)).astype(dtypes[side])
            else:
                x = random_matrix(rng, shape, dtypes[side], values)
            return cases.LAYOUTS[LAYOUTS[self.layout][side]](x)

        a_shape, b_shape = self.shapes
        a = draw(a_shape, 0)
        return a, a.T if b_shape == "a.T" else draw(b_shape, 1)


#: Calls from real programs, whose size or values matter.
PARTICULAR = [
    Point("mask", ((2000, 2000), (2000,)), "bool"),
    Point("mask", ((2000, 2000), (2000, 200)), "bool"),
    Point("mask", ((2000, 2000), (2000,)), "bool", ones=0.01),
    Point("mask", sizes(300, 300, 300), "bool", ones=0.01),
    Point("image", ((427, 640, 3), (3,)), "uint8@float32"),
    Point("image", ((427, 640, 3), (3,)), "float32"),
    Point("points", ((1_000_000, 2), (2,)), "float32"),
    Point("points", ((1_000_000, 2), (2,)), "float64"),
    Point("gram", ((1500, 750), "a.T"), "float64"),
    Point("long-k", sizes(32, 32, 200_000), "float32"),
    Point("short-k", sizes(3000, 3000, 32), "float32"),
    Point("large", sizes(1200, 1200, 1200), "float32"),
    Point("adjacency", sizes(200, 200, 200), "int64", ones=0.1, against_cast=True),
    Point("adjacency", sizes(800, 800, 800), "int64", ones=0.1, against_cast=True),
]
KIND_NAMES = tuple(dict.fromkeys([*KINDS, *(point.kind for point in PARTICULAR)]))


def select(
    kinds: Sequence[str] = (), dtypes: Sequence[str] = (), layouts: Sequence[str] = ()
) -> list[Point]:
    """Return the calls of these kinds, dtypes and layouts. An empty list means all."""
    points = [x for x in cross(KINDS, dtypes, layouts) if _is_affordable(x)]
    points += [
        point._replace(layout=layout)
        for point in PARTICULAR
        for layout in layouts or ["c"]
        if point.dtypes in (dtypes or DTYPES)
    ]
    return [point for point in points if point.kind in (kinds or KIND_NAMES)]


def cross(
    kinds: Mapping[str, Sequence[Shapes]], dtypes: Sequence[str], layouts: Sequence[str]
) -> Iterator[Point]:
    """Yield every shape in every dtype and layout."""
    for kind, all_shapes in kinds.items():
        for shapes, dtype in product(all_shapes, dtypes or DTYPES):
            if shapes[1] == "a.T" and "@" in dtype:
                continue
            usual = LAYOUTS if dtypes or dtype in DTYPES_IN_EVERY_LAYOUT else ["c"]
            for layout in layouts or usual:
                yield Point(kind, shapes, dtype, layout)


def at_random(
    count: int,
    dtypes: Sequence[str] = (),
    layouts: Sequence[str] = (),
    *,
    seed: int = 0,
    most_terms: int = 1 << 26,
) -> list[Point]:
    """Draw calls whose sizes nobody chose, since a kernel is tuned on those that somebody did.

    Each doubling of a size is as likely as the next, and a quarter of them are powers of two.
    """
    rng = np.random.default_rng(seed)

    def size(largest: int) -> int:
        power = rng.uniform(0, math.log2(largest))
        return int(2 ** (round(power) if rng.random() < 0.25 else power))

    points: list[Point] = []
    while len(points) < count:
        stacked = rng.random() < 0.3
        batch = [size(20_000)] * stacked
        m, n, k = (size(200 if stacked else rng.choice([3000, 3000, 200_000])) for _ in "mnk")
        dtype = str(rng.choice(dtypes or [*BLAS_DTYPES, "float32", "float32", "float64"]))
        layout = str(rng.choice(layouts or ["c", "c", "b.t", "c" if stacked else "fortran"]))
        point = Point("stacked" if stacked else "single", sizes(m, n, k, *batch), dtype, layout)
        terms, elements = (math.prod(batch) * x for x in (m * n * k, m * k + k * n + m * n))
        if terms <= most_terms and elements <= most_terms // 16 and _is_affordable(point):
            points.append(point)
    return points


def _is_affordable(point: Point) -> bool:
    a, b = point.shapes
    n = a[0] if b == "a.T" else b[-1] if len(b) > 1 else 1
    return point.dtypes in BLAS_DTYPES or math.prod(a) * n <= MOST_TERMS
