"""PyTorch's OpenMP runtime. In a process that has it, we follow its setting and use its threads.

After each of PyTorch's operations those threads spin for milliseconds, and would take the cores
from threads of our own. We link to no runtime ourselves, since two in one process may clash.
"""

import ctypes
import sys
from functools import cache
from typing import NamedTuple

from tiers.core.system import around_forks
from tiers.core.system.linux import is_a_fork


class Runtime(NamedTuple):
    """An OpenMP runtime, and the addresses of the functions that we call."""

    library: ctypes.CDLL
    setting: int
    #: With OMP_PROC_BIND a thread is pinned to one CPU, and only the runtime knows of the others.
    cpus: int
    #: It runs a team of threads. It is 0 where we cannot use them.
    parallel: int


def runtime() -> Runtime | None:
    """Return PyTorch's runtime, if PyTorch is loaded and has one."""
    path = getattr(sys.modules.get("torch._C"), "__file__", None)
    return _runtime_of(path) if path else None


@cache
def _runtime_of(path: str) -> Runtime | None:
    try:
        # Except on Windows, a name is also looked up in the libraries that a library links to.
        library = ctypes.CDLL("libiomp5md" if sys.platform == "win32" else path)
    except OSError:
        return None
    setting, cpus, parallel = (
        ctypes.cast(getattr(library, name, 0), ctypes.c_void_p).value or 0
        for name in ("omp_get_max_threads", "omp_get_num_procs", "GOMP_parallel")
    )
    if _is_gnu(library) and is_a_fork():  # The parent may not have dismissed its threads.
        parallel = 0
    return Runtime(library, setting, cpus, parallel) if setting else None


def _is_gnu(library: ctypes.CDLL) -> bool:
    """The file's name does not tell: conda installs LLVM's runtime as libgomp."""
    return not hasattr(library, "__kmpc_fork_call")


def _dismiss_threads() -> None:
    """In a forked child, GNU's runtime would wait for ever for threads that were not copied.

    LLVM's has a handler of its own for forks, and hangs if it is paused as well.
    """
    found = runtime()
    if found and _is_gnu(found.library) and hasattr(found.library, "omp_pause_resource_all"):
        found.library.omp_pause_resource_all(2)  # omp_pause_hard


around_forks(_dismiss_threads)
