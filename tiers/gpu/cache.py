"""The cache of plans. Planning takes far longer than a small product, so it is done only once.

A plan holds no address, no stream and no device memory, and running it changes nothing in it. So
threads and streams share plans freely. Each GPU has its own.
"""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import TypeVar

from tiers.core.problem import Problem
from tiers.gpu import device
from tiers.gpu.calls import signature
from tiers.gpu.plan import Gpu, GpuPlan

Option = TypeVar("Option", bound=Hashable)
MAX_PLANS = 1024
#: A batch with unusual strides takes a command for each row of it. Such a plan is too big to keep.
MAX_COMMANDS = 64


def planned(
    make: Callable[[Problem, Gpu, Option], GpuPlan | str], problem: Problem, option: Option
) -> GpuPlan | str:
    """Return ``make(problem, gpu, option)``, from the cache if an earlier call was like this."""
    key = signature(problem)
    # Host arrays go to the current GPU.
    gpu = device.current() if key[0] is None else key[0]
    slot = _slot(make, option, gpu, key)
    if slot:
        return slot[0]
    plan = make(problem, device.describe(gpu), option)
    if isinstance(plan, str) or len(plan.commands) <= MAX_COMMANDS:
        slot.append(plan)
    return plan


@lru_cache(MAX_PLANS)
def _slot(*key: Hashable) -> list[GpuPlan | str]:
    """Return the place of one plan, empty at first. The plan used longest ago makes room."""
    return []
