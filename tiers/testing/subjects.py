"""The subject of a check, a tier or a function: which sizes matter to it, and trying one case."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from traceback import extract_tb
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiers.core.errors import UnsupportedError
from tiers.core.rules import DTYPE_NAMES, as_dtype
from tiers.dispatch import explain, gemm
from tiers.testing import cases
from tiers.testing.cases import Case, Options, Reach, Types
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

    kind: str  # a key of diagnosis.ADVICE
    text: str
    #: If it gave a result: that, the operands, and what it should have been.
    result: NDArray[Any] = np.empty(0)
    operands: tuple[NDArray[Any], NDArray[Any]] | None = None
    expected: Expected | None = None


class Subject:
    """A tier's name or a function. Only compiled code has a `form`."""

    def __init__(self, subject: str | Callable[..., Any], options: Options) -> None:
        self.options = options
        self.function = function = None if isinstance(subject, str) else Function.of(subject)
        self.name, self.form = (function.name, function.form) if function else (str(subject), None)
        self.square = bool(self.form and self.form.square)
        on_gpu = options.device != "cpu" or (function and function.device == "gpu")
        self._xp = import_module("cupy") if on_gpu else np

    def types(self) -> list[Types]:
        """Return the dtypes to try. A tier may refuse only those that nobody asked for."""
        asked = self.options.dtypes
        if self.function:  # Of several dtypes, compiled code is tried in the one that it has.
            names = asked if asked and not self.form else [self.function.dtype]
            return [Types(x, x, x) for x in names]
        plain, taken = [Types(x, x, x) for x in asked or DTYPE_NAMES], []
        refusals: dict[str, UnsupportedError] = {}
        for types in plain + [x for x in MIXED_TYPES if not asked or x.a in asked]:
            try:
                self._full_name(types)
                taken.append(types)
            except UnsupportedError as refusal:
                refusals.setdefault(types.a, refusal)
        for dtype in asked or ([] if taken else ["float32"]):
            if not any(types.a == dtype for types in taken):
                raise refusals[dtype]
        return taken

    def _full_name(self, types: Types) -> str:
        a, b = (self._xp.asarray(np.ones((64, 64), as_dtype(x))) for x in types[:2])
        return explain(a, b, out_dtype=types.out, tier=self.name, compute=self.options.compute).tier

    def reach(self, types: Types) -> Reach:
        """Return the edges of a tier's own tiles and blocks, or the usual ones for a function."""
        tier, _, variant = ("" if self.function else self._full_name(types)).partition(":")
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
        if self.square:  # No shape is thin, so large sizes are costly.
            return Reach((set(), {x for x in usual if x <= 256}, set()), (9, 530, 9), (9,) * 3, 64)
        # C gets a larger cube than three Python loops could finish in seconds.
        return Reach((usual,) * 3, (261, 530, 523), (3, 2, 5), 256 if self.form else 64, 100_003)

    def fitted(self, case: Case) -> Case:
        """Return the case that is really tried: a function with one size gets n for all three."""
        return replace(case, m=case.n, k=case.n) if self.square else case

    def attempt(
        self, case: Case, draw: int = 0, litter: int = LITTER, **framing: Any
    ) -> Symptom | None:
        """Try `case` on its own numbers, of which each `draw` gives another set.

        `litter` fills its arrays from ``np.empty``. If that is 0, so is a C function's c.
        `framing` has more arguments for each `Frame`.
        """
        (a, b, c), expected = self._numbers(case := self.fitted(case), draw, litter)
        stored = {"a": _stored(a, case.trans_a), "b": _stored(b, case.trans_b)}
        by_columns = bool(self.form and self.form.by_columns)
        framing |= {"xp": self._xp, "raw": bool(self.form), "by_columns": by_columns}
        layouts = {"a": case.a_layout, "b": case.b_layout}
        frames = {name: Frame(stored[name], layouts[name], **framing) for name in "ab"}
        if case.out_layout or (self.function and self.function.writes):
            stored[name := "c" if self.function else "out"] = c
            frames[name] = Frame(c, case.out_layout or "contiguous", output=True, **framing)
        arrays = [frame.array for frame in frames.values()]
        try:
            with littered(litter):
                if case.again:
                    frames[case.again].array[...] = self._xp.asarray(-stored[case.again])
                    self._call(case, *arrays)
                    for array, x in zip(arrays, stored.values(), strict=True):
                        array[...] = self._xp.asarray(x)
                returned = self._call(case, *arrays)
            if returned is None:
                return Symptom("wrong shape", "it returned None, not the product")
            result = np.array(to_host(from_lists(returned, expected.value.shape, expected.dtype)))
        except Exception as error:
            if self.form:  # It has no Python of its own, so the simulator or the GPU raised this.
                return Symptom("kernel fault", " ".join(str(error).split()))
            return Symptom("exception", _describe(error))
        symptom = _judge(result, expected, frames)
        return symptom and symptom._replace(result=result, operands=(a, b), expected=expected)

    def _numbers(self, case: Case, draw: int, litter: int) -> tuple[tuple[Any, Any, Any], Expected]:
        """Return a, b and what the result's array holds at the start, and what it should become."""
        rng = np.random.default_rng([self.options.seed, draw, case.m, case.n, case.k])

        def matrix(name: str, *shape: int) -> NDArray[Any]:
            stack = (case.batch,) if case.batch and case.broadcast != name else ()
            return cases.random_matrix(rng, stack + shape, getattr(case.types, name), case.values)

        a, b, terms = matrix("a", case.m, case.k), matrix("b", case.k, case.n), None
        if case.values == "one term":
            cases.one_term_operands(rng, a, b)
            terms = min(case.k, cases.ONE_TERM_SLACK)
        c, update = matrix("out", case.m, case.n), dict[str, Any]()
        if case.update and (case.out_layout or self.form):
            alpha, beta = self.form.scalars(*case.scalars) if self.form else case.scalars
            update = {"alpha": alpha, "beta": beta, "c": c}
        expected = expect(a, b, c.dtype, terms=terms, compute=self.options.compute, **update)
        if self.function and not (update and self.function.blank == 0):
            c[...] = self.function.blank if litter else 0
        elif not update and c.dtype.kind not in "iu":
            c[...] = np.nan
        return (a, b, c), expected.exactly() if case.values == "whole" else expected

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
        result = gemm(a, b, out=out, tier=self.name, compute=self.options.compute, **options)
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
