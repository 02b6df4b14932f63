"""The variants of packed and their matrix units, for a test that starts a process.

`support` has these too, but takes a second to import: it loads every tier, and bfloat16.
"""

from contextlib import contextmanager

import numpy as np
import pytest

import tiers
from tiers.core.rules import as_dtype
from tiers.packed import settings
from tiers.packed.tier import RUNNABLE

# The variants of packed that only `make test` builds. They have the tiles of other CPUs.
EMULATED = [name for name in RUNNABLE if name.startswith("emulated")]
AMX_MODEL = "amx, emulated"
UNIT_PATHS = ("bfloat16 pairs", "matrix unit", "three parts")


@contextmanager
def forcing_units():
    """Let a tier's name reach any variant of packed, and give its units all that they can take."""
    before = settings.current
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiers.packed, "VARIANTS", (*tiers.packed.VARIANTS, *RUNNABLE))
        settings.apply(before._replace(forced=settings._bits(UNIT_PATHS)))
        try:
            yield
        finally:
            settings.apply(before)


def find_units():
    """Yield a variant, a dtype and its path, for each unit that is here, or is modelled."""
    for variant in [x for x in RUNNABLE if "without" not in x]:
        for dtype in ("bfloat16", "int8", "float32"):
            a, b = np.ones((2, 64, 64), as_dtype(dtype))
            with forcing_units():
                path = tiers.explain(a, b, tier=f"packed:{variant}").path
            if path in UNIT_PATHS:
                yield variant, dtype, path
