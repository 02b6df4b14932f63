"""``%load_ext tiers``, which opens a block, and ``%unload_ext tiers``, which ends it."""

import time
from contextlib import ExitStack

from tiers.interop.accelerate import accelerate
from tiers.interop.accelerate.hooks import Tally, use_tally
from tiers.interop.accelerate.report import report

_loaded = ExitStack()


def load_ipython_extension(shell: object) -> None:
    """Accelerate and count the products of every later cell."""
    tally, start = Tally(), time.perf_counter()
    _loaded.enter_context(accelerate())
    _loaded.callback(lambda: print(report(tally.read(), time.perf_counter() - start)))
    _loaded.callback(use_tally, use_tally(tally))


def unload_ipython_extension(shell: object) -> None:
    """Print the tally, and put NumPy's own products back."""
    _loaded.close()
