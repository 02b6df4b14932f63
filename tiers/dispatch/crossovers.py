"""From what size `auto` gives a plain product to `blas`: the user's profile, or our own rules."""

import math
import sys
from itertools import product
from typing import NamedTuple

from tiers.dispatch import profile
from tiers.dispatch.profile import DTYPES, KINDS
from tiers.packed import tier

#: Our kernels that have been measured level with OpenBLAS and MKL, or ahead of them. Those of
#: `amx` are `avx512`'s, wherever its matrix unit is not quicker still.
MEASURED = ("packed:avx2", "packed:avx512", "packed:amx")
#: Elsewhere the vendor gets the products from this many multiply-adds, a square of 64. Around that
#: size a product starts to take longer than the call.
NOT_SMALL = 1 << 18


class Rule(NamedTuple):
    """The m * n * k from which `blas` runs, and what `explain` says above and below that."""

    crossover: float
    why_blas: str
    why_packed: str


def load_rules() -> list[Rule]:
    """Return a rule for each dtype, kind of shape, and one thread or several, in that order."""
    tuned = found.crossovers if (found := profile.load()) else {}
    usual, keys = built_in_rule(), product(DTYPES, KINDS, (False, True))
    return [_tuned_rule(tuned[key]) if key in tuned else usual for key in keys]


def built_in_rule() -> Rule:
    """Decide from what this machine has: our best kernels, and SciPy's BLAS."""
    kernels = tier.find(None).name
    if kernels not in MEASURED:
        why = f"{kernels} is not known to match the vendor"
    elif _has_accelerate():
        why = "packed is not known to match Apple's Accelerate"
    else:
        return Rule(math.inf, "", f"{kernels} is about as fast as blas or faster")
    return Rule(NOT_SMALL, f"{why}; `gemm-tiers tune` measures it", "it is too small for blas")


def _tuned_rule(crossover: int | None) -> Rule:
    why = "the tuned profile says that {} is faster here"
    return Rule(
        math.inf if crossover is None else crossover, why.format("blas"), why.format("packed")
    )


def _has_accelerate() -> bool:
    if sys.platform != "darwin":  # Importing SciPy takes longer than most products.
        return False
    import scipy

    blas = scipy.show_config(mode="dicts")["Build Dependencies"]["blas"]
    return "accelerate" in blas["name"].lower()
