"""Verify, time and plot a tier, another library or anyone's function.

Read `ladder.run` first, then `trials` for the life of one measurement and `timing` for the clock.
`probes` and `varied` keep wrong results from being timed. `suite`, `gpu_suite`, `sweep` and
`tuning` hold the cases of the commands ``bench --suite``, ``gpu``, ``sweep`` and ``tune``.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tiers.bench.ladder import run
from tiers.bench.records import Record
from tiers.bench.tables import table

if TYPE_CHECKING:
    from tiers.bench.figures import plot
    from tiers.grading.grade import Grade, grade

__all__ = ["Grade", "Record", "grade", "plot", "run", "table"]

# matplotlib is slow to import, and tiers.grading is built on this package.
_ON_FIRST_USE = {"plot": "bench.figures", "grade": "grading.grade", "Grade": "grading.grade"}


def __getattr__(name: str) -> object:
    if name in _ON_FIRST_USE:
        return getattr(import_module(f"tiers.{_ON_FIRST_USE[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
