"""Runs a job in a process of its own, so that a crash, a hang or a leak costs one result.

This is no sandbox: the job can do whatever its user can, and that includes forging its result.
"""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from itertools import count
from pathlib import Path
from threading import Thread
from typing import Any

import psutil

from tiers.grading import processes

WORKER = "import sys; from tiers.grading.isolation import work; work(sys.argv[1])"
TIME_LIMIT, MEMORY_LIMIT = 60.0, 4e9  # seconds and bytes
POLL_SECONDS = 0.02
# Finding a process's children means reading the whole process table, which would disturb a timing.
POLLS_BETWEEN_SEARCHES = 25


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

    The job and its arguments must pickle, and JSON must hold its result. What it prints is dropped.
    """
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        Path(folder, "job").write_bytes(pickle.dumps((job, args, time_limit, memory_limit)))
        # With TMPDIR, the temporary files of a job that is killed are deleted too.
        ours = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "TMPDIR": folder}
        with subprocess.Popen(
            [sys.executable, "-B", "-P", "-c", WORKER, folder],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env={**os.environ, **ours, **(environment or {})},
            bufsize=0,
            start_new_session=True,
        ) as process:
            errors = _finish(process, time_limit, memory_limit)
        if death := processes.cause_of_death(process.returncode):
            # A failed assert or a damaged heap is explained in the last line on stderr.
            said = "".join(f" ({line:.200})" for line in errors.strip().splitlines()[-1:])
            raise HandInError(f"its process died: {death}{said}", status="crash")
        try:
            answer = json.loads(Path(folder, "answer").read_bytes())
        except (OSError, ValueError):
            message = f"its process exited early, with status {process.returncode}"
            raise HandInError(message, status="crash") from None
    if "error" in answer:
        message = " ".join(answer["error"][:2000].split())
        raise HandInError(message, answer["details"][:10_000])
    return answer["result"]


def _finish(process: subprocess.Popen[bytes], time_limit: float, memory_limit: float) -> str:
    """Wait for the process, end whatever it started, and return the end of its stderr."""
    assert process.stderr is not None
    # Windows cannot ask whether a pipe has data, so a thread waits for it.
    tail: deque[bytes] = deque(maxlen=256)
    pieces = iter(partial(os.read, pipe := os.dup(process.stderr.fileno()), 1 << 14), b"")

    def read() -> None:
        tail.extend(pieces)
        os.close(pipe)

    (reader := Thread(target=read, daemon=True)).start()
    family = [psutil.Process(process.pid)]
    try:
        _watch(process, family, time_limit, memory_limit)
    finally:
        processes.kill(family + processes.descendants(family[0]))
        processes.kill_session(process.pid)
    reader.join(1)  # An orphan may still hold the pipe.
    return b"".join(tail.copy())[-1000:].decode(errors="replace")


def _watch(
    process: subprocess.Popen[bytes], family: list[Any], time_limit: float, memory_limit: float
) -> None:
    """Wait for the process to end, or raise at a limit. Keep its descendants in `family`.

    The memory that counts is what they all have touched. A limit on address space would also
    count what BLAS, thread stacks and CUDA only reserve, which can be many gigabytes.
    """
    deadline = time.monotonic() + time_limit
    for poll in count(1):
        time.sleep(POLL_SECONDS)
        if process.poll() is not None:
            return
        if time.monotonic() > deadline:
            raise HandInError(f"it did not finish in {time_limit:g} s", status="timeout")
        if poll % POLLS_BETWEEN_SEARCHES == 0:
            family[1:] = processes.descendants(family[0]) or family[1:]
        # A worker that ends during one count leaves its share to those not yet counted.
        if all(_uses_more(family, memory_limit) for _ in range(2)):
            message = f"it was stopped for using more than {memory_limit / 1e9:g} GB of memory"
            raise HandInError(message, status="crash")


def _uses_more(family: list[Any], limit: float) -> bool:
    """Tell whether these processes use more than `limit`, if memory that they share counts once.

    Their shares of it are slow to find, so that is done only if it matters. Outside Linux only
    what is private to each is known.
    """
    resident = [_bytes(x.memory_info, "rss") for x in family]
    if sum(resident) <= limit or max(resident) > limit:
        return max(resident) > limit
    return sum(_bytes(x.memory_full_info, "pss" if psutil.LINUX else "uss") for x in family) > limit


def _bytes(ask: Callable[[], Any], kind: str) -> int:
    try:
        return int(getattr(ask(), kind))
    except psutil.Error:  # It has ended.
        return 0


def work(folder: str) -> None:
    """Be the process that `run_isolated` starts."""
    sys.argv = sys.argv[:1]
    try:
        job, args, time_limit, memory_limit = pickle.loads(Path(folder, "job").read_bytes())
        # If the parent is killed, nobody else will end a hang.
        processes.confine(min(2 * time_limit + 60, 10**6), memory_limit)
        answer = json.dumps({"result": job(*args)})
    except HandInError as error:
        answer = json.dumps({"error": str(error), "details": error.details})
    except BaseException as error:  # sys.exit() too
        answer = json.dumps({"error": f"{type(error).__name__}: {error}", "details": ""})
    Path(folder, "answer").write_bytes(answer.encode())
    processes.kill(processes.descendants(psutil.Process()))
    os._exit(0)  # without waiting for threads that the job left running
