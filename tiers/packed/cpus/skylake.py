"""Intel's Skylake, with AVX-512. The prefetching was tuned on it, and the rest on a Zen 5."""

from tiers.packed.cpus import zen5

CPU = zen5.CPU._replace(
    name="skylake",
    vendor="intel",
    family=6,
    models=(85, 102),
    l1=32 << 10,
    prefetches_in_kernel=True,
    bfloat16_pairs=False,
)
