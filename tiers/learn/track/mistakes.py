"""Names the mistakes that belong to the track. `tiers.testing` names those of any product."""

import re
from dataclasses import replace

from tiers.grading.grade import Grade
from tiers.learn.track.attempt import Attempt
from tiers.learn.track.sanitizer import Run
from tiers.learn.track.source import mentions
from tiers.learn.track.stages import EDGES, PACKING, STAGES, TILE, VECTORS, WHOLE_TILES
from tiers.testing import Failure
from tiers.testing.compiler import without_comments

# A wrong address can lie behind each of these general diagnoses.
VAGUE = ("wrong values", "uninitialised sums", "stale memory", "second cache block")
HANG = "A loop never ends. Does each loop test, and step, its own index?"
#: Python habits that C accepts with another meaning, by the name of the compiler's warning.
HABITS = {
    "unused-value": (
        "Part of line {} has no effect. In C, a[i, p] means a[p]: write a[i * k + p]. And p + 1 "
        "does not change p: write p++."
    ),
    "misleading-indentation": (
        "At line {}, the indentation misleads. In C, a loop repeats just one statement, unless "
        "its body is between {{ and }}. A ; right after for (...) is such a statement."
    ),
}
MOST_LINES_PRINTED = 12


def explain(attempt: Attempt, grade: Grade) -> str:
    """Say how a file that compiles failed, and the likely cause."""
    verdict, run = grade.verdict, attempt.faulty_run
    printed = []
    if verdict.failures:
        failure = verdict.failures[0]
        lines = [f"Smallest case: {failure.case}", f"Symptom: {failure.symptom}"]
        general = _general(attempt, failure)
        smallest = attempt.run((failure.m, failure.n, failure.k))
        run, printed = smallest if smallest.fault else run, _printed(smallest)
    else:
        lines = [f"Symptom: {grade.note or verdict.message}"]
        general = {"timeout": HANG, "crash": _outside(attempt)}.get(
            verdict.status,
            "It is right on small products. Does each block start at its own offset, when there "
            "are several blocks in all three directions?",
        )
    # A race comes and goes, which misleads any other experiment, so it is ruled out first.
    cause = _in_the_text(attempt) or _race(attempt, timed=verdict.ok) or _shares(attempt)
    if run:
        lines.append(_place(attempt, run))
        general, printed = _outside(attempt), printed or _printed(run)
    if verdict.message in VAGUE:
        cause = cause or attempt.trace(failure.m, failure.n, failure.k)
    if not verdict.message.startswith("uninitialised"):
        cause = cause or _edges(attempt)
    return "\n".join([*lines, f"Likely cause: {cause or general}", *printed])


def explain_run(attempt: Attempt, run: Run) -> str:
    """Explain a fault that only the sanitizer has seen."""
    cause = _in_the_text(attempt) or (HANG if run.endless else _outside(attempt))
    return "\n".join([_place(attempt, run), f"Likely cause: {cause}", *_printed(run)])


def _place(attempt: Attempt, run: Run) -> str:
    (m, n, k), (line, *callers) = run.shape, run.lines
    where = [f"Where: with {m=}, {n=}, {k=}, line {line} {run.fault}.", attempt.quote(line)]
    if callers:
        where += ["It is called from:", *map(attempt.quote, callers)]
    return "\n".join(where)


def _printed(run: Run) -> list[str]:
    if not (lines := run.printed.splitlines()):
        return []
    (m, n, k), more = run.shape, ["..."] * (len(lines) > MOST_LINES_PRINTED)
    shown = [f"    {line:.200}" for line in lines[:MOST_LINES_PRINTED] + more]
    return [f"With {m=}, {n=}, {k=}, and each matrix holding 1, 2, 3, ..., it printed:", *shown]


def _general(attempt: Attempt, failure: Failure) -> str:
    """Reword the diagnoses whose usual advice would mislead in the track."""
    evidence, number = failure.advice.partition(". ")[0], attempt.stage.number
    if failure.cause == "k tail" or (failure.cause == "ragged edge" and 1 < number < TILE):
        return f"{evidence}. Is the last block cut short with min?"
    if failure.cause == "stray write":
        return _outside(attempt)
    general = f"{failure.cause}. {failure.advice}"
    if failure.cause == "uninitialised sums" and number >= PACKING:
        general += (
            " If they do start at 0, the kernel reads a part of a buffer that was not packed. "
            "Check the offset and the leading dimension that you pass with each buffer."
        )
    return general


