"""Makes ``gemm-tiers run`` obey a script that sets OMP_NUM_THREADS, or its like, for itself.

Under `python`, those variables are read when the script first imports NumPy. Here NumPy is loaded
before the script begins, so we watch for that import, and pass on what has changed by then.
"""

import builtins
import os
from typing import Any

from threadpoolctl import ThreadpoolController

from tiers.core.parallel import threads

#: What each kind of BLAS reads. The first that is set holds.
VARIABLES = {
    "openblas": (
        "OPENBLAS_NUM_THREADS",
        "OPENBLAS_DEFAULT_NUM_THREADS",
        "GOTO_NUM_THREADS",
        "OMP_NUM_THREADS",
    ),
    "mkl": ("MKL_NUM_THREADS", "OMP_NUM_THREADS"),
    "blis": ("BLIS_NUM_THREADS", "OMP_NUM_THREADS"),
}


def watch_imports() -> None:
    """Read the variables again at the next import of NumPy or of us."""
    usual, before = builtins.__import__, _settings()

    def watching(name: str, *args: Any, **kwargs: Any) -> Any:
        if name.partition(".")[0] in ("numpy", "tiers") and builtins.__import__ is watching:
            builtins.__import__ = usual
            threads.read_variables()
            for kind, counts in _settings().items():
                if counts and counts != before[kind]:
                    _set_threads(kind, min(counts[0], os.cpu_count() or 1))
        return usual(name, *args, **kwargs)

    builtins.__import__ = watching


def _settings() -> dict[str, list[int]]:
    return {kind: threads.counts_in(names)[:1] for kind, names in VARIABLES.items()}


def _set_threads(kind: str, count: int) -> None:
    from tiers.blas.pool import SharedSetting  # Few scripts need it.

    for library in ThreadpoolController().select(internal_api=kind).lib_controllers:
        SharedSetting(library).write(count)
