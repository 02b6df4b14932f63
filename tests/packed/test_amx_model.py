"""The model of AMX gives the bits that an Emerald Rapids gave, and so does this CPU if it has AMX.

The recording holds, for each kind of values, three sets of tiles a, b and c, and c + a @ b.
"""

import ctypes
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tiers.packed import tier

ISA = Path(tier.__file__).with_name("isa")
RECORDING = Path(__file__).with_name("recording") / "amx.npz"
KINDS = ("plain", "spread", "underflow", "overflow", "special", "int8")
ONE_INSTRUCTION = """
extern "C" void apply(int integers, const char *a, const char *b, char *c) {
    configure_tiles();
    load_tile<0>(c), load_tile<1>(a), load_tile_once<2>(b);
    integers ? dot_int8<0, 1, 2>() : dot_bfloat16<0, 1, 2>();
    store_tile<0>(c);
    release_tiles();
}
"""


def bits(x):
    """All NaNs count as one."""
    return np.where(np.isnan(x), 0x7FC00000, x.view(np.uint32))


@pytest.mark.skipif(not shutil.which("c++"), reason="it needs a C++ compiler")
@pytest.mark.parametrize("header", ["tiles_model.h", *["tiles.h"] * ("amx" in tier.RUNNABLE)])
def test_each_instruction_gives_the_recorded_bits(header, tmp_path):
    (tmp_path / "one.cpp").write_text(f'#include "{header}"\n{ONE_INSTRUCTION}')
    flags = ["-std=c++17", "-O1", "-ffp-contract=off", "-shared", "-fPIC", f"-I{ISA}"]
    subprocess.run(["c++", *flags, "one.cpp", "-o", "one.so"], cwd=tmp_path, check=True)
    apply, recorded = ctypes.CDLL(str(tmp_path / "one.so")).apply, np.load(RECORDING)
    for kind in KINDS:
        a, b, c, result = (recorded[f"{kind}_{name}"] for name in ("a", "b", "c", "result"))
        for tiles in zip(a, b, c, strict=True):
            apply(kind == "int8", *(x.ctypes for x in tiles))
        assert_array_equal(bits(c), bits(result), kind)
