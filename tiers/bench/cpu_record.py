"""``gemm-tiers tune --record``: measure the fields of a CPU record, one at a time."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from ml_dtypes import bfloat16

import tiers
from tiers.bench.timing import Call, Effort, Entrant, take_turns
from tiers.packed import planning, settings
from tiers.packed.cpus.record import Cpu
from tiers.packed.machine import cpu_name
from tiers.packed.tier import identify_cpu

EFFORT = Effort(rounds=7, least_rounds=3, budget_seconds=1)
#: Another value must be this many times as fast. Less is within the noise.
MARGIN = 1.05


class Probe(NamedTuple):
    """The values to try for a field, and a product whose plan depends on it."""

    values: tuple[int, ...]
    shape: tuple[int, int, int]  # m, n and k
    dtypes: tuple[Any, Any] = ("float32", "float32")
    items: int = 1
    prepacked: bool = False
    threads: int = 1
    compute: str | None = None


EITHER, BFLOATS = (False, True), (bfloat16, bfloat16)
PROBES = {
    "work_per_thread": Probe((1 << 17, 1 << 19, 1 << 21), (100, 100, 100), threads=2),
    "streams_short_types": Probe(EITHER, (1, 8192, 4096), ("float32", "float16"), prepacked=True),
    "colliding_rows": Probe((0, 4, 6), (2, 1024, 1024)),
    "far_rows": Probe((0, 8), (4, 4000, 4000)),
    "followed_rows": Probe((0, 32), (16, 4000, 4000)),
    "prefetches_in_kernel": Probe(EITHER, (1000, 1000, 1000)),
    "overlaps_prepacked": Probe(EITHER, (8, 3072, 768), prepacked=True),
    "prefetched_item": Probe((768, 2560, 16384), (24, 24, 24), items=10_000),
    "touches_stacks": Probe(EITHER, (4, 64, 128), items=1000),
    "bfloat16_pairs": Probe(EITHER, (512, 512, 512), BFLOATS),
    "matrix_unit": Probe(EITHER, (512, 512, 512), BFLOATS),
    "strassen_side": Probe((640, 1280), (2048, 2048, 2048), compute="strassen"),
}


def speeds(cpu: Cpu, field: str) -> dict[int, float]:
    """Return the speed with each value of `field`, as a multiple of that with its present one."""
    probe = PROBES[field]
    m, n, k = probe.shape
    a = np.ones((m, k) if probe.items == 1 else (probe.items, m, k), probe.dtypes[0])
    b: Any = np.ones((*a.shape[:-2], k, n), probe.dtypes[1])
    b = tiers.prepack(b) if probe.prepacked else b
    gemm = partial(tiers.gemm, a, b, tier="packed", out_dtype="float32")
    call = Call(partial(gemm, threads=probe.threads, compute=probe.compute))
    values: dict[Any, None] = dict.fromkeys([getattr(cpu, field), *probe.values])
    entrants = [
        Entrant(call, context=partial(planning, cpu=cpu._replace(**{field: x}))) for x in values
    ]
    take_turns(entrants, EFFORT)
    return {x: entrants[0].seconds / y.seconds for x, y in zip(values, entrants, strict=True)}


def source() -> Iterator[str]:
    """Yield the lines of a file for ``tiers/packed/cpus``, as they are measured."""
    vendor, family, model, *_ = identify_cpu()
    cpu = settings.current.cpu
    yield f'"""{cpu_name()}. The comments give each value\'s speed."""\n'
    yield "from tiers.packed.cpus.record import Cpu\n"
    yield f'CPU = Cpu(\n    "{vendor}_{family}_{model}",\n    "{vendor}",\n    {family},'
    yield f"    ({model},),\n    l1={cpu.l1},\n    l2={cpu.l2},\n    l3={cpu.l3},"
    for field in PROBES:
        found = speeds(cpu, field)
        best = max(found, key=found.__getitem__)
        value = best if found[best] >= MARGIN else getattr(cpu, field)
        evidence = ", ".join(f"{x}: {speed:.2f}" for x, speed in found.items())
        yield f"    {field}={value},  # {evidence}"
    yield ")"
