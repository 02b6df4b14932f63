"""Tries launches for a limited time. A kernel can crash, so call this in a process of its own."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from tiers.cudasim.raw_kernel import RawKernel


def ends(code: str, name: str, launches: Sequence[tuple[Any, ...]], seconds: float) -> bool:
    """Tell whether the launches end within so much CPU time. If not, they go on running."""

    def launch_all() -> None:
        with suppress(Exception):  # A fault ends them too.
            for arguments in launches:
                RawKernel(code, name)(*arguments)

    # CPU time, so that a busy machine is not taken for an endless loop.
    deadline = time.process_time() + seconds
    (thread := threading.Thread(target=launch_all, daemon=True)).start()
    while thread.is_alive() and time.process_time() < deadline:
        thread.join(0.05)
    return not thread.is_alive()
