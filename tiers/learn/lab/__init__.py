"""The kernel lab: a learner's micro-kernel, inside the real five loops of the packed tier.

`kernel` compiles one, and `shipped` gives ours in the same form. `race` and the two sweeps time
and draw them. The lab is for float32.
"""

from tiers.learn.compiler import compile_simd, vector_registers
from tiers.learn.lab.experiments import race, sweep_blocks, sweep_tiles
from tiers.learn.lab.kernels import Kernel, kernel, shipped

__all__ = [
    "Kernel",
    "compile_simd",
    "kernel",
    "race",
    "shipped",
    "sweep_blocks",
    "sweep_tiles",
    "vector_registers",
]
