"""Sends OpenBLAS's idle workers to sleep while our threads need the cores.

After each of NumPy's or SciPy's calls, those workers spin for up to 0.1 s in the hope of another,
and a product of ours that follows would share the cores with them. They spin until a count of
cycles passes the variable `thread_timeout`, which they read at every turn. So lowering it for the
length of our call stops them at once, from any thread, and changes nothing else.

OpenBLAS has no function that sets it, so we find it in the library's table of symbols. Where there
is none, as in a stripped library, nothing happens. OpenBLAS can also hand its jobs to our threads,
through a callback. But its LU factorization bypasses that, and would then spin against its own
products.
"""

import ctypes
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

#: In cycles, about ten microseconds.
BRIEF = 1 << 15
#: What OpenBLAS allows. Any other value shows that we have found some other variable.
TIMEOUTS = {1 << bits for bits in range(4, 31)}

# The parts of a 64-bit ELF file that lead to a symbol.
HEADER = np.dtype("S5, V35, u8, V12, u2")  # its kind, where the sections are, and their count
SECTION = np.dtype("V4, u4, V16, u8, u8, u4, V20")  # its kind, start, size, and section of names
SYMBOL = np.dtype("u4, V4, u8, u8")  # where its name is, its address, and its size
SYMBOL_TABLE = 2

#: For each library's path: its variable, the value of that during our calls, and between them.
_timeouts: dict[str, tuple[ctypes.c_uint, int, int]] = {}
_modules_seen = 0


def stop_spinning() -> None:
    """Make the workers of every OpenBLAS in the process spin only briefly."""
    if len(sys.modules) != _modules_seen:  # An import may have loaded another.
        _find_libraries()
    for timeout, brief, _ in _timeouts.values():
        timeout.value = brief


def allow_spinning() -> None:
    """Undo `stop_spinning`. Workers that have gone to sleep wake at their library's next call."""
    for timeout, _, usual in _timeouts.values():
        timeout.value = usual


def keep_brief(path: str) -> None:
    """Keep the spin brief for good, in a library that does our own products."""
    _find_libraries()
    if path in _timeouts:
        timeout, brief, _ = _timeouts[path]
        _timeouts[path] = timeout, brief, brief


def _find_libraries() -> None:
    global _modules_seen, _timeouts
    _modules_seen = len(sys.modules)
    for path, start in _loaded():
        with suppress(OSError):  # Its file may have been deleted.
            if path not in _timeouts and (address := _address_of_timeout(path)):
                ctypes.CDLL(path, os.RTLD_NOLOAD)  # It must never be unloaded.
                timeout = ctypes.c_uint.from_address(start + address)
                if (usual := timeout.value) in TIMEOUTS:
                    # A new dict, since another thread may be looping over the old one.
                    _timeouts = {path: (timeout, min(usual, BRIEF), usual)} | _timeouts


def _loaded() -> list[tuple[str, int]]:
    """Return the path of each OpenBLAS in the process, and the address at which it starts."""
    try:
        lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    except OSError:  # Only Linux has it.
        return []
    maps = [line.split(maxsplit=5) for line in lines if "openblas" in line.rpartition("/")[2]]
    return [
        (path, int(span.partition("-")[0], 16))
        for span, access, offset, _, _, path in maps
        if int(offset, 16) == 0 and access.endswith("p")
    ]


@cache
def _address_of_timeout(path: str) -> int | None:
    """Return where `thread_timeout` lies from the start of the library, if that has it."""
    kind, _, start, _, count = np.fromfile(path, HEADER, 1).item()
    if kind != b"\x7fELF\x02":
        return None
    sections = np.fromfile(path, SECTION, count, offset=start).tolist()
    for _, kind, _, start, size, link, _ in sections:
        if kind == SYMBOL_TABLE:
            symbols = np.fromfile(path, SYMBOL, size // SYMBOL.itemsize, offset=start)
            names = np.fromfile(path, "u1", sections[link][4], offset=sections[link][3]).tobytes()
            for name, _, address, width in symbols.tolist():
                if width == 4 and names.startswith(b"thread_timeout\0", name):
                    return int(address)
    return None
