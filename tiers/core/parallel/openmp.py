"""Loads the OpenMP runtime, with workers that go to sleep soon after a call.

GNU OpenMP's idle workers spin for milliseconds, and OpenBLAS's spin too. Where the two pools
outnumber the cores, a program that alternates `gemm` with NumPy's ``@`` would wait a whole time
slice in each call. The runtime reads the setting only as it loads, and the user's own choice wins.
"""

import os
from importlib import import_module

# Some tens of microseconds: still enough to stay awake between calls in a row. After a longer pause
# a two-thread call of 30 us takes about 70 (Zen 5). 30000 spins last for 400 us, but made calls
# that alternate with NumPy's at n = 256 take 11 times as long.
SPINS = "2000"

_ours = not {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys()
if _ours:
    os.environ["GOMP_SPINCOUNT"] = SPINS
try:
    import_module("tiers.core.parallel.threads")
finally:
    if _ours:
        del os.environ["GOMP_SPINCOUNT"]
