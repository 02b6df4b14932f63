"""`planning`: forcing a path, switching paths off, and planning for another CPU."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tiers.core import system
from tiers.packed import tier
from tiers.packed.cpus import RECORDS, record_for
from tiers.packed.cpus.record import Cpu


class Settings(NamedTuple):
    """The CPU record to plan for, and the paths that are off and forced, as bits."""

    cpu: Cpu
    off: int = 0
    forced: int = 0


def apply(settings: Settings) -> None:
    """Make every later plan follow `settings`."""
    global current
    tier.configure(settings.cpu._asdict(), settings.off, settings.forced)
    current = settings


current = Settings(record_for(*tier.identify_cpu(), system.caches()))
apply(current)


@contextmanager
def planning(
    *, force: str | None = None, without: str | Collection[str] = (), cpu: str | Cpu | None = None
) -> Iterator[None]:
    """Change how `packed` plans, in every thread, for the length of a ``with`` block.

    The results stay right, but their last bits and their speed may change.

    Parameters
    ----------
    force : str, optional
        A path, from ``tiers.packed.PATHS``, to take wherever it can compute the product.
    without : str or collection of str
        Paths to switch off. A call that is left with none raises `UnsupportedError`.
    cpu : str or Cpu, optional
        A record, or its name in ``tiers.packed.cpus.RECORDS``, to use in place of this CPU's.

    Examples
    --------
    >>> import numpy as np, tiers
    >>> x = np.ones((8, 8))
    >>> with tiers.packed.planning(force="dots"):
    ...     tiers.explain(x, x).path
    'dots'
    """
    if isinstance(cpu, str) and cpu not in RECORDS:
        raise ValueError(f"unknown CPU record {cpu!r}. Choose from {', '.join(RECORDS)}.")
    before = current
    record = RECORDS[cpu] if isinstance(cpu, str) else cpu or before.cpu
    if min(record.l1, record.l2, record.l3) < 4096 or record.work_per_thread < 1:
        raise ValueError("a record needs caches of 4096 bytes or more, and some work_per_thread.")
    off = before.off | _bits([without] if isinstance(without, str) else without)
    apply(Settings(record, off, _bits([force]) if force else before.forced))
    try:
        yield
    finally:
        apply(before)


def _bits(paths: Collection[str]) -> int:
    for path in paths:
        if path not in tier.PATHS:
            raise ValueError(f"unknown path {path!r}. Choose from {', '.join(tier.PATHS)}.")
    return sum(1 << tier.PATHS.index(path) for path in set(paths))
