"""Runs a job in a process of its own, so that a crash, a hang or a leak costs one result.

This is no sandbox: the job can do whatever its user can, and that includes forging its result.
"""

import json
import os
import pickle
import resource
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import psutil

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
            start_new_session=True,
        ) as process:
            try:
                errors = _watch(process, time_limit, memory_limit)
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)  # and whatever it started
        if process.returncode < 0:
            # A failed assert or a damaged heap is explained in the last line on stderr.
            said = "".join(f" ({line:.200})" for line in errors.strip().splitlines()[-1:])
            death = signal.strsignal(-process.returncode)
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


def _watch(process: subprocess.Popen[bytes], time_limit: float, memory_limit: float) -> str:
    """Wait for the process to end, or raise at a limit. Return the end of its stderr.

    The memory that counts is what it and its children have touched. A limit on address space
    would also count what BLAS, thread stacks and CUDA only reserve, which can be many gigabytes.
    """
    assert process.stderr is not None
    deadline, errors = time.monotonic() + time_limit, b""
    watched = [worker := psutil.Process(process.pid)]
    for poll in count(1):
        ended = process.poll() is not None
        text = b""
        if select.select([process.stderr], [], [], 0 if ended else POLL_SECONDS)[0]:
            text = os.read(process.stderr.fileno(), 1 << 20)
            errors = (errors + text)[-1000:]
            time.sleep(0 if text else 0.001)  # A closed pipe is always ready.
        if ended:
            break
        if time.monotonic() > deadline:
            raise HandInError(f"it did not finish in {time_limit:g} s", status="timeout")
        if poll % POLLS_BETWEEN_SEARCHES == 0:
            with suppress(psutil.Error):
                watched = [worker, *worker.children(recursive=True)]
        if sum(map(_resident_bytes, watched)) > memory_limit:
            message = f"it was stopped for using more than {memory_limit / 1e9:g} GB of memory"
            raise HandInError(message, status="crash")
    return errors.decode(errors="replace")


def _resident_bytes(process: Any) -> int:
    try:
        return int(process.memory_info().rss)
    except psutil.Error:  # It has ended.
        return 0


def work(folder: str) -> None:
    """Be the process that `run_isolated` starts."""
    sys.argv = sys.argv[:1]
    try:
        job, args, time_limit, memory_limit = pickle.loads(Path(folder, "job").read_bytes())
        # If the parent is killed, nobody else will end a hang.
        signal.alarm(int(min(2 * time_limit + 60, 10**8)))
        # Neither a core dump nor an endless log may fill the disk.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError, OverflowError):  # The limit is lower already, or infinite.
            resource.setrlimit(resource.RLIMIT_FSIZE, (int(memory_limit),) * 2)
        answer = json.dumps({"result": job(*args)})
    except HandInError as error:
        answer = json.dumps({"error": str(error), "details": error.details})
    except BaseException as error:  # sys.exit() too
        answer = json.dumps({"error": f"{type(error).__name__}: {error}", "details": ""})
    Path(folder, "answer").write_text(answer)
    os._exit(0)  # without waiting for threads that the job left running
