"""The likely cause of a failure, found by experiment: what must change for the case to pass?"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from tiers.core.rules import as_dtype
from tiers.testing.cases import Case, rounded_up
from tiers.testing.reference import verify
from tiers.testing.shrinking import AXES, Trials
from tiers.testing.subjects import Symptom

# Every usual tile divides one of these.
TILE_MULTIPLES = (4, 8, 16, 48, 64, 40, 128)
# C can afford larger cases, for tiles such as 6 x 32, 6 x 64 and 14 x 32.
WIDE_TILE_MULTIPLES = (96, 192, 224)
WHOLE_TILES = (48, 64, 16)

PLAIN_ADVICE = {
    "exception": "Call it on operands of these sizes to see the traceback.",
    "kernel fault": "The simulator stopped it at the access or the barrier that the symptom names.",
    "wrong shape": "Return an array with a row for each of a's and a column for each of b's.",
    "wrong dtype": "Allocate the result with dtype=a.dtype.",
    "stray write": "Write only the result: the operands belong to the caller.",
    "wrong values": "No one size, stride or precision is to blame. Trace it on this case.",
}


class Diagnosis(NamedTuple):
    """A cause in a few words, and what to do about it."""

    cause: str
    advice: str


def diagnose(trials: Trials, case: Case, symptom: Symptom) -> Diagnosis:
    """Explain the failure of `case`, which is as small and as plain as it can be."""
    memory = (_unset_memory, _unset_locals, _strides, _remembered, _stale)
    arithmetic = (_update, _transposed, _precision)
    for suspect in (_empty, *memory, *arithmetic, _square, _block, _ragged):
        if diagnosis := suspect(trials, case, symptom):
            return diagnosis
    return Diagnosis(symptom.kind, PLAIN_ADVICE[symptom.kind])


def _empty(trials: Trials, case: Case, symptom: Symptom) -> Diagnosis | None:
    if case.m and case.n and case.k:
        return None
    return Diagnosis(
        "empty matrix", "A size may be 0. With k=0 the product is all zeros, and must be written."
    )


def _unset_memory(trials: Trials, case: Case, symptom: Symptom) -> Diagnosis | None:
    """Does it pass if c, or np.empty, holds zeros? Try whole tiles too: it may have two bugs."""
    m, n, k = rounded_up(WHOLE_TILES, trials.unit)
    cases = (case, replace(case, m=m, n=n, k=k))
    if symptom.kind != "wrong values" or not any(map(trials.needs_zeros, cases)):
        return None
    if not trials.subject.raw:
        return Diagnosis(
            "stale memory",
            "The sums or the result are left uninitialised: it passes if np.empty gives zeros. "
            "Start them from np.zeros, or store the first terms with =.",
        )
    return Diagnosis(
        "uninitialised result",
        "It passes if c holds zeros at the start, but c may hold anything. Clear c before you add "
        "to it, or store the first sums with =.",
    )


def _unset_locals(trials: Trials, case: Case, symptom: Symptom) -> Diagnosis | None:
    """For a check, compiled code gets locals and heap memory that are filled with a pattern.

    GCC's and glibc's pattern is a float below -1e38. Clang's is a NaN that has every bit set.
    """
    result = symptom.result
    if symptom.kind != "wrong values" or result is None or result.dtype.char not in "fd":
        return None
    if not ((result < -1e30) | (result.view(f"i{result.itemsize}") == -1)).any():
        return None
    return Diagnosis(
        "uninitialised sums",
        "The result holds the pattern that fills memory which was never set. Start each sum at 0: "
        "local variables and memory from malloc hold anything at first.",
    )


def _strides(trials: Trials, case: Case, symptom: Symptom) -> Diagnosis | None:
    names = [name.removesuffix("_layout") for name in case.features() if "layout" in name]
    names = [name for name in names if getattr(case, f"{name}_layout") != "contiguous"]
    if not names:
        return None
    if trials.subject.raw:
        names = [name.replace("out", "c") for name in names]
        return Diagnosis(
            "ignored leading dimension",
            f"It passes if there are no gaps in {' and '.join(names)}. Step through each matrix "
            "by its own leading dimension, and leave its gaps alone.",
        )
    return Diagnosis(
        "ignored strides",
        f"It passes with a contiguous {' and '.join(names)}. Step by the strides, or copy with "
        "np.ascontiguousarray. If only contiguous operands are meant, check with contiguous=True.",
    )


def _remembered(trials: Trials, case: Case, symptom: Symptom) -> Diagnosis | None:
    """Is it right at first, and then deaf to an operand that changes its sign in place?"""
    if symptom.kind != "wrong values" or trials.subject.tier:
        return None
    case, side = replace(case, again=None, update=False), case.n + trials.unit

    def afresh(again: str | None) -> Symptom | None:
        trials.subject.attempt(replace(case, m=side, n=side, k=side))  # This makes it forget.
        return trials.subject.attempt(replace(case, again=again))

    for name in "" if afresh(None) else "ab":
        second = afresh(name)
        if (
            second
            and second.result is not None
            and not verify(second.operands[0], second.operands[1], -second.result)
        ):
            return Diagnosis(
                "remembered result",
                f"After {name} had changed in place, it gave the product of the call before. "
                "Keep nothing that was computed from the operands between calls.",
            )
    return None


def _stale(trials: Trials, case: Case, symptom: Symptom) -> Diagnosis | None:
    if symptom.kind != "wrong values":
        return None
    first, second = (trials.subject.attempt(case) for _ in range(2))
    if (first and first.text) == (second and second.text):
        return None
    return Diagnosis(
        "stale memory",
        "The same operands gave two results. Do the sums start from a buffer that outlives a "
        "call, or that threads share?",
    )


def _update(trials: Trials, case: Case, symptom: Symptom) -> Diagnosis | None:
    if not (case.update and (form := trials.subject.form)):
        return None
    alpha, beta = form.scalars(*case.scalars)
    if "alpha" not in form.arguments:
        return Diagnosis("overwritten c", "It passes if c holds zeros, but must add to all of c.")
    return Diagnosis(
        "alpha and beta",
        f"It passes on a plain product, and fails with {alpha=} and {beta=}. The result is "
        "alpha * a @ b + beta * c, and each of the two is applied once.",
    )


def _transposed(trials: Trials, case: Case, symptom: Symptom) -> Diagnosis | None:
    size = 4 * trials.unit
    square = trials.symptom(case, m=size, n=size, k=size)
    if square is None or square.kind != "wrong values" or square.result is None:
        return None
    (a, b), result = square.operands, square.result
    if not verify(a, b, result.mT):
        return Diagnosis(
            "transposed result",
            "The numbers are right, but [i, j] is at [j, i]. Is the result stored by columns?",
        )
    if (form := trials.subject.form) and not verify(b, a, result):
        wanted, found = ("columns", "rows") if form.by_columns else ("rows", "columns")
        return Diagnosis(
            "wrong order",
            f"On square matrices it computes b @ a. It reads matrices by {found}, and these are "
            f"stored by {wanted}.",
        )
    for formula, x, y in (("a.T @ b", a.mT, b), ("a @ b.T", a, b.mT), ("a.T @ b.T", a.mT, b.mT)):
        if not verify(x, y, result):
            return Diagnosis(
                "transposed operand",
                f"On square matrices it computes {formula}. A term is a[i, p] * b[p, j].",
            )
    return None


def _precision(trials: Trials, case: Case, symptom: Symptom) -> Diagnosis | None:
    if case.values == "whole" or symptom.kind != "wrong values":
        return None
    if as_dtype(case.types.out).kind in "iu":
        advice = "Integers must wrap: they may neither saturate nor pass through floats."
    elif case.k == trials.unit or trials.symptom(case, values="one term"):
        advice = "Is an operand, a product or the result rounded to a narrower type on its way?"
    else:
        advice = "Are partial sums kept in too narrow a type? 16-bit floats add up in float32."
    return Diagnosis("lost precision", f"It passes on small whole numbers. {advice}")


def _square(trials: Trials, case: Case, symptom: Symptom) -> Diagnosis | None:
    size = max(case.m, case.n, case.k)
    sizes = (size, size + trials.unit)
    if size > 8 * trials.unit or any(trials.symptom(case, m=x, n=x, k=x) for x in sizes):
        return None
    return Diagnosis(
        "mixed-up sizes",
        "It passes on square matrices. One of m, n and k stands where another belongs, in a "
        "loop's bound or in the length of a row.",
    )


def _block(trials: Trials, case: Case, symptom: Symptom) -> Diagnosis | None:
    """Every smaller size passes, so a block has just been filled. Do two whole ones pass?"""
    axis = max(AXES, key=lambda axis: getattr(case, axis))
    block = getattr(case, axis) - trials.unit
    square = trials.subject.form and trials.subject.form.square
    two_terms = (1, 2, 1) if square else (1, 1, 2)
    if (case.m, case.n, case.k) == two_terms and symptom.kind == "wrong values":
        return Diagnosis("lost terms", "It passes with one term, k=1. Is there = in place of +=?")
    if block < 2:
        return None
    if not trials.symptom(case, **{axis: 2 * block}):
        return _leftovers({axis: block})
    duty = "add to the first one's sums" if axis == "k" else "read and write at its own offset"
    duty += ", and add to the first one's sums" if square else ""
    return Diagnosis(
        "second cache block",
        f"It passes up to {axis}={block}, and fails beyond. Does the second block {duty}?",
    )


def _ragged(trials: Trials, case: Case, symptom: Symptom) -> Diagnosis | None:
    """Round every size up to whole tiles. If that passes, find the axes that need it."""
    multiples = TILE_MULTIPLES + WIDE_TILE_MULTIPLES * trials.subject.raw
    for multiple in multiples:
        step = math.lcm(multiple, trials.unit)
        sizes: dict[str, Any] = dict(
            zip(AXES, rounded_up((case.m, case.n, case.k), step), strict=True)
        )
        whole = replace(case, **sizes)
        if step <= max(multiples) and not trials.symptom(whole):
            break
    else:
        return None
    divisors = [size for size in range(trials.unit, step + 1, trials.unit) if step % size == 0]
    tiles = {
        axis: next((size for size in divisors if not trials.symptom(whole, **{axis: size})), step)
        for axis in AXES
        if trials.symptom(whole, **{axis: getattr(case, axis)})
    }
    return _leftovers(tiles) if tiles else None


def _leftovers(tiles: dict[str, int]) -> Diagnosis:
    passes = "It passes when " + " and ".join(
        f"{axis} is a multiple of {tile}" for axis, tile in tiles.items()
    )
    if list(tiles) == ["k"]:
        return Diagnosis("k tail", f"{passes}. Add the terms left after the last whole step.")
    return Diagnosis(
        "ragged edge", f"{passes}. The last tile may be partial: clip it to the matrix, or pad it."
    )
