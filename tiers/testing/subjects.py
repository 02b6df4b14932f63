"""The subject of a check, a tier or a function: which sizes matter to it, and trying one case."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from traceback import extract_tb
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiers.core.errors import UnsupportedError
from tiers.core.rules import DTYPE_NAMES, as_dtype
from tiers.dispatch import explain, gemm
from tiers.testing.cases import ONE_TERM_SLACK, Case, Reach, Types, one_term_operands, random_matrix
from tiers.testing.frames import Frame, to_host
from tiers.testing.functions import Function, from_lists
from tiers.testing.litter import littered
from tiers.testing.reference import Expected, expect

# An example of each way in which the result's dtype can differ from an operand's.
MIXED_TYPES = (
    Types("int8", "int8", "int32"),
    Types("uint8", "int8", "int32"),
    Types("int16", "int16", "int32"),
    Types("int32", "uint32", "int64"),
    Types("float16", "float16", "float32"),
    Types("bfloat16", "bfloat16", "float32"),
    Types("float32", "float32", "float64"),
    Types("float64", "float32", "float32"),
)
#: Each byte of memory that was never set. In no dtype does it pass for 0, or for a small number.
LITTER = 0x7B


class Symptom(NamedTuple):
    """What went wrong in one case."""

    kind: str  # a key of diagnosis.PLAIN_ADVICE
    text: str
    result: NDArray[Any] | None = None
    operands: tuple[NDArray[Any], ...] = ()


class Subject:
    """A tier's name or a function, which takes the arrays of `xp`, NumPy or CuPy."""

    def __init__(
        self,
        subject: str | Callable[..., Any],
        xp: ModuleType,
        seed: int,
        compute: Any = None,
    ) -> None:
        self._xp, self._seed, self._compute = xp, seed, compute
        self.tier = subject if isinstance(subject, str) else None
        self.function = None if isinstance(subject, str) else Function.of(subject)
        if self.function and self.function.device == "gpu":
            self._xp = import_module("cupy")
        self.name = self.function.name if self.function else str(subject)
        self.form = self.function.form if self.function else None
        self.raw = self.form is not None

    def types(self, dtypes: Sequence[str] | None) -> list[Types]:
        """Return the dtypes to try. A tier may refuse only those that nobody asked for."""
        usual = [self.function.dtype] if self.function else DTYPE_NAMES
        plain = [Types(x, x, x) for x in dtypes or usual]
        if self.raw and (others := [x.a for x in plain if x.a not in usual]):
            raise UnsupportedError(f"{self.name} takes {usual[0]}, not {others[0]}.")
        if self.tier is None:
            return plain
        taken = []
        refusals: dict[str, UnsupportedError] = {}
        for types in plain + [x for x in MIXED_TYPES if dtypes is None or x.a in dtypes]:
            try:
                self._full_name(types)
                taken.append(types)
            except UnsupportedError as refusal:
                refusals.setdefault(types.a, refusal)
        for dtype in dtypes or ([] if taken else ["float32"]):
            if not any(types.a == dtype for types in taken):
                raise refusals[dtype]
        return taken

    def _full_name(self, types: Types) -> str:
        a, b = (self._xp.asarray(np.ones((64, 64), as_dtype(x))) for x in types[:2])
        return explain(a, b, out_dtype=types.out, tier=self.name, compute=self._compute).tier

    def reach(self, types: Types) -> Reach:
        """Return the edges of a tier's own tiles and blocks, or the usual ones for a function."""
        tier, _, variant = self._full_name(types).partition(":") if self.tier else ("", "", "")
        if tier == "naive":
            return Reach(({4}, {4}, {4}), (9, 9, 300), (3, 2, 5), 4)
        if tier == "cudasim":  # Each simulated block is slow, so these go just past one.
            tile = 32 if variant in ("naive", "coalesced", "shared") else 128
            depth = 8 if variant in ("registers", "warps") else 32
            beyond = (tile + 1, tile + 1, 3 * depth + 1 if tile == 128 else depth + 1)
            return Reach(({tile}, {tile}, {depth}), beyond, (5, 3, 7), 16)
        if tier == "blocked":
            rows, depth, width_bytes = import_module("tiers.blocked.loops").TILE
            widths = {width_bytes // itemsize for itemsize in (4, 8, 16)}
            beyond = (2 * rows + 1, max(widths) + 1, 300)
            return Reach(({rows}, widths, {depth}), beyond, (5, 7, 11), 32)
        if tier == "packed":
            mr, nr, mc, kc, nc = import_module("tiers.packed").block_sizes(types.a, variant)
            edges = ({mr, 2 * mr, 8, mc}, {8, nr, 2 * nr, nc}, {4, 16, 64, kc, 2 * kc})
            # Going past mc rows is slow, so only two dtypes do: float32, whose partial sums are
            # kept in the result, and bfloat16, whose are kept in a buffer.
            tall = mc if types.out == types.a in ("float32", "bfloat16") else 16 * mr
            # With fewer rows or columns than these, the call would leave the five loops.
            return Reach(edges, (tall + 1, nc + 1, kc + 3), (2 * mr + 7, nr + 11, 37), 128)
        usual = {2**power for power in range(2, 13)} | {6, 12, 24, 48, 96}
        if self.function and self.function.device == "simulator":  # Each simulated block is slow.
            usual = {4, 8, 16, 32, 64, 128}
            return Reach((usual, usual, usual), (130, 133, 67), (3, 2, 5), 32)
        if self.form and self.form.square:  # No shape is thin, so large sizes are costly.
            return Reach((set(), {x for x in usual if x <= 256}, set()), (9, 530, 9), (9,) * 3, 64)
        # C gets a larger cube than three Python loops could finish in seconds.
        return Reach((usual,) * 3, (261, 530, 523), (3, 2, 5), 256 if self.raw else 64, 100_003)

    def fitted(self, case: Case) -> Case:
        """Return the case that is really tried: a function with one size gets n for all three."""
        return replace(case, m=case.n, k=case.n) if self.form and self.form.square else case

    def attempt(self, case: Case, draw: int = 0, litter: int = LITTER) -> Symptom | None:
        """Try `case` on its own numbers, of which each `draw` gives another set.

        `litter` fills its arrays from ``np.empty``. If that is 0, so is a C function's c.
        """
        case = self.fitted(case)
        rng = np.random.default_rng([self._seed, draw, case.m, case.n, case.k])
        batch, dtype = (case.batch,) if case.batch else (), as_dtype(case.types.out)

        def numbers(name: str, dtype: str, *shape: int) -> NDArray[Any]:
            stack = () if case.broadcast == name else batch
            return random_matrix(rng, (*stack, *shape), dtype, case.values)

        a, b = (
            numbers("a", case.types.a, case.m, case.k),
            numbers("b", case.types.b, case.k, case.n),
        )
        if case.values == "one term":
            one_term_operands(rng, a, b)
        old, update = numbers("out", case.types.out, case.m, case.n), dict[str, Any]()
        if case.update and (case.out_layout or self.form):
            alpha, beta = self.form.scalars(*case.scalars) if self.form else case.scalars
            update = {"alpha": alpha, "beta": beta, "c": old.copy()}
        if self.function and not (update and self.function.blank == 0):
            old[...] = self.function.blank if litter else 0
        elif not update and dtype.kind not in "iu":
            old[...] = np.nan
        terms = min(case.k, ONE_TERM_SLACK) if case.values == "one term" else None
        expected = expect(a, b, dtype, terms=terms, compute=self._compute, **update)

        values = {"a": _stored(a, case.trans_a), "b": _stored(b, case.trans_b)}
        framed = partial(
            Frame, xp=self._xp, raw=self.raw, by_columns=bool(self.form and self.form.by_columns)
        )
        frames = {"a": framed(values["a"], case.a_layout), "b": framed(values["b"], case.b_layout)}
        if case.out_layout or (self.function and self.function.writes):
            values[name := "c" if self.function else "out"] = old
            frames[name] = framed(old, case.out_layout or "contiguous", output=True)
        arrays = {name: frame.array for name, frame in frames.items()}

        try:
            with littered(litter):
                if case.again:
                    arrays[case.again][...] = self._xp.asarray(-values[case.again])
                    self._call(case, *arrays.values())
                    for name, x in arrays.items():
                        x[...] = self._xp.asarray(values[name])
                returned = self._call(case, *arrays.values())
            if returned is None:
                return Symptom("wrong shape", "it returned None, not the product")
            result = np.array(to_host(from_lists(returned, expected.value.shape, dtype)))
        except Exception as error:
            if self.raw:  # It has no Python of its own, so the simulator or the GPU raised this.
                return Symptom("kernel fault", " ".join(str(error).split()))
            return Symptom("exception", _describe(error))
        symptom = _judge(result, expected.exactly() if case.values == "whole" else expected, frames)
        return symptom and symptom._replace(result=result, operands=(a, b))

    def _call(self, case: Case, a: Any, b: Any, out: Any = None) -> Any:
        if self.function:
            return self.function(a, b, out, case.scalars if case.update else ())
        if case.batch:
            a, b = (self._xp.broadcast_to(x, (case.batch, *x.shape[-2:])) for x in (a, b))
        options: dict[str, Any] = {"trans_a": case.trans_a, "trans_b": case.trans_b}
        if case.update and out is not None:
            options |= {"alpha": case.scalars[0], "beta": case.scalars[1], "c": out}
        if out is None and len(set(case.types)) > 1:
            options["out_dtype"] = case.types.out
        result = gemm(a, b, out=out, tier=self.name, compute=self._compute, **options)
        return result if out is None else out


def _stored(x: NDArray[Any], trans: str) -> NDArray[Any]:
    """Return the matrix that `trans` turns into `x`."""
    x = x.conj() if trans == "C" and x.dtype.kind == "c" else x
    return x if trans == "N" else x.swapaxes(-1, -2)


def _describe(error: Exception) -> str:
    where, said = extract_tb(error.__traceback__)[-1], " ".join(str(error).split())
    return f"{type(error).__name__} in {where.name}, line {where.lineno}: {said:.500}"


def _judge(result: NDArray[Any], expected: Expected, frames: dict[str, Frame]) -> Symptom | None:
    for name, frame in frames.items():
        if not frame.intact():
            where = f"to {name}, or beside it" if name in ("a", "b") else f"outside {name}"
            return Symptom("stray write", f"it wrote {where}")
    if result.shape == expected.value.shape and result.dtype != expected.dtype:
        return Symptom("wrong dtype", f"the result is {result.dtype}, not {expected.dtype}")
    if text := expected.mismatch(result):
        kind = "wrong values" if result.shape == expected.value.shape else "wrong shape"
        return Symptom(kind, text)
    return None
