"""Runs a job in a process of its own, so that a crash, a hang or a leak costs one result.

This is no sandbox: the job can do whatever its user can, and that includes forging its result.
"""

import ctypes
import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from threading import Thread
from typing import Any, NoReturn

import psutil

WORKER = "import sys; from tiers.grading.isolation import work; work(sys.argv.pop())"
TIME_LIMIT, MEMORY_LIMIT = 60.0, 4e9  # seconds and bytes
POLL_SECONDS = 0.02
# Finding a process's children means reading the whole process table, which would disturb a timing.
POLLS_BETWEEN_SEARCHES = 25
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


class HandInError(Exception):
    """A job gave no result. `status` is "error", "crash" or "timeout".

    The message is one line. `details` may hold more, such as all that a compiler said.
    """

    def __init__(self, message: str, details: str = "", status: str = "error") -> None:
        super().__init__(message)
        self.status, self.details = status, details


def run_isolated(
    job: Callable[..., Any],
    *args: Any,
    time_limit: float,
    memory_limit: float = MEMORY_LIMIT,
    environment: Mapping[str, str] | None = None,
) -> Any:
    """Return ``job(*args)``, run in a new process, or raise a `HandInError`.

    The job, its arguments and its result must pickle. What it prints is dropped.
    """
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        Path(folder, "job").write_bytes(pickle.dumps((job, args, time_limit, memory_limit)))
        # With TMPDIR, the temporary files of a job that is killed are deleted too.
        ours = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "TMPDIR": folder}
        process = subprocess.Popen(
            [sys.executable, "-B", "-P", "-c", WORKER, folder],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env={**os.environ, **ours, **(environment or {})},
            bufsize=0,
            start_new_session=True,
        )
        errors = _finish(process, time_limit, memory_limit)
        if death := cause_of_death(process.returncode):
            # A failed assert or a damaged heap is explained in the last line on stderr.
            said = "".join(f" ({line:.200})" for line in errors.strip().splitlines()[-1:])
            raise HandInError(f"its process died: {death}{said}", status="crash")
        try:
            answer = pickle.loads(Path(folder, "answer").read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            message = f"its process exited early, with status {process.returncode}"
            raise HandInError(message, status="crash") from None
    if isinstance(answer, HandInError):
        raise HandInError(" ".join(str(answer)[:2000].split()), answer.details[:10_000])
    return answer


def cause_of_death(status: int) -> str | None:
    """Name the crash behind an exit status, if there was one."""
    return signal.strsignal(-status) if status < 0 else WINDOWS_CRASHES.get(status)


def _finish(process: subprocess.Popen[bytes], time_limit: float, memory_limit: float) -> str:
    """Wait for the process, end whatever it started, and return the end of its stderr."""
    tail: deque[bytes] = deque(maxlen=256)

    def read(pipe: Any) -> None:  # Windows cannot ask whether a pipe has data, so a thread waits.
        with pipe:
            tail.extend(iter(partial(pipe.read, 1 << 14), b""))

    (reader := Thread(target=read, args=[process.stderr], daemon=True)).start()
    family, deadline = [psutil.Process(process.pid)], time.monotonic() + time_limit
    try:
        for poll in count(1):
            time.sleep(POLL_SECONDS)
            if process.poll() is not None:
                break
            if time.monotonic() > deadline:
                raise HandInError(f"it did not finish in {time_limit:g} s", status="timeout")
            if poll % POLLS_BETWEEN_SEARCHES == 0:
                family[1:] = _descendants(family[0]) or family[1:]
            # A worker that ends during one count leaves its share to those not yet counted.
            if all(_uses_more(family, memory_limit) for _ in range(2)):
                message = f"it was stopped for using more than {memory_limit / 1e9:g} GB of memory"
                raise HandInError(message, status="crash")
    finally:
        _kill(family + _descendants(family[0]))
        if sys.platform != "win32":  # Its session also holds the orphans.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    reader.join(1)  # An orphan may still hold the pipe.
    return b"".join(tail.copy())[-1000:].decode(errors="replace")


def _uses_more(family: list[psutil.Process], limit: float) -> bool:
    """Tell whether these processes have touched more than `limit` bytes.

    A limit on address space would also count what BLAS, thread stacks and CUDA only reserve.
    Shared memory counts once. Each one's share is slow to find, so that is done only if it matters.
    Outside Linux only what is private to each is known.
    """
    resident = [_bytes(x.memory_info, "rss") for x in family]
    if sum(resident) <= limit or max(resident) > limit:
        return max(resident) > limit
    return sum(_bytes(x.memory_full_info, "pss" if psutil.LINUX else "uss") for x in family) > limit


def _bytes(ask: Callable[[], Any], kind: str) -> int:
    with suppress(psutil.Error):  # It may have ended.
        return int(getattr(ask(), kind))
    return 0


def _descendants(process: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return list(process.children(recursive=True))
    return []


def _kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


# The rest runs in the new process.


def work(folder: str) -> None:
    """Do the job in `folder`, and leave its result or its error there."""
    try:
        job, args, time_limit, memory_limit = pickle.loads(Path(folder, "job").read_bytes())
        # If the parent is killed, nobody else will end a hang.
        _confine(min(2 * time_limit + 60, 10**6), memory_limit)
        answer = job(*args)
    except HandInError as error:
        answer = error
    except BaseException as error:  # sys.exit() too
        answer = HandInError(f"{type(error).__name__}: {error}")
    Path(folder, "answer").write_bytes(pickle.dumps(answer))
    _kill(_descendants(psutil.Process()))
    os._exit(0)  # without waiting for threads that the job left running


def _confine(seconds: float, file_bytes: float) -> None:
    """Have this process end by itself after so long, and leave no trace if it crashes."""
    if sys.platform == "win32":
        import msvcrt

        faulthandler.dump_traceback_later(seconds, exit=True)
        msvcrt.SetErrorMode(msvcrt.SEM_FAILCRITICALERRORS | msvcrt.SEM_NOGPFAULTERRORBOX)
    else:
        import resource

        signal.alarm(int(seconds))
        # Neither a core dump nor an endless log may fill the disk.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError, OverflowError):  # The limit is lower already, or infinite.
            resource.setrlimit(resource.RLIMIT_FSIZE, (int(file_bytes),) * 2)


def die_of(fault: OSError) -> NoReturn:
    """End this process as a crash does. On Windows, ctypes raises a crash in C as an OSError."""
    codes = {"access violation": 0xC0000005, "by zero": 0xC0000094, "stack overflow": 0xC00000FD}
    named = (code for words, code in codes.items() if words in str(fault))
    os._exit(ctypes.c_int32(next(named, getattr(fault, "winerror", None) or 1)).value)
