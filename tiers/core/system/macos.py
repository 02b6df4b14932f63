"""What macOS says of the CPU, through sysctl."""

import ctypes
import platform


def caches() -> tuple[int, int, int]:
    """Return the bytes of L1 data cache, L2 and L3 that a fast core has."""
    if l3 := _number("hw.l3cachesize"):  # an Intel CPU
        return _number("hw.l1dcachesize"), _number("hw.l2cachesize"), l3
    # On Apple's CPUs those names give the slow cores' caches, and level 0 is the fast cores. A
    # cluster of them shares one large L2, which therefore also does the work of an L3.
    l1, l2, sharers = (
        _number(f"hw.perflevel0.{name}") for name in ("l1dcachesize", "l2cachesize", "cpusperl2")
    )
    return l1, l2 // (sharers or 1), l2


def cpu_name() -> str:
    """Return the CPU's model."""
    return _sysctl("machdep.cpu.brand_string").rstrip(b"\0").decode() or platform.machine()


def useful_cpus() -> int | None:
    """Return the number of fast cores. With an equal share, a slow one would hold them all back."""
    return _number("hw.perflevel0.logicalcpu") or None


def _number(name: str) -> int:
    return int.from_bytes(_sysctl(name), "little")


def _sysctl(name: str) -> bytes:
    """Return a value, or no bytes if this Mac has none of that name."""
    value, size = ctypes.create_string_buffer(256), ctypes.c_size_t(256)
    failed = ctypes.CDLL(None).sysctlbyname(
        name.encode(), value, ctypes.byref(size), None, ctypes.c_size_t(0)
    )
    return b"" if failed else value.raw[: size.value]
