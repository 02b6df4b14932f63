"""For the GPU lessons: count on cudasim, which always works, and use a GPU if there is one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tiers import bench
from tiers.cudasim import KernelError, RawKernel, Traffic, count_traffic
from tiers.dispatch import gemm
from tiers.gpu import device
from tiers.learn.charts import table
from tiers.learn.markdown import Markdown
from tiers.learn.source import PACKAGE
from tiers.learn.timing import operands
from tiers.testing import frames

#: Each step's speed on an H200 as a share of cuBLAS's, which torch called: float32 at 4096 cubed.
H200_SHARES = {"naive": 0.01, "coalesced": 0.09, "shared": 0.14, "registers": 0.41, "warps": 0.84}
H200_CUBLAS_TFLOPS = 51
#: The same in bfloat16. docs/performance.md has the method.
H200_STEPS = {"tensor": 0.45, "wgmma": 0.55, "pipeline": 1.01}
#: pipeline.cu with one thing taken away, at 4096 cubed and at 8192 x 3072 x 768.
H200_WITHOUT = {
    "nothing": (1.01, 1.02),
    "the fourth stage": (1.00, 1.01),
    "tile after tile": (0.97, 0.88),
    "clusters": (1.00, 1.01),
    "bulk stores": (0.91, 0.72),
}


def aligned(x: NDArray[Any]) -> NDArray[Any]:
    """Return a C-ordered copy that begins at a multiple of 256 bytes, as arrays on a GPU do.

    NumPy promises less, and the count of sectors depends on it.
    """
    return frames.aligned(x, 256)


def traffic_of(
    variant: str, m: int, n: int | None = None, k: int | None = None, dtype: DTypeLike = "float32"
) -> Traffic:
    """Simulate a shipped kernel and return its counts. One size means squares.

    Examples
    --------
    >>> from tiers.learn.gpu import traffic_of
    >>> traffic_of("naive", 2, 3, 4).loads
    48
    """
    a, b = map(aligned, operands(m, n, k, dtype))
    out = aligned(np.zeros((len(a), b.shape[1]), dtype))
    with count_traffic() as traffic:
        gemm(a, b, out=out, tier=f"cudasim:{variant}")
    return traffic


def ladder_on_h200(steps: Sequence[str] = tuple(H200_SHARES), n: int = 128) -> Markdown:
    """Tabulate the simulator's counts for shipped kernels beside their recorded speeds."""
    rows = []
    for step in steps:
        x = traffic_of(step, n)
        counts = (x.loads, x.load_sectors, x.shared_loads, x.bank_conflicts)
        rows.append((step, *(1000 * count / n**3 for count in counts), f"{H200_SHARES[step]:.0%}"))
    header = ["kernel", "global loads", "sectors", "shared loads", "bank conflicts", "H200 speed"]
    return Markdown(
        f"{table(header, rows)}\n\nThe counts are for 1,000 multiply-adds, simulated just now at "
        f"n = {n}. The speeds were recorded with version 0.1.0, in float32 at n = 4096. They are "
        f"shares of the {H200_CUBLAS_TFLOPS} TFLOP/s that NVIDIA's library, cuBLAS, reached there."
    )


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


def launch(code: str, grid: tuple[int, ...], block: tuple[int, ...], *args: Any) -> Traffic:
    """Like `simulate`, but if that finds no fault and there is a GPU, the arrays get its results.

    The code may use the instructions in `tiers/gpu/instructions.cuh`.
    """
    results = [aligned(x) if isinstance(x, np.ndarray) else x for x in args]
    traffic = simulate(code, grid, block, *results)
    if has_gpu_for(code):
        cupy = device.cupy()
        there = [cupy.asarray(aligned(x)) if isinstance(x, np.ndarray) else x for x in args]
        gpu_kernel(code)(grid, block, tuple(there))
        results = list(map(cupy.asnumpy, there))
    for x, result in zip(args, results, strict=True):
        if isinstance(x, np.ndarray):
            x[...] = result
    return traffic


def has_gpu_for(code: str) -> bool:
    """Tell whether a GPU here can run `code`. Most of ``ptx::`` needs compute capability 8.0."""
    return not device.missing(80 if "ptx::" in code else 70)


def gpu_kernel(code: str) -> Any:
    """Return the kernel called `run` in `code`, as CuPy launches it."""
    return device.cupy().RawKernel(with_instructions(code), "run", device.OPTIONS)


def with_instructions(code: str) -> str:
    """Put before `code` the header that the simulator has built in."""
    return (PACKAGE / "gpu/instructions.cuh").read_text("utf-8") + code


@contextmanager
def faults_as_hints() -> Iterator[None]:
    """Turn what the simulator reports into the failure of an exercise."""
    try:
        yield
    except KernelError as fault:
        raise AssertionError(fault) from None


def time_on_gpu(subjects: Sequence[str], dtype: str, n: int = 4096) -> None:
    """Print the speed of GPU tiers and of cuBLAS, or why it cannot be measured here."""
    if why := device.missing():
        print(f"Nothing was timed: {why}.")
    else:
        print(bench.table(bench.run([*subjects, "bare-cublas"], [(n, n, n)], dtype=dtype)))
