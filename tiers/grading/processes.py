"""What differs between Windows and the other systems in guarding and ending a process."""

import ctypes
import os
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import NoReturn

import psutil

if sys.platform == "win32":
    import faulthandler
    import msvcrt
else:
    import resource

#: Windows has no deaths by signal. A process that crashes exits with one of these codes.
WINDOWS_CRASHES = {
    0x80000003: "Breakpoint",
    0xC0000005: "Segmentation fault",
    0xC000001D: "Illegal instruction",
    0xC0000094: "Integer division by zero",
    0xC00000FD: "Stack overflow",
    0xC0000374: "Damaged heap",
    0xC0000409: "Aborted",
}


def confine(seconds: float, file_bytes: float) -> None:
    """Have this process end by itself after so long, and leave no trace if it crashes."""
    if sys.platform == "win32":
        faulthandler.dump_traceback_later(seconds, exit=True)
        msvcrt.SetErrorMode(msvcrt.SEM_FAILCRITICALERRORS | msvcrt.SEM_NOGPFAULTERRORBOX)
    else:
        signal.alarm(int(seconds))
        # Neither a core dump nor an endless log may fill the disk.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError, OverflowError):  # The limit is lower already, or infinite.
            resource.setrlimit(resource.RLIMIT_FSIZE, (int(file_bytes),) * 2)


def descendants(process: psutil.Process) -> list[psutil.Process]:
    """Return all that a process has started. There are none to be found once it has ended."""
    try:
        return list(process.children(recursive=True))
    except psutil.Error:
        return []


def kill(processes: Iterable[psutil.Process]) -> None:
    """End those that are still there."""
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def kill_session(leader: int) -> None:
    """End all that a session's first process has started, even orphans. Windows has no such set."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)


def cause_of_death(status: int) -> str | None:
    """Name the crash behind an exit status, if there was one."""
    return signal.strsignal(-status) if status < 0 else WINDOWS_CRASHES.get(status)


def die_of(fault: OSError) -> NoReturn:
    """End this process as a crash does. On Windows, ctypes raises a crash in C as an OSError."""
    codes = {"access violation": 0xC0000005, "by zero": 0xC0000094, "stack overflow": 0xC00000FD}
    named = (code for words, code in codes.items() if words in str(fault))
    os._exit(ctypes.c_int32(next(named, getattr(fault, "winerror", None) or 1)).value)
