"""What a puzzle can put a budget on: how each thing is counted, and why there may be too many."""

import math
from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from tiers.learn.puzzles.trial import Trial, costliest, select

SECTOR_BYTES = 32
#: The kinds of access, as (shared, store).
GLOBAL_LOAD, GLOBAL_STORE = (False, False), (False, True)
SHARED_LOAD, SHARED_STORE = (True, False), (True, True)


class Measure(NamedTuple):
    name: str
    count: Callable[[Trial], int]
    explain: Callable[[Trial], str]


def _by_the_busiest_thread(trial: Trial, store: bool) -> int:
    found = select(trial.accesses, store=store, shared=False)
    return int(np.bincount(found.block * math.prod(trial.puzzle.block) + found.thread).max())


def _explain_traffic(trial: Trial) -> str:
    loads = select(trial.block, store=False)
    if trial.touches(loads, "c").any() or trial.traffic.stored_bytes > trial.arrays["c"].nbytes:
        return "The kernel keeps partial results in c. Keep them in variables, and store once."
    name = max(trial.operands, key=lambda name: trial.touches(loads, name).sum())
    by_block, by_thread = (trial.touches(x, name).max() for x in (loads, select(loads, thread=0)))
    if by_thread == 1 and not trial.puzzle.depth:
        return "Threads load more than their own sums need, or in smaller pieces than they could."
    return (
        f"Of the loads of one element of {name}, a block does {by_block}, and one thread "
        f"{by_thread}. Which of those could use a copy in a variable, or in shared memory?"
    )


def _explain_sectors(trial: Trial) -> str:
    worst = costliest(select(trial.accesses, store=False, shared=False))
    sectors, wanted = worst.cost[0], len(np.unique(worst.offset)) * worst["size"][0]
    if SECTOR_BYTES * (sectors - 1) < wanted:
        return "The loads coalesce, but the same sectors are loaded more often than is needed."
    return (
        f"One load from {worst.array[0]} touches {sectors} sectors, or {SECTOR_BYTES * sectors} "
        f"bytes, to get {wanted} bytes. Neighbouring lanes should read neighbouring elements."
    )


def _explain_conflicts(trial: Trial) -> str:
    worst = costliest(select(trial.accesses, shared=True))
    action = "store to" if worst.store[0] else "load from"
    return (
        f"One {action} {worst.array[0]} takes {1 + worst.cost[0]} passes, because its lanes want "
        "different words of one bank. How many words apart are neighbouring lanes?"
    )


def _explain_shared_loads(trial: Trial) -> str:
    loads = select(trial.warp, thread=0, store=False, shared=True)
    names, offsets = loads.array.tolist(), loads.offset.tolist()
    keys = list(zip(loads.barriers.tolist(), names, offsets, strict=True))
    key = max(set(keys), key=lambda key: (keys.count(key), key))
    if keys.count(key) == 1:
        return "No thread loads a word twice, but each load serves too few sums. Use a square of c."
    return (
        f"Between two barriers a thread loads one word of {key[1]} {keys.count(key)} times. "
        "Once it is in a register, use it for every sum that needs it."
    )


def _barriers(trial: Trial) -> int:
    return trial.traffic.barriers // math.prod(trial.puzzle.grid(trial.case))


def _explain_barriers(trial: Trial) -> str:
    steps = trial.case.k // trial.puzzle.depth
    return (
        f"A block passes {_barriers(trial)} barriers in {steps} steps along k. "
        "For each barrier, ask which store and which load of the same word it keeps apart."
    )


def _waits(trial: Trial) -> int:
    """Count the times that a thread stores a tile with no multiplying since it loaded it."""
    mine = select(trial.warp, thread=0)
    actions = [action for action, _ in groupby(zip(mine.shared, mine.store, strict=True))]
    waited = set()
    for nth in range(1, len(actions)):
        if actions[nth - 1 : nth + 1] == [GLOBAL_LOAD, SHARED_STORE]:
            waited.add(actions[:nth].count(SHARED_LOAD))  # One wait for both tiles.
    return len(waited)


MEASURES = {
    "stores": Measure(
        "stores by one thread",
        partial(_by_the_busiest_thread, store=True),
        lambda _: "The grid has a thread for each element of c, so no thread needs a loop.",
    ),
    "own loads": Measure(
        "loads by one thread",
        partial(_by_the_busiest_thread, store=False),
        lambda _: "Every thread of the block should take an equal part of the row.",
    ),
    "bytes": Measure(
        "bytes of global traffic",
        lambda x: x.traffic.loaded_bytes + x.traffic.stored_bytes,
        _explain_traffic,
    ),
    "shared": Measure(
        "accesses to shared memory",
        lambda x: x.traffic.shared_loads + x.traffic.shared_stores,
        lambda _: "Lanes of one warp can add by shuffles. Only different warps need memory.",
    ),
    "loads": Measure("loads from global memory", lambda x: x.traffic.loads, _explain_traffic),
    "sectors": Measure("sectors loaded", lambda x: x.traffic.load_sectors, _explain_sectors),
    "shared loads": Measure(
        "loads from shared memory", lambda x: x.traffic.shared_loads, _explain_shared_loads
    ),
    "conflicts": Measure("bank conflicts", lambda x: x.traffic.bank_conflicts, _explain_conflicts),
    "barriers": Measure("barriers in one block", _barriers, _explain_barriers),
    "waits": Measure(
        "waits for global memory",
        _waits,
        lambda _: (
            "A thread waits for a load when it first uses the value. Yours stores the value in a "
            "tile straight after loading it, so no multiplying happens while the load is under way."
        ),
    ),
}
