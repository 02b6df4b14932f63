"""What Linux, macOS and Windows each do in their own way. `system.h` is the same for C.

Each system has a module, with the same two functions:

    caches()      the bytes of L1 data cache, L2 and L3 that a fast core has, or 0 if unknown
    cpu_name()    the CPU's model
"""

import os
import sys
from collections.abc import Callable

if sys.platform == "win32":
    from tiers.core.system.windows import caches, cpu_name
elif sys.platform == "darwin":
    from tiers.core.system.macos import caches, cpu_name
else:
    from tiers.core.system.linux import caches, cpu_name

__all__ = ["around_forks", "caches", "cpu_name"]


def around_forks(before: Callable[[], object], after: Callable[[], object]) -> None:
    """Call `before` ahead of each fork, and then `after` in both processes."""
    if sys.platform != "win32":
        os.register_at_fork(before=before, after_in_parent=after, after_in_child=after)
