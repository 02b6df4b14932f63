"""Which tier `auto` takes for operands that are on a GPU."""

from typing import Any

from tiers.core.errors import UnsupportedError
from tiers.core.plan import Plan
from tiers.core.problem import Problem
from tiers.core.protocol import Tier
from tiers.dispatch.registry import load


def choose_on_gpu(problem: Problem) -> tuple[Tier, Plan]:
    """Take cublas where it can do the call, and cuda for the rest, as in a graph capture.

    cuBLASLt and the paths of cuda have not run on a GPU, so neither comes before plain cuBLAS.
    """
    cublas: Any = load("cublas")
    first = cublas.missing(None) or cublas.plan(problem, None, with_lt=False)
    if not isinstance(first, str):
        return cublas, first
    cuda: Any = load("cuda")
    second = cuda.missing(None) or cuda.plan(problem, None, ignores=("float16", "tf32"))
    if not isinstance(second, str):
        return cuda, second
    raise UnsupportedError(f"no tier can do this call (cublas: {first}; cuda: {second}).")
