"""Intel's CPUs with AVX-512, from Skylake on. The prefetching was tuned on a Skylake, and the other
numbers are a Zen 5's."""

from tiers.packed.cpus import zen5

CPU = zen5.CPU._replace(
    name="skylake",
    vendor="intel",
    family=6,
    models=(85, 102, 106, 108, 125, 126, 140, 141, 143, 167, 173, 174, 207),
    l1=32 << 10,
    prefetches_in_kernel=True,
    bfloat16_pairs=False,
)
