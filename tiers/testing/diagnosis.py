"""The likely cause of a failure, found by experiment: what must change for the case to pass?"""

import math
from collections.abc import Iterator
from dataclasses import replace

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

#: For each cause, the evidence and then what to do. Its experiment fills in the braces.
ADVICE = {
    "empty matrix": "A size may be 0. With k=0 the product is all zeros, and must be written.",
    "stale memory": "{}. Do the sums start uninitialised, from np.empty or from a buffer that "
    "outlives a call or that threads share? Start from np.zeros, or store the first terms with =.",
    "uninitialised result": "It passes if c holds zeros at the start, but c may hold anything. "
    "Clear c before you add to it, or store the first sums with =.",
    "uninitialised sums": "The result holds the pattern that fills memory which was never set. "
    "Start each sum at 0: local variables and memory from malloc hold anything at first.",
    "ignored leading dimension": "It passes if there are no gaps in {}. Step through each matrix "
    "by its own leading dimension, and leave its gaps alone.",
    "ignored strides": "It passes with a contiguous {}. Step by the strides, or copy with "
    "np.ascontiguousarray. If only contiguous operands are meant, check with contiguous=True.",
    "remembered result": "After {} had changed in place, it gave the product of the call before. "
    "Keep nothing that was computed from the operands between calls.",
    "overwritten c": "It passes if c holds zeros, but must add to all of c.",
    "alpha and beta": "It passes on a plain product, and fails with alpha={} and beta={}. The "
    "result is alpha * a @ b + beta * c, and each of the two is applied once.",
    "transposed result": "The numbers are right, but [i, j] is at [j, i]. Is the result stored by "
    "columns?",
    "wrong order": "On square matrices it computes b @ a. It reads matrices by {}, and these are "
    "stored by {}.",
    "transposed operand": "On square matrices it computes {}. A term is a[i, p] * b[p, j].",
    "lost precision": "It passes on small whole numbers. {}",
    "mixed-up sizes": "It passes on square matrices. One of m, n and k stands where another "
    "belongs, in a loop's bound or in the length of a row.",
    "lost terms": "It passes with one term, k=1. Is there = in place of +=?",
    "second cache block": "It passes up to {}={}, and fails beyond. Does the second block {}?",
    "k tail": "It passes when {}. Add the terms left after the last whole step.",
    "ragged edge": "It passes when {}. The last tile may be partial: clip it to the matrix, or pad "
    "it.",
    # The rest are kinds of symptom, which stand for the cause if no experiment finds one.
    "exception": "Call it on operands of these sizes to see the traceback.",
    "kernel fault": "The simulator stopped it at the access or the barrier that the symptom names.",
    "wrong shape": "Return an array with a row for each of a's and a column for each of b's.",
    "wrong dtype": "Allocate the result with dtype=a.dtype.",
    "stray write": "Write only the result: the operands belong to the caller.",
    "wrong values": "No one size, stride or precision is to blame. Trace it on this case.",
}
#: An experiment yields a cause, followed by what its advice needs, if it finds evidence for one.
Findings = Iterator[tuple[str, *tuple[object, ...]]]


def diagnose(trials: Trials, case: Case, symptom: Symptom) -> tuple[str, str]:
    """Return the cause and the advice for `case`, which is as small and as plain as it can be."""
    cause, *details = next(_experiments(trials, case, symptom), (symptom.kind,))
    return cause, ADVICE[cause].format(*details)


def _experiments(trials: Trials, case: Case, symptom: Symptom) -> Findings:
    """The order matters: each may assume that those before it have found nothing."""
    wrong_values, subject = symptom.kind == "wrong values", trials.subject
    if not (case.m and case.n and case.k):
        yield ("empty matrix",)
    if wrong_values:
        yield from _unset_memory(trials, case, symptom)
    yield from _strides(trials, case)
    if wrong_values:
        yield from _earlier_calls(trials, case)
    if case.update and (form := subject.form):
        cause = "alpha and beta" if "alpha" in form.arguments else "overwritten c"
        yield cause, *form.scalars(*case.scalars)
    yield from _transposes(trials, case)
    if wrong_values and case.values != "whole":
        yield "lost precision", _where_precision_is_lost(trials, case)
    size = max(case.m, case.n, case.k)
    squares = (trials.symptom(case, m=x, n=x, k=x) for x in (size, size + trials.unit))
    if size <= 8 * trials.unit and not any(squares):
        yield ("mixed-up sizes",)
    if wrong_values and (case.m, case.n, case.k) == ((1, 2, 1) if subject.square else (1, 1, 2)):
        yield ("lost terms",)
    yield from _second_block(trials, case)
    yield from _whole_tiles(trials, case)


