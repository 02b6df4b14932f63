"""Makes us one of the libraries that `threadpoolctl.threadpool_limits` limits.

We are a BLAS, whose limit holds in the whole process. Our pool of threads also takes the limit that
is meant for OpenMP, which holds only in the thread that sets it.
"""

import threading
from typing import Any

import threadpoolctl

from tiers.core import hooks
from tiers.core.parallel import pool, threads  # noqa: F401 - Both must be loaded.
from tiers.core.system import around_forks

#: The limit that each thread has set. The lowest holds for the whole process. With one shared
#: number, two threads whose `with` blocks overlap would each put back what the other had set.
_limits: dict[threading.Thread, int] = {}
_lock = threading.Lock()
around_forks(_lock.acquire, _lock.release)


class NoLimit(int):
    """The number of threads in use while a thread has set no limit.

    threadpoolctl ends a limit by setting the number that it read before. From this type we see
    that the limit is over, and go back to following the other settings and the CPU affinity.
    """


class Controller(threadpoolctl.LibController):  # type: ignore[misc]
    """threadpoolctl finds a library by the start of its file name and a symbol in it."""

    user_api, internal_api = "blas", "gemm-tiers"
    filename_prefixes, check_symbols = ("threads.",), ("gemm_tiers_thread_limit",)

    def get_num_threads(self) -> int:
        return _limits.get(threading.current_thread()) or NoLimit(threads.default_threads())

    def set_num_threads(self, num_threads: int) -> None:
        caller = threading.current_thread()
        with _lock:
            for thread in [x for x in _limits if x is caller or not x.is_alive()]:
                del _limits[thread]
            if num_threads > 0 and not isinstance(num_threads, NoLimit):
                _limits[caller] = num_threads
            threads.set_limit(min(_limits.values(), default=0))

    def get_version(self) -> str:
        return str(hooks.package.__version__)


class PoolController(Controller):
    """Stands where an OpenMP runtime would."""

    user_api, internal_api = "openmp", "gemm-tiers-pool"
    filename_prefixes, check_symbols = ("pool.",), ("gemm_tiers_pool",)

    def get_num_threads(self) -> int:
        return threads.own.limit or NoLimit(threads.default_threads())

    def set_num_threads(self, num_threads: int) -> None:
        threads.own.limit = 0 if isinstance(num_threads, NoLimit) else max(num_threads, 0)


def is_vendor_blas(info: dict[str, Any]) -> bool:
    """Tell whether an entry of `threadpoolctl.threadpool_info` is a BLAS other than us."""
    return bool(info["user_api"] == "blas" and info["internal_api"] != Controller.internal_api)


threadpoolctl.register(Controller)
threadpoolctl.register(PoolController)
