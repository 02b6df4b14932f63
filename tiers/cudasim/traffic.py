"""What simulated kernels ask of memory, counted."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class Traffic:
    """The counts that `count_traffic` gives.

    Attributes
    ----------
    loads, stores : int
        Accesses to global memory, summed over threads. A vector counts as one.
    loaded_bytes, stored_bytes : int
        Their sizes, summed.
    load_sectors, store_sectors : int
        The aligned 32-byte sectors that each of a warp's requests touches, summed. No cache is
        modelled. Coalescing lowers these, and leaves the counts above as they are.
    shared_loads, shared_stores : int
        Accesses to shared memory, summed over threads.
    bank_conflicts : int
        The extra passes that shared memory needs where lanes want different words of one bank.
    barriers : int
        How often a block passed ``__syncthreads()``.
    mmas : int
        How often a warp used its tensor core. A ``wgmma`` counts once for each of its four warps.
    bulk_copies : int
        The boxes that Hopper's copy engine moved. They count in the bytes and the sectors, but not
        in `loads` and `stores`.
    """

    __module__ = "tiers.cudasim"

    loads: int = 0
    stores: int = 0
    loaded_bytes: int = 0
    stored_bytes: int = 0
    load_sectors: int = 0
    store_sectors: int = 0
    shared_loads: int = 0
    shared_stores: int = 0
    bank_conflicts: int = 0
    barriers: int = 0
    mmas: int = 0
    bulk_copies: int = 0


#: The counts that are open, since `count_traffic` may be nested.
counting: ContextVar[tuple[Traffic, ...]] = ContextVar("counting", default=())


@contextmanager
def count_traffic() -> Iterator[Traffic]:
    """Count what the kernels do that this thread simulates inside a ``with`` block.

    Yields
    ------
    Traffic
        It grows with each launch.

    Examples
    --------
    >>> import numpy as np, tiers
    >>> a = np.ones((64, 64), np.float32)
    >>> for tier in ("cudasim:coalesced", "cudasim:shared"):
    ...     with tiers.cudasim.count_traffic() as traffic:
    ...         _ = tiers.gemm(a, a, tier=tier)
    ...     print(traffic.loads, traffic.stores)
    524288 4096
    16384 4096
    """
    traffic = Traffic()
    token = counting.set((*counting.get(), traffic))
    try:
        yield traffic
    finally:
        counting.reset(token)
