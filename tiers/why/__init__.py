"""``gemm-tiers why``: says what holds a right kernel back, with no hardware counters.

`instrument` makes the kernel's machine code report each access to `model.c`, a model of the
caches. `tracing` runs it and finds the hot loop, whose `instructions` we then read. `costs` has
what a miss costs on this machine. From these, each of the `causes` gives a bound on the speed,
and the lowest bound is the verdict of the `report`.
"""

from tiers.why.report import Report, explain
from tiers.why.tracing import Trace, trace

__all__ = ["Report", "Trace", "explain", "trace"]
