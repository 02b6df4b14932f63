"""Why a kernel's result is wrong. Each test names one mistake, and none gives the cure in code."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiers.bench.tables import count
from tiers.learn.puzzles.puzzle import B_TRANSPOSED, UNWRITTEN
from tiers.learn.puzzles.trial import Trial, select

RACE = re.compile(r"(reads|writes) byte \d+ of (\w+), which thread .* (reads|writes) with")
OUTSIDE = re.compile(r"(reads|writes) \d+ bytes outside its arrays, at byte (-?\d+) of ([^,]+),")


def find(trial: Trial) -> str | None:
    """Return the likeliest mistake, or None if the result is right."""
    if trial.fault:
        return _past_the_end(trial) or _race(trial) or _outside(trial) or f"The {trial.fault}"
    if not (wrong := trial.wrong).any():
        return None
    tests = [_unwritten, _no_tile, _not_cleared, _unread, _misplaced]
    tests += [_unread_by_a_block, _terms, _turned] if trial.puzzle.is_product else [_weights]
    found = next(filter(None, (test(trial) for test in tests)), "")
    i, j = np.argwhere(wrong)[0]
    return (
        f"c is wrong in {_region(wrong)}: c[{i}][{j}] is {trial.arrays['c'][i, j]:g}, "
        f"and should be {trial.expected[i, j]:g}.\n"
    ) + (found or "Compare each index with the picture. Does each sum start at 0?")


# Faults, which stop the kernel.


def _past_the_end(trial: Trial) -> str | None:
    if not OUTSIDE.search(trial.fault or ""):
        return None
    for name in ["c", *trial.operands]:
        x = trial.arrays[name]
        excess = int(trial.elements(trial.accesses, name).max(initial=0)) + 1 - x.size
        if excess <= 0:
            continue
        rows = -(-excess // x.shape[1])
        far = count(excess, "element") if excess < x.shape[1] else count(rows, "row")
        text = f"The kernel {'writes' if name == 'c' else 'reads'} {far} past the end of {name}. "
        return text + _why_too_far(trial, name, by_one=far.startswith("1 "))
    return None


def _why_too_far(trial: Trial, name: str, by_one: bool) -> str:
    puzzle, (m, n, k) = trial.puzzle, trial.case[:3]
    if "waits" in puzzle.budgets and name != "c":
        return "Does the last step load tiles for a next step, which does not exist?"
    if by_one:
        return "Is a comparison off by one?"
    if m % puzzle.tile[0] or n % (puzzle.tile[1] or puzzle.block[0]) or k % (puzzle.depth or 1):
        return "Which threads, or which steps of a loop, have no element there?"
    return "No thread is spare at these sizes, so an index is too large. Check each of its terms."


def _outside(trial: Trial) -> str | None:
    if not (found := OUTSIDE.search(trial.fault or "")):
        return None
    verb, byte, name = found.groups()
    name = trial.names.get(name, name)
    side = "before the start" if int(byte) < 0 else "past the end"
    if name in trial.arrays:
        return f"The kernel {verb} {side} of {name}. Check the index, and a row's length."
    return f"The kernel {verb} {side} of {name}. A tile is indexed within the block, not within c."


def _race(trial: Trial) -> str | None:
    if not (found := RACE.search(trial.fault or "")):
        return None
    first, name, second = found.groups()
    if first == second:
        return f"A race: two threads write the same word of {name}. Give each word one writer."
    if _one_step(trial):
        race = f"a thread may read {name} before the others have filled it"
    else:
        race = f"a thread may refill {name} while others still use it for the step before"
    return f"A race: {race}. No barrier lies between the two."


def _one_step(trial: Trial) -> bool:
    """Tell whether shared memory is filled only once. Attention steps along n, and not along k."""
    steps_along = trial.case.k if trial.puzzle.is_product else trial.case.n
    return not trial.case.k or steps_along <= trial.puzzle.depth


# Wrong results.


def _unwritten(trial: Trial) -> str | None:
    stores = trial.touches(select(trial.accesses, store=True), "c")
    if stores.all():
        return None
    if not stores.any():
        return "No thread stores anything."
    text = f"No thread stores {_region(stores == 0)}."
    if stores.max() > 1:
        text += f" Other elements are stored {stores.max()} times: threads share a place in c."
    return text


def _no_tile(trial: Trial) -> str | None:
    if trial.puzzle.depth and not trial.traffic.shared_stores and not trial.traffic.shared_loads:
        return "Nothing is in shared memory. Without __shared__, each thread has its own array."
    if np.isnan(trial.arrays["c"]).any() and not trial.puzzle.task.tolerance:
        return "The NaN comes from a word of shared memory that no thread has written."
    return None


def _not_cleared(trial: Trial) -> str | None:
    if np.array_equal(trial.arrays["c"], trial.expected + UNWRITTEN):
        return "The kernel adds to what c held before. Nothing has set c to 0."
    return None


def _unread(trial: Trial) -> str | None:
    for name in trial.operands:
        if not (loads := trial.touches(trial.accesses, name)).any():
            return f"Nothing that is loaded from {name} reaches c."
        if not loads.all():
            return f"No thread loads {_region(loads == 0)} of {name}."
    return None


def _unread_by_a_block(trial: Trial) -> str | None:
    """Look at the first block that is wrong: it must load all that its sums consist of."""
    i, j = np.argwhere(trial.wrong)[0]
    (rows, columns), (across, _) = trial.puzzle.tile, trial.puzzle.grid(trial.case)
    block = select(trial.accesses, block=i // rows * across + j // columns)
    a, b = (trial.touches(block, name) == 0 for name in "ab")
    a[np.arange(trial.case.m) // rows != i // rows] = False
    columns_of_b = b if trial.puzzle.task is B_TRANSPOSED else b.T
    columns_of_b[np.arange(trial.case.n) // columns != j // columns] = False
    for name, unread in {"a": a, "b": b}.items():
        if unread.any():
            return f"Its block needs {_region(unread)} of {name}, but never loads them."
    return None


def _misplaced(trial: Trial) -> str | None:
    if np.array_equal(np.sort(trial.arrays["c"], None), np.sort(trial.expected, None)):
        return "The numbers are right, but they are stored in the wrong places."
    return None


def _terms(trial: Trial) -> str | None:
    """Find how often each of the k terms is in the sums, if it is equally often in all of them."""
    terms = np.einsum("il,lj->ijl", *_factors(trial)).reshape(-1, trial.case.k)
    c = trial.arrays["c"].ravel()
    if len(terms) <= trial.case.k or not np.isfinite(c).all():
        return None
    times = np.linalg.lstsq(terms, c)[0].round()
    if not np.array_equal(terms @ times, c):
        return None
    if (times == 0).any() and (times > 1).any():
        return (
            f"The sums lack the terms for l = {_spans(times == 0)}, and hold those for "
            f"l = {_spans(times > 1)} more than once. Does each step move on along k?"
        )
    if (times == 0).any():
        return f"The sums lack the terms for l = {_spans(times == 0)}. Is a sum overwritten?"
    text = f"The sums hold the terms for l = {_spans(times != 1)} more than once."
    return text + " Does a tile still hold numbers from the step before?" * bool(trial.puzzle.depth)


def _turned(trial: Trial) -> str | None:
    """Try an operand whose square tiles are transposed, or whose 8 x 8 quarters are exchanged."""
    side = trial.puzzle.depth or 16
    orders = {
        "were transposed": (0, 4, 5, 3, 1, 2),
        "had two quarters exchanged": (0, 4, 2, 3, 1, 5),
    }
    a, b = _factors(trial)
    for name, x in {"a": a, "b": b}.items():
        if x.shape[0] % side or x.shape[1] % side:
            continue
        tiles = x.reshape(len(x) // side, 2, side // 2, -1, 2, side // 2)
        for how, order in orders.items():
            y = tiles.transpose(order).reshape(x.shape)
            if np.array_equal(trial.arrays["c"], y @ b if name == "a" else a @ y):
                return f"The result is as if each tile of {name} {how}."
    return None


def _factors(trial: Trial) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the m x k and k x n matrices that a product's operands stand for."""
    a, b = (trial.arrays[name].astype(float) for name in "ab")
    return a, b.T if trial.puzzle.task is B_TRANSPOSED else b


