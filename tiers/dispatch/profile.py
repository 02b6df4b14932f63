"""What `gemm-tiers tune` found on this CPU: the sizes from which `blas` beats `packed`."""

import os
from pathlib import Path
from typing import Any

from platformdirs import user_config_dir

from tiers.dispatch.storage import read_json, write_json
from tiers.packed.machine import cpu_name

FORMAT, VERSION = "gemm-tiers-profile", 1
DTYPES = ("float32", "float64", "complex64", "complex128")
#: m or n is 1; the smaller of them is at most 32; anything else.
KINDS = ("vector", "skinny", "general")

#: A dtype, a kind of shape, and whether more than one thread is allowed.
Key = tuple[str, str, bool]
#: For each key, the m * n * k from which `blas` wins, or None for never.
Crossovers = dict[Key, int | None]


def path() -> Path:
    """Return where this user's profile is kept."""
    folder = os.environ.get("GEMM_TIERS_CONFIG") or user_config_dir("gemm-tiers")
    return Path(folder, "profile.json")


def save(crossovers: Crossovers) -> None:
    """Make `crossovers` this user's profile."""
    entries = [
        {"dtype": dtype, "kind": kind, "threaded": threaded, "blas_from": size}
        for (dtype, kind, threaded), size in crossovers.items()
    ]
    path().parent.mkdir(parents=True, exist_ok=True)
    write_json(path(), FORMAT, VERSION, {"cpu": cpu_name(), "crossovers": entries})


def read() -> Crossovers:
    """Return this user's profile, if any. Raise a ValueError if it cannot be used."""
    if not os.path.exists(path()):
        return {}
    content = read_json(path(), FORMAT, VERSION)
    try:
        cpu, crossovers = content["cpu"], dict(map(_crossover, content["crossovers"]))
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path()} is damaged ({error!r})") from None
    if cpu != cpu_name():
        raise ValueError(f"{path()} was measured on {cpu!r}, not on {cpu_name()!r}")
    return crossovers


def _crossover(entry: dict[str, Any]) -> tuple[Key, int | None]:
    dtype, kind, threaded, size = (entry[x] for x in ("dtype", "kind", "threaded", "blas_from"))
    known = dtype in DTYPES and kind in KINDS and isinstance(threaded, bool)
    if not known or not (size is None or (type(size) is int and 0 <= size < 2**63)):
        raise ValueError(entry)
    return (dtype, kind, threaded), size
