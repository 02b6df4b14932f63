"""The options of a check, the cases that it tries, and the numbers in them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tiers.core.errors import UnsupportedError
from tiers.core.rules import DTYPE_NAMES, as_dtype
from tiers.dispatch import registry
from tiers.testing.frames import LAYOUTS
from tiers.testing.functions import Form
from tiers.testing.reference import finfo

#: A sum of one term may be off by this many roundings, whatever k is. That leaves room for
#: Strassen's method, and none for operands that were rounded to a narrower type.
ONE_TERM_SLACK = 1024
# The long sum is left out where sizes must be such large multiples that it has more terms.
MOST_TERMS = 2**29
# No function is tried at an edge beyond this.
LARGEST_MULTIPLE = 4096
EMPTY_SHAPES = [(m, n, k) for m, n, k in product((0, 2), (0, 3), (0, 2)) if not m * n * k]

#: Names of dtypes that are common outside NumPy.
ALIASES = {"bf16": "bfloat16", "bfloat": "bfloat16"} | {
    f"{prefix}{bits}": f"float{bits}" for prefix in ("f", "fp") for bits in (16, 32, 64)
}


def dtype_name(dtype: DTypeLike) -> str:
    """Return NumPy's name for one of gemm's dtypes, or raise a TypeError."""
    meant: Any = dtype
    if isinstance(dtype, str) and len(dtype) > 1:  # To NumPy "f" is real, and "F" is complex.
        word = re.sub(r"^(np|numpy|torch)\.", "", dtype.lower())
        meant = ALIASES.get(word, word)
    with suppress(TypeError, ValueError, SyntaxError):
        if (name := as_dtype(meant).name) in DTYPE_NAMES:
            return name
    raise TypeError(f"gemm has no dtype {str(dtype)!r}. Choose from {', '.join(DTYPE_NAMES)}.")


@dataclass
class Options:
    """The options of `check_gemm`. A bad one is refused, and `dtypes` becomes a list of names."""

    dtypes: Any = None
    contiguous: bool = False
    multiple_of: int = 1
    #: None gives no size of 0, as False does. A hand-in is then tried on those apart.
    empty: bool | None = None
    compute: Any = None
    device: str = "cpu"
    seed: int = 0

    def __post_init__(self) -> None:
        for name, value, least in (("multiple_of", self.multiple_of, 1), ("seed", self.seed, 0)):
            if not isinstance(value, (int, np.integer)) or value < least:
                raise ValueError(f"{name} must be a whole number from {least} up, not {value!r}.")
        self.multiple_of = unit = int(self.multiple_of)
        if unit > LARGEST_MULTIPLE:
            raise ValueError(f"multiple_of can be at most {LARGEST_MULTIPLE}, not {unit}.")
        if self.dtypes is not None:
            given = [self.dtypes] if isinstance(self.dtypes, str | type | np.dtype) else self.dtypes
            self.dtypes = list(dict.fromkeys(map(dtype_name, given)))
        if self.dtypes == []:
            raise ValueError(
                "dtypes is empty, so nothing would be checked. Name one, or pass None."
            )
        if self.compute not in (None, "strassen"):
            raise ValueError(f"compute must be 'strassen' or None, not {self.compute!r}.")
        if self.device not in ("cpu", "gpu", "cuda"):
            raise ValueError(f"device must be 'cpu' or 'gpu', not {self.device!r}.")
        if self.device != "cpu" and (why := registry.load("cuda").missing(None)):
            raise UnsupportedError(f"cannot check on the GPU: {why}.")


class Types(NamedTuple):
    """The dtypes of a, b and the result."""

    a: str
    b: str
    out: str

    def __str__(self) -> str:
        return self.a if len(set(self)) == 1 else f"{self.a} x {self.b} -> {self.out}"


@dataclass(frozen=True)
class Case:
    """One product to try. Each default is the simplest choice."""

    m: int
    n: int
    k: int
    types: Types
    values: str = "whole"  # see random_matrix and one_term_operands
    a_layout: str = "contiguous"
    b_layout: str = "contiguous"
    again: str | None = None  # the operand that had other values in the call just before
    # The fields below vary only for a subject that takes them.
    out_layout: str | None = None
    trans_a: str = "N"
    trans_b: str = "N"
    update: bool = False  # out = alpha * a @ b + beta * out
    scalars: tuple[float, float] = (2, -3)  # alpha and beta
    batch: int = 0
    broadcast: str | None = None  # the operand whose batch stride is 0

    def features(self) -> dict[str, Any]:
        """Return the choices that are not the simplest."""
        chosen = {field: getattr(self, field.name) for field in fields(self)[4:]}
        return {field.name: value for field, value in chosen.items() if value != field.default}

    def __str__(self) -> str:
        features = "".join(f", {name}={value}" for name, value in self.features().items())
        return f"m={self.m}, n={self.n}, k={self.k}, {self.types}{features}"


class Reach(NamedTuple):
    """The sizes that matter to a subject."""

    #: For m, n and k, each size at which a tile or a block may end.
    edges: tuple[set[int], set[int], set[int]]
    #: For m, n and k, a size that takes more than one of the largest blocks.
    beyond: tuple[int, int, int]
    #: The small sizes of the other axes, while one axis is tried at its edges.
    rest: tuple[int, int, int]
    #: A size to try on all three axes at once.
    cube: int
    #: A k far beyond every block, or 0.
    long_k: int = 0


def shapes(reach: Reach) -> Iterator[tuple[int, ...]]:
    """Yield ``(m, n, k)`` on both sides of every edge. Thin shapes reach far at little cost."""
    yield from (*EMPTY_SHAPES, (2, 3, 2))
    yield from product((1, 7), (1, 9), (1, 2, 5))
    for axis in range(3):
        for size in sorted({edge + step for edge in reach.edges[axis] for step in (-1, 0, 1)}):
            yield (*reach.rest[:axis], size, *reach.rest[axis + 1 :])
        yield (*reach.beyond[:axis], reach.rest[axis], *reach.beyond[axis + 1 :])
    yield reach.cube + 3, reach.cube + 5, reach.cube + 1


def rounded_up(sizes: Iterable[int], unit: int) -> tuple[int, ...]:
    """Return the next multiple of `unit` for each size."""
    return tuple(-(-size // unit) * unit for size in sizes)


def generate(
    reach: Reach, types: Types, options: Options, tier: bool, form: Form | None
) -> list[Case]:
    """Return the cases for one set of dtypes, smallest first."""
    rng, multiple_of = np.random.default_rng(options.seed), options.multiple_of
    layouts: Sequence[str] = LAYOUTS[:1] if options.contiguous else LAYOUTS
    if form:
        layouts = layouts[: 2 if "lda" in form.arguments else 1]
    sizes = {
        rounded_up((shape[1],) * 3 if form and form.square else shape, multiple_of)
        for shape in shapes(reach)
        if (options.empty and multiple_of == 1) or 0 not in shape
    }

    def pick(*choices: Any) -> Any:
        return choices[rng.integers(len(choices))]

    def dress(m: int, n: int, k: int, values: str, **fixed: Any) -> Case:
        features = {"a_layout": pick(*layouts), "b_layout": pick(*layouts)}
        if tier:
            features |= {"trans_a": pick(*"NNTC"), "trans_b": pick(*"NNTC")}
            features["out_layout"] = pick(None, *layouts)
            features["update"] = features["out_layout"] is not None and pick(False, True)
        if form:
            features["out_layout"] = pick(None, *layouts[1:])
            features["update"] = form.reads_c or "alpha" in form.arguments
        return Case(m, n, k, types, values, **features | fixed)

    # The tolerance grows with k, until it would hide a lost term. Whole numbers need none.
    exact = as_dtype(types.out).kind in "iu"
    cases = [dress(m, n, k, "random" if exact or k <= 9 else "whole") for m, n, k in sorted(sizes)]
    m, n, k, deep = rounded_up((*reach.rest, reach.beyond[2]), multiple_of)
    cases += [
        dress(m, n, depth, values) for depth in (k, deep) for values in ("random", "positive")
    ]
    side, long_k = rounded_up((reach.cube + 1, reach.long_k), multiple_of)
    large = [(m, n, deep), (side, side, side)]
    if 0 < m * n * long_k <= MOST_TERMS:
        large.append((m, n, long_k))
        cases.append(dress(m, n, long_k, "random" if exact else "whole"))
    # Whole numbers survive a narrower type, and the tolerance of a long sum hides one too.
    cases += [dress(*shape, "one term") for shape in large if not exact]
    for layout in layouts:
        cases.append(dress(m, n, k, "random", a_layout=layout, b_layout=layout))
    if tier:
        for trans_a, trans_b in product("NTC", repeat=2):
            cases.append(dress(m, n, k, "random", trans_a=trans_a, trans_b=trans_b))
        for broadcast in (None,) if options.contiguous else (None, "a", "b"):
            cases.append(dress(m, n, k, "random", batch=3, broadcast=broadcast))
    else:
        cases += [dress(m, n, k, "random", again=name) for name in "ab"]
    if form and "beta" in form.arguments:  # Kernels often have short cuts for 0 and 1.
        cases += [dress(m, n, k, "random", scalars=x) for x in ((1, 0), (1, 1), (0.5, 0), (2, 1))]
    return sorted(cases, key=lambda case: (case.m * case.n * case.k or np.inf, case.m, case.n))


def random_matrix(
    rng: np.random.Generator, shape: tuple[int, ...], dtype: DTypeLike, values: str = "random"
) -> NDArray[Any]:
    """Draw an array of one of three kinds of `values`.

    "random" is normal floats, or integers from the dtype's whole range, whose sums overflow.
    "positive" floats have a mean of 1, so sums grow and show a narrow accumulator.
    "whole" numbers are small and never 0: sums are exact in any order, and every term counts.
    """
    dtype = as_dtype(dtype)
    if dtype.kind == "c":
        parts = random_matrix(rng, (*shape, 2), np.finfo(dtype).dtype, values)
        return parts.view(dtype).reshape(shape)
    if values == "whole":
        choices = np.array([1, 2, 3] if dtype.kind == "u" else [-3, -2, -1, 1, 2, 3], dtype)
        return np.asarray(choices[rng.integers(len(choices), size=shape, dtype=np.uint8)])
    if dtype.kind in "iu":
        low, high = 0 if values == "positive" else np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.asarray(rng.integers(low, high, shape, dtype, endpoint=True))
    floats = rng.uniform(0.5, 1.5, shape) if values == "positive" else rng.standard_normal(shape)
    return floats.astype(dtype)


def every_bit(rng: np.random.Generator, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Draw floats of a size from 1 to 1.25 whose last bit is set, so any rounding changes them.

    A complex one is real or imaginary: the product of two is then rounded once, by any formula.
    """
    dtype = as_dtype(dtype)
    eps = float(finfo(dtype).eps)
    sizes = 1 + eps * (rng.integers(round(0.25 / eps), size=shape) | 1)
    signs = rng.choice([1, -1, 1j, -1j] if dtype.kind == "c" else [1, -1], shape)
    return np.asarray(sizes * signs).astype(dtype)


def one_term_operands(rng: np.random.Generator, a: NDArray[Any], b: NDArray[Any]) -> None:
    """Fill `a` and `b` with numbers that need every bit, but leave `a` only one in each row."""
    m, k = a.shape[-2:]
    a[...], b[...] = 0, every_bit(rng, b.shape, b.dtype)
    a[..., np.arange(m), rng.integers(k, size=m)] = every_bit(rng, a.shape[:-1], a.dtype)
