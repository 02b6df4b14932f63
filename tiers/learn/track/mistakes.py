"""Names the mistakes that belong to the track. `tiers.testing` names those of any product."""

import re

from tiers.grading.grade import Grade
from tiers.learn.track.attempt import Attempt
from tiers.learn.track.sanitizer import NO_SANITIZER, Run, has_sanitizer
from tiers.learn.track.stages import EDGES, PACKING, TILE, VECTORS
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
SIZE = r"\s*(?:[mnk]|[MNK][RC]|depth|width|height)\s*"
#: Slips that a pattern finds in the code. Its group is a function's name.
SLIPS = {
    rf"\b(memset|memcpy|malloc|aligned_alloc)\s*\((?:[^;]*,)?{SIZE}(?:\*{SIZE})*\)\s*;": (
        "{} counts bytes, and line {} gives it a number of floats. Multiply that by sizeof(float)."
    ),
    r"(?s)void (\w+)\([^()]*\)\s*\{\s*\}.*\b\1\s*\(": "{} is called, but at line {} it is empty.",
}
#: Edits that take the threads out, as (pattern, replacement), and the cause if one mends the file.
WITHOUT_THREADS = {
    (r"(?m)^[ \t]*#\s*pragma\s+omp\b.*", ""): (
        "a race. It is right without the pragma, so threads write to the same memory. Is a buffer "
        "or an index static, or declared outside the parallel loop?"
    ),
    (r"\bomp_get_max_threads\s*\(\s*\)", "1"): (
        "the shares. It is right with one share. Does each row belong to exactly one, even when m "
        "is no multiple of their number? Do both a and c move on to a share's first row?"
    ),
}
HEADLINES = {"crash": "it crashed", "timeout": "it did not finish"}
MISUSE = "the products are right, but it misuses memory, and so may crash"
MOST_LINES_PRINTED = 12


def explain(attempt: Attempt, grade: Grade) -> str:
    """Say how a file that compiles failed its check or its timing, and the likely cause."""
    verdict, run = grade.verdict, attempt.faulty_run
    # A race comes and goes, which misleads any other experiment, so it is ruled out first.
    cause = _in_the_text(attempt) or _in_the_threads(attempt, timed=verdict.ok)
    printed = []
    if verdict.failures:
        failure = verdict.failures[0]
        shape = failure.m, failure.n, failure.k
        lines = [f"Smallest case: {failure.case}", f"Symptom: {failure.symptom}"]
        general, smallest = _general(attempt, failure), attempt.run(shape)
        run, printed = smallest if smallest.fault else run, _printed(smallest)
        if failure.cause in VAGUE:
            cause = cause or attempt.trace(*shape)
    else:
        lines = [f"Symptom: {grade.note or verdict.message}"]
        general = {"timeout": HANG, "crash": _outside(attempt)}.get(
            verdict.status,
            "It is right on small products. Does each block start at its own offset, when there "
            "are several blocks in all three directions?",
        )
    if run:
        lines.append(_place(attempt, run))
        general, printed = _outside(attempt), printed or _printed(run)
    lines += [f"Likely cause: {cause or general}", *printed]
    if not has_sanitizer():
        lines.append(NO_SANITIZER)
    return "\n".join([HEADLINES.get(verdict.status, "not right yet") + ".", *lines])


def explain_run(attempt: Attempt, run: Run) -> str:
    """Explain a fault that only the sanitizer has seen."""
    if run.endless:
        headline, general = HEADLINES["timeout"], HANG
    else:
        headline, general = MISUSE, _outside(attempt)
    cause = f"Likely cause: {_in_the_text(attempt) or general}"
    return "\n".join([f"{headline}.", _place(attempt, run), cause, *_printed(run)])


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
    if failure.cause == "ragged edge" and number >= EDGES and not attempt.stage.threaded:
        return (
            f"an edge. {evidence}. A tile with fewer than MR rows or NR columns must get padded "
            "operands, and only its real part may be added to C. Try the case above on paper."
        )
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
    for pattern, text in SLIPS.items():
        if found := re.search(pattern, without_comments(attempt.text)):
            line = attempt.text.count("\n", 0, found.start()) + 1
            return f"{text.format(found[1], line)}\n{attempt.quote(line)}"
    return misfit(attempt)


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


def _in_the_threads(attempt: Attempt, timed: bool) -> str | None:
    """If it failed only when it was `timed`, an edit must mend that too."""
    for (pattern, replacement), cause in WITHOUT_THREADS.items():
        text = re.sub(pattern, replacement, attempt.text)
        if text != attempt.text and attempt.edited(text).grade(timed).ok:
            return cause
    return None
