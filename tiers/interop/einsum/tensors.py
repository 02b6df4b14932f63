"""The arrays of a sum while it is planned. Each axis has a *label*, as in the subscripts."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from tiers.interop.ufunc_rules import DType

Shape: TypeAlias = tuple[int, ...]


class Sizes(dict[str, int]):
    """The size of each label."""

    def of(self, labels: Iterable[str]) -> int:
        return math.prod([self[x] for x in labels])


class Tensor(NamedTuple):
    """An operand, or an array that a step makes from other tensors."""

    #: In bytes, by label, outermost first. Axes of size 1 are left out.
    strides: dict[str, int]
    dtype: DType
    #: The step that makes it, or else its position among the operands.
    step: Step | None = None
    position: int = 0
    #: How long it should take to make, with all that its step reads.
    nanoseconds: float = 0

    @property
    def labels(self) -> str:
        return "".join(self.strides)

    def without(self, labels: Container[str]) -> str:
        return "".join([x for x in self.strides if x not in labels])


class Step(NamedTuple):
    """It calls `run` with a view of each input, and last of the tensor that it makes."""

    run: Callable[..., object]
    inputs: Sequence[Tensor]
    #: For each of those views, the labels that each of its axes stands for.
    axes: Sequence[Sequence[str]]


def walk(tensors: Sequence[Tensor], labels: str = "") -> str:
    """Return the labels in the order in which NumPy nests its loops, outermost first.

    Starting from the order of `labels`, each moves inwards past those that have a longer stride in
    every tensor that steps along both.
    """
    order: list[str] = []
    for new in reversed(labels or dict.fromkeys(x for own in tensors for x in own.strides)):
        place = 0
        for i, old in enumerate(order):
            pairs = [(x.strides.get(old), x.strides.get(new)) for x in tensors]
            if longer := [abs(p) > abs(q) for p, q in pairs if p and q]:
                if not all(longer):
                    break
                place = i + 1
        order.insert(place, new)
    return "".join(order)