def _weights(trial: Trial) -> str | None:
    """Name a mistake in a softmax, or in a sum that it weights."""
    c, expected = trial.arrays["c"], trial.expected
    if not trial.puzzle.task.tolerance:
        return "Does each thread's part reach the sum, and only once?"
    if not np.isfinite(c).all():
        return (
            "expf overflows above 88, and is 0 below -104. Is the largest score subtracted from "
            "every argument of it? Is all shared memory written before it is read?"
        )
    factors = (c * expected).sum(axis=1) / (expected * expected).sum(axis=1)
    if not trial.puzzle.wrong(c, expected * factors[:, None]).any():
        return (
            "Each row is right but for a factor, so the total of its weights is wrong. Does that "
            "hold each score once and nothing else, all relative to the same largest score?"
        )
    return "The weights are out of proportion. Is every sum rescaled when the largest score grows?"


# Wording.


def _region(mask: NDArray[Any]) -> str:
    """Name the rows and columns in which `mask` has a true element."""
    if mask.all():
        return "every element"
    parts = {"rows": np.asarray(mask.any(1)), "columns": np.asarray(mask.any(0))}
    named = [f"{axis} {_spans(some)}" for axis, some in parts.items() if not some.all()]
    return ", ".join(named) or f"{mask.sum():,} of the {mask.size:,} elements"


def _spans(mask: NDArray[Any]) -> str:
    """Write the true places as runs, such as "0 to 7, 12"."""
    runs = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
    texts = [f"{start} to {stop - 1}" if stop - start > 1 else f"{start}" for start, stop in runs]
    return ", ".join(texts[:3]) + ", ..." * (len(texts) > 3)
