"""From what size `auto` gives a plain product to `blas`: the user's profile, or our own rules."""

import math
import sys
import warnings
from itertools import product

from tiers.dispatch import profile
from tiers.dispatch.profile import DTYPES, KINDS
from tiers.packed import tier

#: Our kernels that have been measured level with OpenBLAS and MKL, or ahead of them. Those of
#: `amx` are `avx512`'s, wherever its matrix unit is not quicker still.
MEASURED = ("packed:avx2", "packed:avx512", "packed:amx")
#: Elsewhere the vendor gets the products from this many multiply-adds, a square of 64. Around that
#: size a product starts to take longer than the call.
NOT_SMALL = 1 << 18
#: The m * n * k from which `blas` runs, and what `explain` says above and below that.
Rule = tuple[float, str, str]


def load_rules() -> list[Rule]:
    """Return a rule for each dtype, kind of shape, and one thread or several, in that order."""
    rules = dict.fromkeys(product(DTYPES, KINDS, (False, True)), _built_in_rule())
    why = "the tuned profile says that {} is faster here"
    try:
        for key, size in profile.read().items():
            rules[key] = (
                math.inf if size is None else size,
                why.format("blas"),
                why.format("packed"),
            )
    except (OSError, ValueError) as error:
        cure = "Run `gemm-tiers tune` again, or delete the file."
        message = f"{error}. tier='auto' follows its built-in rules instead. {cure}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return list(rules.values())


def _built_in_rule() -> Rule:
    """Decide from what this machine has: our best kernels, and SciPy's BLAS."""
    kernels = tier.find(None).name
    if kernels not in MEASURED:
        why = f"{kernels} is not known to match the vendor"
    elif _has_accelerate():
        why = "packed is not known to match Apple's Accelerate"
    else:
        return math.inf, "", f"{kernels} is about as fast as blas or faster"
    return NOT_SMALL, f"{why}; `gemm-tiers tune` measures it", "it is too small for blas"


def _has_accelerate() -> bool:
    if sys.platform != "darwin":  # Importing SciPy takes longer than most products.
        return False
    import scipy

    blas = scipy.show_config(mode="dicts")["Build Dependencies"]["blas"]
    return "accelerate" in blas["name"].lower()