def _outside(attempt: Attempt) -> str:
    """Say what to check for a wrong address, in the terms that the learner has met so far."""
    if re.search(r"\*\s*\(\s*(const\s+)?vec\s*\*\s*\)", without_comments(attempt.text)):
        return (
            "*(vec *)address crashes unless the address is a multiple of the vector's size. Use "
            "load and store. If that does not help, an address lies outside its array."
        )
    number = attempt.stage.number
    question = {
        1: "Does each loop test its own index with <, and step that same index?",
        VECTORS: "Is NR the same as V * LANES?",
        PACKING: "Is the buffer large enough?",
        EDGES: "Does each copy stop at the edge of its matrix?",
    }.get(number, "Is the last block cut short with min?")
    also = "each index" if number < TILE else "each offset and leading dimension"
    return f"An address lies outside its matrix or buffer. {question} Check {also} too."


def _in_the_text(attempt: Attempt) -> str | None:
    """Find a mistake that can be seen without running the code."""
    for warning, text in HABITS.items():
        if line := attempt.warned_line(warning):
            return f"{text.format(line)}\n{attempt.quote(line)}"
    return _floats_for_bytes(attempt) or _unwritten(attempt) or misfit(attempt)


def _floats_for_bytes(attempt: Attempt) -> str | None:
    code = without_comments(attempt.text)
    size = r"\s*(?:[mnk]|[MNK][RC]|depth|width|height)\s*"
    call = rf"\b(memset|memcpy|malloc|aligned_alloc)\s*\((?:[^;]*,)?{size}(?:\*{size})*\)\s*;"
    if not (found := re.search(call, code)):
        return None
    line = attempt.text.count("\n", 0, found.start()) + 1
    return (
        f"{found[1]} counts bytes, and line {line} gives it a number of floats. Multiply that by "
        f"sizeof(float).\n{attempt.quote(line)}"
    )


def _unwritten(attempt: Attempt) -> str | None:
    code = without_comments(attempt.text)
    for name in (name for stage in STAGES for name in stage.adds):
        if mentions(code, name) > 1 and re.search(rf"void {name}\([^()]*\)\s*\{{\s*\}}", code):
            return f"{name} is called, but its body is still empty."
    return None


def misfit(attempt: Attempt) -> str | None:
    """Find a tile that does not divide its block. That can overrun a buffer and still pass."""
    sizes, unit = attempt.sizes, attempt.stage.multiple_of
    for side in ("MR", "NR"):
        if unit > 1 and unit % sizes.get(side, 1):
            return (
                f"{side} is {sizes[side]}, which does not divide {unit}, so the last tile lies "
                "partly outside C. Until stage 6, choose a tile that divides it."
            )
    for block, side in (("NC", "NR"), ("MC", "MR")):
        if block in sizes and sizes[block] % sizes.get(side, 1):
            return (
                f"{block} is {sizes[block]}, which is no multiple of {side}, {sizes[side]}. So the "
                "last tile of a block may reach into the next block, or past its buffer."
            )
    return None


def _race(attempt: Attempt, timed: bool) -> str | None:
    in_turn, parallel = re.subn(r"(?m)^[ \t]*#\s*pragma\s+omp\b.*", "", attempt.text)
    if not parallel or not attempt.edited(in_turn).grade(timed).ok:
        return None
    return (
        "a race. It is right without the pragma, so threads write to the same memory. Is a buffer "
        "or an index static, or declared outside the parallel loop?"
    )


def _shares(attempt: Attempt) -> str | None:
    one_share, shared = re.subn(r"\bomp_get_max_threads\s*\(\s*\)", "1", attempt.text)
    if not shared or not attempt.edited(one_share).grade(timed=False).ok:
        return None
    return (
        "the shares. It is right with one share. Does each row belong to exactly one, even when m "
        "is no multiple of their number? Do both a and c move on to a share's first row?"
    )


def _edges(attempt: Attempt) -> str | None:
    """Before the track has tiles, and once it has threads, the general diagnosis says more."""
    if attempt.stage.multiple_of > 1 or attempt.stage.threaded or "MR" not in attempt.sizes:
        return None
    on_whole_tiles = replace(attempt, stage=replace(attempt.stage, multiple_of=WHOLE_TILES))
    if not on_whole_tiles.grade(timed=False).ok:
        return None
    return (
        f"an edge. It is right when m, n and k are multiples of {WHOLE_TILES}. A tile with fewer "
        "than MR rows or NR columns must get padded operands, and only its real part may be added "
        "to C. Try the case above on paper."
    )
