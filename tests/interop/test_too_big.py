"""A result that cannot be allocated is refused by its size, before any work on the operands."""

import signal

import numpy as np
import pytest
from faults.support import in_new_process
from faults.system import WINDOWS, ctrl_c_after

import tiers
from tiers import layouts

SIDE = 2**28


def huge(dtype, *shape):
    return np.broadcast_to(np.ones((), dtype), shape or (SIDE, SIDE))


@in_new_process()
def test_every_function_refuses_at_once():
    # It ends a process that has begun to scan. Windows counts time spent waiting too.
    ctrl_c_after(100 if WINDOWS else 5, signal.SIG_DFL)
    q, column = tiers.Quantized(huge("int8"), 0.5), huge("f4", SIDE, 1)
    calls = [
        *(lambda t=t: tiers.quantize(huge(t), "int8") for t in ("f2", "f4", "f8", "i1")),
        lambda: tiers.quantize(huge("f4", 2**30, 2**30), "uint8", axis=0),
        lambda: tiers.Quantized(q.data, huge("f4")),
        lambda: tiers.Quantized(q.data, 1, huge("i4")),
        q.dequantize,
        lambda: q.requantize(1, 0, "uint8"),
        lambda: q @ q,
        lambda: tiers.prepack(q),
        *(lambda s=s: tiers.prepack(huge("c8"), side=s, trans="C") for s in "ab"),
        lambda: layouts.to_mk(huge("f4"), "mk4", "a"),
        lambda: layouts.from_mk(huge("f4", SIDE, SIDE, 4), "mk4", "b"),
        lambda: layouts.gemm(huge("f4", SIDE, 2**20, 4, 4), huge("f4", 2**20, SIDE, 4), "mk4"),
        lambda: tiers.matmul(huge("?"), huge("?")),
        lambda: tiers.matmul(huge("f8"), huge("f8"), dtype="f4"),
        lambda: tiers.matmul(column, column.T),
    ]
    for tier in ("auto", "naive", "blocked", "blas"):
        calls.append(lambda tier=tier: tiers.gemm(column, column.T, tier=tier))
    for tier in ("naive", "blocked"):  # They widen the operands, though the result is one number.
        calls.append(lambda tier=tier: tiers.gemm(*[huge("f2", SIDE**2)] * 2, tier=tier))
    for call in calls:
        with pytest.raises(MemoryError, match="Unable to allocate"):
            call()
