"""What Windows says of the CPU."""

import ctypes
import platform
import struct
import sys

# A SYSTEM_LOGICAL_PROCESSOR_INFORMATION: a bit for each CPU that it describes, and what it is
# about. If that is a cache, then its level, its bytes and what it holds.
RECORD = struct.Struct("<Q i4x B3x I i4x")
CACHE, INSTRUCTIONS = 2, 1


def caches() -> tuple[int, int, int]:
    """Return the bytes of L1 data cache, L2 and L3 that the first core has, which is a fast one."""
    sizes = {
        level: size
        for cpus, about, level, size, holds in RECORD.iter_unpack(_records())
        if cpus & 1 and about == CACHE and holds != INSTRUCTIONS
    }
    return sizes.get(1, 0), sizes.get(2, 0), sizes.get(3, 0)


def cpu_name() -> str:
    """Return the CPU's model."""
    if sys.platform != "win32":
        return platform.machine()
    import winreg

    first = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
    with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, first) as key:
        return str(winreg.QueryValueEx(key, "ProcessorNameString")[0]).strip()


def useful_cpus() -> int | None:
    """Return None: on x86, even a slow core gives more than it holds the others back."""
    return None


def _records() -> bytes:
    records, size = ctypes.create_string_buffer(1 << 16), ctypes.c_uint32(1 << 16)
    filled = ctypes.CDLL("kernel32").GetLogicalProcessorInformation(records, ctypes.byref(size))
    return records.raw[: size.value] if filled else b""
