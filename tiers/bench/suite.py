"""The cases of ``gemm-tiers bench --suite``: products from real work, in named groups."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from tiers.bench import subjects
from tiers.bench.cases import Case, Operands
from tiers.bench.peers import PACKAGES
from tiers.bench.records import Record
from tiers.bench.subjects import Subject, subject
from tiers.bench.timing import Call, Effort
from tiers.bench.trials import measure
from tiers.dispatch import gemm

EFFORT = Effort(
    rounds=5, least_rounds=2, block_seconds=0.02, longest_block_seconds=0.15, budget_seconds=3.5
)
PEERS = tuple(PACKAGES)


def _in_float32(operands: Operands) -> Operands:
    return Case(operands.a.shape, operands.b.shape, "float32").operands()


def _contiguous(operands: Operands) -> Operands:
    return operands._replace(a=operands.a.copy("C"), b=operands.b.copy("C"))


def _in_turn(operands: Operands, threads: int) -> Call:
    ours, theirs = (partial(product, operands.a, operands.b) for product in (gemm, np.matmul))
    return Call(lambda: (ours(), theirs())[0])


#: Subjects that do related work, as yardsticks.
REFERENCES = {
    "numpy float32": subject("numpy")._replace(convert=_in_float32),
    "auto contiguous": subject("auto")._replace(convert=_contiguous),
    "in turn": subject("auto")._replace(bind=_in_turn),
}


def _subject(name: str) -> Subject:
    known = REFERENCES.get(name)
    return known._replace(name=name, role="reference") if known else subject(name)


class Group(NamedTuple):
    """Cases of one kind. Each of `ours` is compared with the fastest of each set of `rivals`."""

    about: str
    cases: Sequence[Case]
    #: If it is empty, every step of the ladder that runs here.
    ours: Sequence[str] = ("auto",)
    rivals: Sequence[Sequence[str]] = (("numpy", "torch"), ("onnxruntime",))
    effort: Effort = EFFORT
    #: It runs only at the lowest of the thread counts that were asked for.
    one_count: bool = False
    subject: Callable[[str], Subject] = _subject

    def resized(self, sizes: Sequence[tuple[int, int, int]]) -> "Group":
        """Return a group that asks the same question about other sizes."""
        cases = (
            replace(case, a_shape=(*case.a_shape[:-2], m, k), b_shape=(*case.b_shape[:-2], k, n))
            for case in self.cases
            for m, n, k in sizes
        )
        return self._replace(cases=list(dict.fromkeys(cases)))

    def run(self, name: str, case: Case, threads: list[int], more: Sequence[str]) -> list[Record]:
        """Time its subjects, and `more`, on one of its cases."""
        names = list(dict.fromkeys(chain(self.ours or subjects.ladder(), *self.rivals, more)))
        if "complex" in case.dtype:  # A complex term is four times the work.
            names = [x for x in names if x not in REFERENCES]
        counts = threads[:1] if self.one_count else threads
        return measure(case, list(map(self.subject, names)), counts, self.effort, name)


def squares(*sides: int, **details: Any) -> list[Case]:
    """Describe square products."""
    return [Case.of(side, side, side, **details) for side in sides]


def shapes(*sizes: tuple[int, int, int], **details: Any) -> list[Case]:
    """Describe products by their (m, n, k)."""
    return [Case.of(*size, **details) for size in sizes]


CORE = {
    "tiny": Group("squares whose cost is the call", squares(8, 20)),
    "small": Group("squares that stay in the inner caches", squares(48, 100, 200)),
    "large": Group("squares that outgrow them", squares(720, 1500)),
    "odd": Group("squares with ragged edges", squares(127, 1001)),
    "power-of-two": Group("squares whose rows collide in the caches", squares(256, 1024)),
    "matrix-vector": Group("one row or one column", shapes((2048, 1, 2048), (1, 3072, 768))),
    "few-rows": Group("a few inputs by large weights", shapes((4, 2048, 2048), (16, 3072, 768))),
    "tall-skinny": Group("many rows, few columns", shapes((100_000, 16, 16), (20_000, 8, 256))),
    "long-k": Group("a small result of long sums", shapes((16, 16, 100_000), (96, 96, 20_000))),
    "short-k": Group("a large result of short sums", shapes((1500, 1500, 1), (1024, 1024, 16))),
    "transposes": Group(
        "either operand a transposed view",
        [Case.of(384, 640, 512, label=x + y, layouts=(x, y)) for x in "NT" for y in "NT"],
    ),
    "transformer": Group(
        "the layers of an encoder 768 wide, on 128 tokens",
        [
            Case.of(128, 2304, 768, label="qkv"),
            Case.of(128, 3072, 768, label="up"),
            Case.of(128, 768, 3072, label="down"),
        ],
    ),
    "attention": Group(
        "a product for each head",
        [
            Case.of(128, 128, 64, (96,), label="scores", layouts=("N", "T")),
            Case.of(128, 64, 128, (96,), label="values"),
        ],
    ),
    "batches": Group(
        "many tiny products",
        [
            Case.of(4, 4, 4, (10_000,)),
            Case.of(16, 16, 16, (1000,)),
            Case((256, 4, 256), (256, 256), label="one b,"),
        ],
    ),
}

TYPES: list[dict[str, str]] = [
    *({"dtype": name} for name in ("float16", "bfloat16", "int8", "int16", "int32", "int64")),
    {"dtype": "int8", "out_dtype": "int32", "label": "to int32"},
    *({"dtype": name} for name in ("complex64", "complex128")),
]
VIEWS = ("z.real", "x[::2, ::2]")
SIDES = (256, 383, 512, 767, 1024, 1535, 2048, 4096, 5120)

GROUPS = CORE | {
    "dtypes": Group(
        "the other dtypes, and NumPy's rate in float32",
        [case for types in TYPES for case in squares(512, 1000, **types)],
        rivals=[["numpy float32"], ["numpy"], ["torch", "onnxruntime"]],
        # Peers that loop over integers and float16 need seconds for the larger size.
        effort=Effort(rounds=5, block_seconds=0.02, budget_seconds=1, skip_seconds=1),
        one_count=True,
    ),
    "strided": Group(
        "views that BLAS cannot address",
        [case for x in VIEWS for case in squares(512, 1000, label=x, layouts=(x, x))],
        rivals=[["auto contiguous"], ["numpy float32"], ["numpy"]],
        one_count=True,
    ),
    "layer": Group(
        "relu(x @ w + bias), with constant weights, which we prepack",
        shapes(*((rows, 3072, 768) for rows in (1, 8, 128)), label="layer", layer=True),
        rivals=[["numpy"], ["torch"], ["onnxruntime"]],
    ),
    "squares": Group(
        "the packed tier against the vendor's BLAS",
        [*squares(*SIDES), *squares(*SIDES, dtype="float64")],
        ours=["packed"],
        rivals=[["numpy"]],
    ),
    "scaling": Group(
        "speed-up from threads",
        [Case.of(8, 3072, 768), *squares(128, 512, 2048)],
        ours=["packed"],
        rivals=[["numpy"]],
    ),
    "call": Group("the cost of one call", squares(4), rivals=[["numpy"]]),
    "auto": Group(
        "tier='auto' against the best named tier, on cases from the core groups",
        [
            replace(group.cases[0], dtype=dtype)
            for dtype, start, step in [("float32", 0, 1), ("float64", 1, 2), ("complex64", 0, 2)]
            for group in list(CORE.values())[start::step]
        ],
        rivals=[["packed", "blas"]],
        effort=EFFORT._replace(rounds=3, block_seconds=0.01, longest_block_seconds=0.04),
    ),
    "alternating": Group(
        "our call and NumPy's in turn, against each on its own",
        squares(256, 1024),
        ours=["in turn", "auto", "numpy"],
        rivals=[],
        # The cost comes and goes from call to call, so each run is a long one.
        effort=EFFORT._replace(rounds=3, run_seconds=0.2),
    ),
    "ladder": Group(
        "every step of the ladder",
        squares(64, 256, 1024),
        ours=[],
        rivals=[],
        effort=Effort(budget_seconds=1, skip_seconds=2),
    ),
}
