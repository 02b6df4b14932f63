"""Apple's CPUs, which have not been timed. Four of their pipes run sdot and fmla, and we know of no
evidence that smmla and bfmmla are any quicker there."""

from tiers.packed.cpus import neoverse

CPU = neoverse.CPU._replace(name="apple", vendor="apple", matrix_unit=False)
