"""Each request that simulated kernels make of memory, for the lessons to draw. It is not public."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from ctypes import c_char_p, c_size_t, c_uint, c_uint64
from typing import NamedTuple

from tiers.cudasim.compiler import runtime


class Request(NamedTuple):
    """One load or store instruction, as one warp executes it once."""

    #: Such as ``args[0]``, or the name of a shared variable.
    array: str
    shared: bool
    store: bool
    #: The bytes that each lane moves.
    size: int
    #: For each of the 32 lanes, its first byte in the array, or -1 if it takes no part.
    offsets: tuple[int, ...]
    #: The block's number in the grid, where x runs fastest, and the warp's in the block.
    block: int
    warp: int
    #: How often the block has passed ``__syncthreads()``.
    barriers: int
    #: The sectors of global memory that it touches, or its extra passes through shared memory.
    cost: int


class _Request(ctypes.Structure):
    """`Request` in runtime/traffic.h."""

    _fields_ = (
        *(("array", c_char_p), ("array_begin", c_size_t)),
        *(("addresses", c_size_t * 32), ("block", c_uint64)),
        *((name, c_uint) for name in ("shared", "store", "size", "warp", "barriers", "cost")),
    )


tracing: ContextVar[list[Request] | None] = ContextVar("tracing", default=None)


@contextmanager
def trace_requests() -> Iterator[list[Request]]:
    """Yield a list that grows with each launch, even one that fails. Keep the launches small.

    A warp's requests are in the order of its program, unless its lanes take different branches.
    """
    requests: list[Request] = []
    token = tracing.set(requests)
    try:
        yield requests
    finally:
        tracing.reset(token)


def of_last_launch() -> Iterator[Request]:
    """Read the requests out of the runtime."""
    count = c_size_t()
    runtime().simulator_trace.restype = ctypes.POINTER(_Request)
    for x in runtime().simulator_trace(ctypes.byref(count))[: count.value]:
        offsets = tuple(address - x.array_begin if address else -1 for address in x.addresses)
        what = (x.array.decode(), bool(x.shared), bool(x.store), x.size, offsets)
        yield Request(*what, x.block, x.warp, x.barriers, x.cost)
