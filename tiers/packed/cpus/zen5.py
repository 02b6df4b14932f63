"""AMD's Zen 5, with AVX-512. Zen 4 has not been timed, and takes this record too.

Streams lose on short types there, and fetching more than a few KiB at once stalls the core.
`strassen_side` is twice the Zen 3's, as its arithmetic is twice as quick.
"""

from tiers.packed.cpus.record import Cpu

CPU = Cpu(
    "zen5",
    "amd",
    26,
    l1=48 << 10,
    l2=1 << 20,
    l3=32 << 20,
    streams_short_types=False,
    colliding_rows=0,
    far_rows=0,
    prefetches_in_kernel=True,
    overlaps_prepacked=True,
    prefetched_item=2560,
    touches_stacks=False,
    bfloat16_pairs=True,
    strassen_side=1280,
)
ZEN4 = CPU._replace(name="zen4", family=25, l1=32 << 10)
