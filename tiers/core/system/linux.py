"""What Linux says of the CPU, and of a container's share of it."""

import math
import platform
import re
from pathlib import Path


def caches() -> tuple[int, int, int]:
    """Return the bytes of L1 data cache, L2 and L3 that the first core has."""
    # They are listed from the nearest, with L1's instructions second. sysconf would give 0 on Arm,
    # and on AMD the L3 of the whole socket.
    texts = (_read(Path(f"/sys/devices/system/cpu/cpu0/cache/index{i}/size")) for i in (0, 2, 3))
    l1, l2, l3 = (int(text.rstrip("K\n") or 0) << 10 for text in texts)
    return l1, l2, l3


def cpu_name() -> str:
    """Return the CPU's model. Virtual machines blur the name, so its numbers are added."""
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", _read(Path("/proc/cpuinfo")), re.MULTILINE))
    keys = ("cpu family", "model", "CPU implementer", "CPU part")
    numbers = ", ".join(f"{key.split()[-1]} {fields[key]}" for key in keys if key in fields)
    return f"{fields.get('model name', platform.machine())} ({numbers})"


def useful_cpus(root: str = "/") -> int | None:
    """Return how many CPUs are worth a thread, or None if all are."""
    # Where cores differ, each has its speed in a file. Equal shares go at the pace of the slowest.
    files = Path(root, "sys/devices/system/cpu").glob("cpu*/cpu_capacity")
    speeds = sorted((int(_read(file) or 0) for file in files), reverse=True)
    _, fastest = max(((n * speed, n) for n, speed in enumerate(speeds, 1)), default=(0, 0))
    return min(filter(None, [fastest, cpu_quota(root)]), default=None)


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


def is_a_fork() -> bool:
    """Tell whether this process was forked, and has started no new program since."""
    flags = _read(Path("/proc/self/stat")).rpartition(")")[2].split()[6:7]
    return any(int(x) & 0x40 for x in flags)  # PF_FORKNOEXEC


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8", errors="replace")
    except OSError:
        return ""
