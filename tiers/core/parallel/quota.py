"""A container's CPU quota, from Linux's control groups."""

import math
from pathlib import Path


def cpu_quota(root: str = "/") -> int | None:
    """Return how many CPUs' worth of time this process may use, or None if it has no limit."""
    mount = Path(root, "sys/fs/cgroup")
    limits = []
    for line in _read(Path(root, "proc/self/cgroup")).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        # A limit on any group above ours binds us too.
        for level in (Path(group.lstrip("/")), *Path(group.lstrip("/")).parents):
            if controllers:  # version 1
                files = [mount / "cpu" / level / f"cpu.cfs_{x}_us" for x in ("quota", "period")]
            else:
                files = [mount / level / "cpu.max"]
            match " ".join(map(_read, files)).split():
                case [quota, period] if quota.isdigit():
                    limits.append(math.ceil(int(quota) / int(period)))
    return min(limits, default=None)


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
