"""What the tests need of the operating system, on each of them."""

import ctypes.util
import mmap
import os
import platform
import signal
import sys

import numpy as np
import pytest

WINDOWS = sys.platform == "win32"
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows has no fork")

libm = ctypes.CDLL("ucrtbase" if WINDOWS else ctypes.util.find_library("m"))
if WINDOWS:
    FE_INVALID, FE_UNDERFLOW, FE_UPWARD = 16, 2, 0x200
elif platform.machine() == "x86_64":
    FE_INVALID, FE_UNDERFLOW, FE_UPWARD = 1, 16, 0x800
else:
    FE_INVALID, FE_UNDERFLOW, FE_UPWARD = 1, 8, 0x400000


def pages(size):
    """Return zeroed bytes that start at a page, and take no memory until they are written."""
    private = {} if WINDOWS else {"flags": mmap.MAP_PRIVATE}
    return np.frombuffer(mmap.mmap(-1, size, **private), np.uint8)


def forbid(memory):
    """Make it a crash to touch these pages."""
    where = ctypes.c_void_p(memory.ctypes.data), ctypes.c_size_t(memory.nbytes)
    if WINDOWS:
        no_access, before = 1, ctypes.c_uint32()
        assert ctypes.windll.kernel32.VirtualProtect(*where, no_access, ctypes.byref(before))
    else:
        assert ctypes.CDLL(None).mprotect(*where, 0) == 0


def ctrl_c_after(seconds, handler=signal.default_int_handler):
    """Send this process a signal, with no help from a thread that would need the GIL.

    Except on Windows the clock is CPU time, so that a busy machine does not matter.
    """
    signal.signal(signal.SIGINT if WINDOWS else signal.SIGVTALRM, handler)
    if WINDOWS:
        timer, delay = ctypes.c_void_p(), int(1000 * seconds)
        call = libm["raise"], ctypes.c_void_p(signal.SIGINT)
        start = ctypes.windll.kernel32.CreateTimerQueueTimer
        assert start(ctypes.byref(timer), None, *call, delay, 0, 0)
    else:
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
