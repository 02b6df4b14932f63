"""Intel's Sapphire Rapids, with AMX. The other Intel CPUs with AVX-512 from Ice Lake on have not
been timed, and take this record too.

Its prefetcher follows 32 rows. A few rows by a b from beyond L2 ran up to 3 times as fast at that
depth as at 256.
"""

from tiers.packed.cpus import skylake

CPU = skylake.CPU._replace(
    name="sapphire",
    models=(106, 108, 125, 126, 140, 141, 143, 167, 173, 174, 207),
    l1=48 << 10,
    l2=2 << 20,
    followed_rows=32,
)
