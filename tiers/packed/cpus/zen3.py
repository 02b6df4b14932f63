"""AMD's Zen 3, with AVX2.

A set of its L1 holds 8 lines, and its prefetcher follows no more than 8 rows. The micro-kernel
takes 91% of a large product's time, and unrolling it or prefetching in it gained nothing.
Prefetching lost a fifth on prepacked float32, and as much on stacks of 32 x 32.
"""

from tiers.packed.cpus.record import Cpu

CPU = Cpu("zen3", "amd", 25, [*range(0x10), *range(0x20, 0x60)], l3=32 << 20)
