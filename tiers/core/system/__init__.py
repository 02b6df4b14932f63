"""What Linux, macOS and Windows each do in their own way. `system.h` is the same for C.

Each system has a module, with the same three functions:

    caches()        the bytes of L1 data cache, L2 and L3 that a fast core has, or 0 if unknown
    cpu_name()      the CPU's model
    useful_cpus()   how many CPUs are worth a thread, or None if all are
"""

import os
import sys
from collections.abc import Callable

if sys.platform == "win32":
    from tiers.core.system.windows import caches, cpu_name, useful_cpus
elif sys.platform == "darwin":
    from tiers.core.system.macos import caches, cpu_name, useful_cpus
else:
    from tiers.core.system.linux import caches, cpu_name, useful_cpus

__all__ = ["around_forks", "caches", "cpu_name", "useful_cpus"]

Hook = Callable[[], object]


def around_forks(before: Hook, after: Hook = lambda: None, in_child: Hook | None = None) -> None:
    """Call `before` ahead of each fork, and then `after`, or in the child `in_child` if given."""
    if sys.platform != "win32":
        os.register_at_fork(before=before, after_in_parent=after, after_in_child=in_child or after)
