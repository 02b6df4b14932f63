"""The table of CPU records. The first that matches a CPU is its record."""

from tiers.packed.cpus import apple, neoverse, sapphire, skylake, zen3, zen5
from tiers.packed.cpus.record import Cpu

X86 = (zen3.CPU, zen5.ZEN4, zen5.CPU, skylake.CPU, sapphire.CPU)
RECORDS = {cpu.name: cpu for cpu in (*X86, neoverse.CPU, apple.CPU, Cpu())}


def record_for(
    vendor: str, family: int, model: int, uneven: bool, caches: tuple[int, int, int]
) -> Cpu:
    """Return a CPU's record, with the sizes of those of its caches that are known."""
    cpu = next(
        x
        for x in RECORDS.values()
        if x.vendor in (vendor, "") and x.family in (family, 0) and model in (x.models or [model])
    )
    l1, l2, l3 = caches
    return cpu._replace(uneven=uneven, l1=l1 or cpu.l1, l2=l2 or cpu.l2, l3=l3 or cpu.l3)
