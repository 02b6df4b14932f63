"""A CPU record holds the planner's numbers that differ from one family of CPUs to the next.

What an instruction set can do is another matter, and is in isa/.
"""

from collections.abc import Collection
from typing import NamedTuple


class Cpu(NamedTuple):
    """What a CPU does well. The defaults are for one that has no record, and are a Zen 3's."""

    name: str = "default"
    #: Which CPUs these are: "amd", "intel", "apple" or "arm", a family or 0, and its models or ().
    vendor: str = ""
    family: int = 0
    models: Collection[int] = ()

    #: The bytes of the L1 data cache, L2 and L3. On the CPU itself, the system's figures replace
    #: them. The defaults are small, since a block that is too big costs more than a small one.
    l1: int = 32 << 10
    l2: int = 512 << 10
    l3: int = 8 << 20
    #: Whether it has fast and slow cores. On the CPU itself, this too is replaced.
    uneven: bool = False
    #: The least work for a thread, in float32 multiply-adds. Waking one takes a few microseconds,
    #: so each must be given about ten.
    work_per_thread: int = 1 << 19
    #: Whether one or two rows should read weights of 16 bits or fewer as four long runs.
    streams_short_types: bool = True
    #: The most rows of b to read side by side if they share a set of L1, and if b is beyond L2.
    #: The first is for one or two rows of a, and more take two more. 0 leaves it all to
    #: paths/few_rows.h.
    colliding_rows: int = 6
    far_rows: int = 8
    #: The same for paths/overlap.h, whose own prefetches may not be enough. 0 is no limit.
    followed_rows: int = 0
    #: Whether the micro-kernel should prefetch as it goes: see paths/shared/fetching.h.
    prefetches_in_kernel: bool = False
    #: Whether paths/overlap.h should fetch ahead in a prepacked b that it need not widen.
    overlaps_prepacked: bool = False
    #: In a stack that no cache holds, the bytes up to which the next matrix is prefetched. Small
    #: ones are read and written in parts of vectors, which the CPU does not fetch ahead for.
    #: For a few rows it is at least a page.
    prefetched_item: int = 768
    #: Whether to read through a larger matrix of such a stack first: see `touch` in run/items.cpp.
    touches_stacks: bool = True
    #: Whether AVX512-BF16 is quicker than widening to float32.
    bfloat16_pairs: bool = False
    #: Whether the matrix instructions, if it has any, are quicker than the vector ones.
    matrix_unit: bool = True
    #: The least side of the small products of paths/strassen.h, for a level to repay its additions.
    strassen_side: int = 640
