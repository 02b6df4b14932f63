"""``gemm-tiers info``."""

import argparse

from tiers.bench import hardware, peers, tables
from tiers.dispatch import profile, registry
from tiers.gpu import device
from tiers.packed import block_sizes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has no options."""


def run(args: argparse.Namespace) -> int:
    """Print what this machine has, and why it lacks the rest."""
    survey = registry.survey()
    machine = hardware.describe([1], gpu=not device.missing(compiles=False))
    caches = (f"L{level} {size >> 10} KiB" for level, size in enumerate(machine.cache_bytes, 1))
    rows = [
        tables.peaks(machine),
        ["caches", ", ".join(caches)],
        ["memory", f"{machine.bandwidth_gbs[1]:.1f} GB/s read by one thread, measured"],
        ["threads", f"{machine.default_threads} by default"],
        *(["kernel", _kernel(x)] for x in ("float32", "float64")),
        ["GPU", machine.gpu or "none"],
        *(["", note] for note in device.notes()),
        ["profile", _profile()],
        ["versions", ", ".join(f"{name} {number}" for name, number in machine.versions.items())],
    ]
    print(tables.header(machine, *rows))
    for title, found in ("tiers", survey), ("peers", {x: peers.missing(x) for x in peers.PACKAGES}):
        lines = [[name, f"no: {why}" if why else "yes"] for name, why in found.items()]
        print(f"\n{title}\n{tables.columns(lines)}")
    return 0


def _kernel(dtype: str) -> str:
    mr, nr, mc, kc, nc = block_sizes(dtype)
    return f"{dtype}: tiles of {mr} x {nr}, blocks of mc = {mc}, kc = {kc}, nc = {nc}"


def _profile() -> str:
    try:
        found = profile.read()
    except (OSError, ValueError) as error:
        return f"ignored: {error}"
    return str(profile.path()) if found else "none: `gemm-tiers tune` makes one"
