"""Settles how a hand-in is to be called, where its text does not say.

A *reading* is one way to call it: by rows or by columns, say, or on arrays or on lists. Each is
tried on a small product, and one is kept. All cases are then judged by that reading alone, so a
kernel that is right in one way here and in another way there fails.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations, product
from typing import NamedTuple, Self

from tiers.grading.isolation import HandInError
from tiers.testing.cases import Case, Options, Types, rounded_up
from tiers.testing.functions import Form, Function
from tiers.testing.subjects import Subject

#: The form that the track teaches.
PLAIN = "m,n,k,a,b,c,row-major,assigns"
#: In each pair, the usual one comes first.
CHOICES = (("row-major", "column-major"), ("assigns", "adds"), ("arrays", "lists"))
KINDS = (
    dict.fromkeys(("a", "b", "c"), "matrix")
    | dict.fromkeys(("m", "n", "k", "lda", "ldb", "ldc"), "size")
    | dict.fromkeys(("alpha", "beta"), "scalar")
)
#: Under a wrong reading a few elements are right by chance, but never this share of them.
EVIDENCE = 0.25


class Fixed(NamedTuple):
    """What an instructor has laid down: some words of `CHOICES`, and perhaps the arguments."""

    words: frozenset[str] = frozenset()
    arguments: tuple[str, ...] = ()

    @classmethod
    def of(cls, text: str) -> Self:
        """Read a list such as "n, a, b, c, column-major", or raise a ValueError."""
        text = re.sub(r"\b(row|column)[ _]?major", r"\1-major", text.lower())
        words = re.findall(r"[\w-]+", text)
        known = [word for pair in CHOICES for word in pair]
        if unknown := [word for word in words if word not in (*known, *KINDS)]:
            raise ValueError(
                f"a form has no word {unknown[0]!r}. Choose from {', '.join(known)}, and list any "
                f"arguments in their order: {', '.join(KINDS)}."
            )
        if both := [pair for pair in CHOICES if set(pair) <= set(words)]:
            raise ValueError(f"a form cannot have both {' and '.join(both[0])}.")
        if (arguments := tuple(x for x in words if x in KINDS)) and not is_whole(arguments):
            raise ValueError(f"({', '.join(arguments)}) are not the arguments of a product.")
        return cls(frozenset(words), arguments)

    def open(self, usual: str) -> list[bool]:
        """List what is still possible: False for the `usual` word, and True for its opposite."""
        pair = next(pair for pair in CHOICES if usual in pair)
        return [word != usual for word in pair if word in self.words] or [False, True]


def is_whole(arguments: Sequence[str]) -> bool:
    """Tell whether a product can be computed from arguments with these roles."""
    parts = product(("n", "m n k"), ("", "lda ldb ldc"), ("", "alpha", "alpha beta"))
    return any(sorted(arguments) == sorted(" ".join(("a b c", *x)).split()) for x in parts)


def settle(readings: Sequence[Function], fixed: Fixed, dtype: str | None, unit: int) -> Function:
    """Return the reading that fits, or else the likeliest, whose check will then say what is wrong.

    `readings` are those that the text leaves open. Sizes will be multiples of `unit`.
    """
    if not (declared := readings[0].form):
        return _in_python(readings[0], fixed, dtype, unit)
    found, wanted = declared.arguments, fixed.arguments or declared.arguments
    if [KINDS[x] for x in found] != [KINDS[x] for x in wanted]:
        raise HandInError(
            f"wrong arguments: it takes ({', '.join(found)}), and must take ({', '.join(wanted)})"
        )
    adding = [False] if "beta" in declared.arguments else fixed.open("assigns")
    readings = [
        replace(x, form=Form(fixed.arguments or x.form.arguments, by_columns, adds))
        for x, by_columns, adds in product(readings, fixed.open("row-major"), adding)
        if x.form
    ]
    # On squares, no reading takes a kernel outside its matrices.
    sides = rounded_up([32] if readings[0].device == "simulator" else [32, 128], unit)
    best = _fitting(readings, [(side,) * 3 for side in sides], EVIDENCE)
    if best is None:
        best = _first_that_runs(readings, (sides[0],) * 3)
        return replace(best, remarks=(*best.remarks, "assumed, as no form fits"))
    return best if fixed.arguments else _with_sizes_in_order(best, unit)


def _in_python(function: Function, fixed: Fixed, dtype: str | None, unit: int) -> Function:
    """Choose arrays or lists, and a dtype."""
    ways = product(fixed.open("arrays"), [dtype] if dtype else ["float32", "float64"])
    readings = [replace(function, lists=lists, dtype=x) for lists, x in ways]
    shape = rounded_up((8, 8, 8), unit)
    return _fitting(readings, [shape], EVIDENCE) or _first_that_runs(readings, shape)


def _first_that_runs(readings: Sequence[Function], shape: Sequence[int]) -> Function:
    """A wrong result says more of the real mistake than a fault under the wrong reading does."""
    return next((x for x in readings if _share_right(x, *shape) >= 0), readings[0])


def _with_sizes_in_order(function: Function, unit: int) -> Function:
    """Courses differ in what they call the three sizes, except where they follow BLAS."""
    if not (form := function.form) or form.square or "lda" in form.arguments:
        return function
    renamed = (dict(zip("mnk", order, strict=True)) for order in permutations("mnk"))
    orders = [tuple(names.get(x, x) for x in form.arguments) for names in renamed]
    readings = [replace(function, form=replace(form, arguments=x)) for x in orders]
    (step,) = rounded_up([8], unit)
    return _fitting(readings, [(2 * step, 3 * step, step)], least=1) or function


def _fitting(
    readings: Sequence[Function], shapes: Sequence[Sequence[int]], least: float
) -> Function | None:
    """Return the first reading that is right, or else the best with the `least` share right."""
    if len(readings) == 1:
        return readings[0]
    for shape in shapes:
        shares = []
        for reading in readings:
            shares.append(_share_right(reading, *shape))
            if shares[-1] == 1:
                break
        if max(shares) >= least:
            return readings[shares.index(max(shares))]
    return None


def _share_right(function: Function, m: int, n: int, k: int) -> float:
    """Return the share of one product's elements that it gets right, or -1 if it raises."""
    adds = bool(function.form and function.form.adds)
    case = Case(m, n, k, Types(*[function.dtype] * 3), update=adds)
    # A wrong reading, or a whole tile at an edge, must not end in a crash.
    room = (max(m, n, k) + 256) ** 2 if function.form else 0
    if not (symptom := Subject(function, Options()).attempt(case, guard=room, sentinel=0)):
        return 1
    if symptom.expected and symptom.result.shape == (m, n):
        return 1 - float(symptom.expected.wrong(symptom.result).mean())
    return -1 if symptom.kind in ("exception", "kernel fault") else 0
