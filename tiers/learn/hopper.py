"""For the lessons on Hopper GPUs: run a kernel on cudasim, and recall what an H200 measured."""

from collections.abc import Sequence
from typing import Any

from tiers import cuda
from tiers.cudasim import KernelError, RawKernel, Traffic, count_traffic
from tiers.learn.gpu import time_on_gpu

# Speeds in bfloat16, as a share of cuBLAS's. docs/performance.md has the method.
#: At 4096 cubed.
H200_STEPS = {"tensor": 0.45, "wgmma": 0.55, "pipeline": 1.01}
#: pipeline.cu with one thing taken away, at 4096 cubed and at 8192 x 3072 x 768.
H200_WITHOUT = {
    "nothing": (1.01, 1.02),
    "the fourth stage": (1.00, 1.01),
    "tile after tile": (0.97, 0.88),
    "clusters": (1.00, 1.01),
    "bulk stores": (0.91, 0.72),
}


def simulate(code: str, grid: tuple[int, ...], block: tuple[int, ...], *args: Any) -> Traffic:
    """Run the kernel called `run` in `code` on the simulator, and return its counts."""
    with count_traffic() as traffic:
        RawKernel(code, "run")(grid, block, args)
    return traffic


def show_fault(code: str, grid: tuple[int, ...], block: tuple[int, ...], *args: Any) -> None:
    """Run a kernel that has a bug, and print what the simulator says of it."""
    try:
        simulate(code, grid, block, *args)
    except KernelError as fault:
        print(fault)
    else:
        print("The simulator finds no fault.")


def time_on_hopper(steps: Sequence[str]) -> None:
    """Print the speed of `steps` and of cuBLAS in float16, or why it cannot be measured here."""
    if why := cuda.missing("wgmma"):
        print(f"Nothing was timed: {why}.")
    else:
        time_on_gpu(steps, "float16")