def _unset_memory(trials: Trials, case: Case, symptom: Symptom) -> Findings:
    """Does it pass if c, or np.empty, holds zeros? Try whole tiles too: it may have two bugs."""
    m, n, k = rounded_up(WHOLE_TILES, trials.unit)
    if trials.needs_zeros(case) or trials.needs_zeros(replace(case, m=m, n=n, k=k)):
        cause = "uninitialised result" if trials.subject.form else "stale memory"
        yield cause, "It passes if np.empty gives zeros"
    # For a check, compiled code gets locals and heap memory that are filled with a pattern.
    # GCC's and glibc's is a float below -1e38. Clang's is a NaN that has every bit set.
    result = symptom.result
    if result.dtype.char in "fd" and (
        (result < -1e30).any() or (result.view(f"i{result.itemsize}") == -1).any()
    ):
        yield ("uninitialised sums",)


def _strides(trials: Trials, case: Case) -> Findings:
    """Shrinking has made each matrix contiguous, unless the failure needs its layout."""
    compiled = trials.subject.form is not None
    layouts = {"a": case.a_layout, "b": case.b_layout, "c" if compiled else "out": case.out_layout}
    if names := [name for name, layout in layouts.items() if layout not in (None, "contiguous")]:
        yield "ignored leading dimension" if compiled else "ignored strides", " and ".join(names)


def _earlier_calls(trials: Trials, case: Case) -> Findings:
    """Does it miss that an operand has changed its sign in place? Do two calls differ?"""
    attempt, side = trials.subject.attempt, case.n + trials.unit

    def afresh(again: str | None) -> Symptom | None:
        plain = replace(case, again=None, update=False)
        attempt(replace(plain, m=side, n=side, k=side))  # This makes it forget.
        return attempt(replace(plain, again=again))

    if trials.subject.function and not afresh(None):
        for name in "ab":
            second = afresh(name)
            if second and second.operands and not verify(*second.operands, -second.result):
                yield "remembered result", name
    first, second = attempt(case), attempt(case)
    if (first and first.text) != (second and second.text):
        yield "stale memory", "The same operands gave two results"


def _transposes(trials: Trials, case: Case) -> Findings:
    """Is a square result right for some other formula?"""
    size = 4 * trials.unit
    square = trials.symptom(case, m=size, n=size, k=size)
    if not (square and square.operands and square.kind == "wrong values"):
        return
    (a, b), result = square.operands, square.result
    if not verify(a, b, result.mT):
        yield ("transposed result",)
    if (form := trials.subject.form) and not verify(b, a, result):
        yield "wrong order", *(("rows", "columns") if form.by_columns else ("columns", "rows"))
    for formula, x, y in (("a.T @ b", a.mT, b), ("a @ b.T", a, b.mT), ("a.T @ b.T", a.mT, b.mT)):
        if not verify(x, y, result):
            yield "transposed operand", formula


def _where_precision_is_lost(trials: Trials, case: Case) -> str:
    if as_dtype(case.types.out).kind in "iu":
        return "Integers must wrap: they may neither saturate nor pass through floats."
    if case.k == trials.unit or trials.symptom(case, values="one term"):
        return "Is an operand, a product or the result rounded to a narrower type on its way?"
    return "Are partial sums kept in too narrow a type? 16-bit floats add up in float32."


def _second_block(trials: Trials, case: Case) -> Findings:
    """Every smaller size passes, so a block has just been filled. Do two whole ones pass?"""
    axis = max(AXES, key=lambda axis: getattr(case, axis))
    if (block := getattr(case, axis) - trials.unit) < 2:
        return
    if not trials.symptom(case, **{axis: 2 * block}):
        yield _leftovers({axis: block})
    duty = "add to the first one's sums" if axis == "k" else "read and write at its own offset"
    duty += ", and add to the first one's sums" if trials.subject.square else ""
    yield "second cache block", axis, block, duty


def _whole_tiles(trials: Trials, case: Case) -> Findings:
    """Round every size up to whole tiles. If that passes, find the axes that need it."""
    multiples = TILE_MULTIPLES + (WIDE_TILE_MULTIPLES if trials.subject.form else ())
    for step in (math.lcm(multiple, trials.unit) for multiple in multiples):
        m, n, k = rounded_up((case.m, case.n, case.k), step)
        if step <= max(multiples) and not trials.symptom(whole := replace(case, m=m, n=n, k=k)):
            break
    else:
        return
    divisors = [size for size in range(trials.unit, step + 1, trials.unit) if step % size == 0]
    tiles = {
        axis: next((size for size in divisors if not trials.symptom(whole, **{axis: size})), step)
        for axis in AXES
        if trials.symptom(whole, **{axis: getattr(case, axis)})
    }
    if tiles:
        yield _leftovers(tiles)


def _leftovers(tiles: dict[str, int]) -> tuple[str, str]:
    sizes = " and ".join(f"{axis} is a multiple of {tile}" for axis, tile in tiles.items())
    return "k tail" if list(tiles) == ["k"] else "ragged edge", sizes
