"""The vendor's threads. BLAS takes no thread count, so we lower its setting for one call."""

import ctypes
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from threadpoolctl import ThreadpoolController

from tiers.core.parallel import spinning
from tiers.core.system import around_forks

_lock = threading.Lock()  # for a shared setting
_entry = threading.Lock()  # A fork holds it, so that no more calls begin.
_callers: list[int] = []  # the thread of each call in progress


@contextmanager
def in_use() -> Iterator[None]:
    """Surround a call that uses the vendor's threads or their setting."""
    with _entry:
        _callers.append(threading.get_ident())
    try:
        yield
    finally:
        _callers.remove(threading.get_ident())


def _before_fork() -> None:
    """OpenBLAS ends its threads before a fork, and hangs if they are at work. So wait for them."""
    _entry.acquire()
    while set(_callers) - {threading.get_ident()}:
        time.sleep(0.001)
    _lock.acquire()


def _after_fork() -> None:
    _lock.release()
    _entry.release()


around_forks(_before_fork, _after_fork)


class SharedSetting:
    """One setting for the whole process. Among calls that overlap, the lowest bound holds."""

    def __init__(self, library: Any) -> None:
        self.library = library
        self.read, self.write = library.get_num_threads, library.set_num_threads
        if library.internal_api == "openblas":
            # threadpoolctl lets only the first thread that sets this change it again, and ignores
            # the others. So through it we could be ignored, or lock out everyone else's limits.
            name = _getter_name(library)
            self.read, self.write = library.dynlib[name], library.dynlib[name.replace("get", "set")]
        self.bounds: list[int] = []  # one for each call in progress
        self.usual = self.written = 0

    def size(self) -> int:
        with _lock:
            return self.usual if self.bounds else int(self.read())

    def lower(self, threads: int) -> int:
        """Start a bound. Return what `restore` needs to end it."""
        with _lock:
            self.bounds.append(threads)
            self._apply()
        return threads

    def restore(self, threads: int) -> None:
        with _lock:
            self.bounds.remove(threads)
            self._apply()

    def _apply(self) -> None:
        if (found := self.read()) != self.written:  # Somebody else has set it, and that stands.
            self.usual = found
        wanted = min([self.usual, *self.bounds])
        if wanted != found:
            self.write(wanted)
        self.written = wanted if self.bounds else 0


class PerThreadSetting:
    """A setting for each calling thread, as in MKL, or in an OpenBLAS built on OpenMP."""

    def __init__(self, library: Any) -> None:
        self.library = library

    def size(self) -> int:
        return int(self.library.get_num_threads())

    def lower(self, threads: int) -> int:
        usual, returned = self.size(), self.library.set_num_threads(threads)
        # MKL returns the thread's old setting, which is 0 while it follows the process's.
        return int(returned) if self.library.internal_api == "mkl" else usual

    def restore(self, old: int) -> None:
        self.library.set_num_threads(old)


@cache
def setting() -> SharedSetting | PerThreadSetting | None:
    """Return the setting of the BLAS that SciPy calls, or None if threadpoolctl knows of none."""
    from scipy.linalg import cython_blas

    for library in ThreadpoolController().select(user_api="blas").lib_controllers:
        if _is_linked(library, Path(cython_blas.__file__)):
            spinning.keep_brief(library.filepath)  # Or it would spin against NumPy's copy.
            kind = library.internal_api, getattr(library, "threading_layer", None)
            per_thread = kind[0] == "mkl" or kind == ("openblas", "openmp")
            return PerThreadSetting(library) if per_thread else SharedSetting(library)
    return None


def _is_linked(library: Any, extension: Path) -> bool:
    """Tell whether SciPy's extension calls this BLAS. A process may hold NumPy's too."""
    if sys.platform == "win32":
        # A wheel brings its libraries in a folder such as scipy.libs, and conda shares one BLAS.
        own, folder = extension.parents[2] / "scipy.libs", Path(library.filepath).parent
        if own.exists():
            return folder.samefile(own)
        return folder.suffix != ".libs" and library.internal_api != "gemm-tiers"
    # A name is also looked up in the libraries that a library links to.
    linked, name = ctypes.CDLL(str(extension)), _getter_name(library)
    return hasattr(linked, name) and _address(linked[name]) == _address(library.dynlib[name])


def _getter_name(library: Any) -> str:
    """Return the name of the library's function that tells its number of threads."""
    return str(next(name for name in library.check_symbols if hasattr(library.dynlib, name)))


def _address(function: Any) -> int | None:
    return ctypes.cast(function, ctypes.c_void_p).value
