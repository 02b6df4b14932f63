"""Arm's CPUs, with the caches of a Neoverse N1. None has been timed, so this leaves out what is
only known to pay with wider vectors."""

from tiers.packed.cpus.record import Cpu

CPU = Cpu(
    "neoverse",
    "arm",
    l1=64 << 10,
    l2=1 << 20,
    l3=32 << 20,
    streams_short_types=False,
    colliding_rows=0,
    far_rows=0,
)
