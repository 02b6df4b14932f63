"""A checker for any matrix product, which says why a wrong one is wrong.

Read `checker` first. `cases` says what is tried, `reference` what is right, and `shrinking` and
`diagnosis` turn a failure into a cause.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tiers.testing.checker import check_gemm
from tiers.testing.report import Failure, Report

if TYPE_CHECKING:
    from tiers.grading.hand_in import HandIn, Verdict

__all__ = ["Failure", "HandIn", "Report", "Verdict", "check_gemm"]


def __getattr__(name: str) -> object:
    if name in ("HandIn", "Verdict"):  # tiers.grading is built on this package, so it loads later.
        return getattr(import_module("tiers.grading.hand_in"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
