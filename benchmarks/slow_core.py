"""Times two threads when one has only half a core, against the fast thread alone. It needs Linux.

A busy process shares the second thread's core, so 1.5 is the most that the two can reach. Products
are cut as for a CPU with even cores, and as for one with fast and slow cores.
"""

import os
import statistics
import subprocess
import sys
import timeit

import numpy as np

import tiers
from tiers.packed import planning, settings

SHAPES = [(1024, 1024, 1024), (256, 1024, 4096), (500, 500, 8000), (4096, 256, 1024)]


def speedups(m: int, n: int, k: int) -> list[float]:
    """Return the speed of two threads over one's, with each way of cutting."""
    a, b, out = (np.ones(shape, np.float32) for shape in [(m, k), (k, n), (m, n)])

    def seconds(threads: int, uneven: bool) -> float:
        with planning(cpu=settings.current.cpu._replace(uneven=uneven)):
            return timeit.timeit(
                lambda: tiers.gemm(a, b, out=out, tier="packed", threads=threads), number=1
            )

    def speedup(uneven: bool) -> float:
        return seconds(1, uneven) / seconds(2, uneven)

    rounds = [(speedup(False), speedup(True)) for _ in range(15)]
    return [*map(statistics.median, zip(*rounds, strict=True))]


def report(title: str) -> None:
    print(title)
    for shape in SHAPES:
        even, uneven = speedups(*shape)
        print(f"  {shape!s:20} cut for even cores {even:.2f}, for uneven {uneven:.2f}")


def main() -> None:
    fast, slow = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, [slow])  # The worker that this call starts inherits it.
    tiers.gemm(np.ones((256, 256)), np.ones((256, 256)), tier="packed", threads=2)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
        try:
            os.sched_setaffinity(0, [fast])
            report("one thread slowed")
        finally:
            rival.kill()
    report("neither slowed")


if __name__ == "__main__":
    main()
