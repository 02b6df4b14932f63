"""Tries an installed copy as a user would."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from matplotlib import cbook

import tiers

package, sources = Path(tiers.__file__).parent, Path(__file__).parents[1] / "tiers"
assert package.is_relative_to(sys.prefix), package

# The lessons show the sources and the simulator compiles them, so every one must ship.
tracked = subprocess.check_output(["git", "ls-files"], cwd=sources, text=True).splitlines()
absent = [name for name in tracked if not (package / name).exists()]
assert "py.typed" in tracked and not absent, absent

a = np.arange(35, dtype=np.float32).reshape(5, 7)
for tier in ["auto", "packed", "blas", "cudasim:shared"]:
    assert np.array_equal(tiers.gemm(a, a.T, tier=tier), a @ a.T), tier

with tempfile.TemporaryDirectory() as folder:
    heights = cbook.get_sample_data("jacksboro_fault_dem.npz")["elevation"].astype(np.float32)
    np.save(f"{folder}/a.npy", heights)
    np.save(f"{folder}/b.npy", heights.T)
    command = Path(sys.prefix, "bin/gemm-tiers")
    subprocess.run([command, "bench", "a.npy", "b.npy", "--out", "out"], cwd=folder, check=True)
    (results,) = Path(folder, "out").glob("*.json")
    assert "packed" in json.dumps(json.loads(results.read_text())["records"])
    assert list(Path(folder, "out").glob("*.png"))

    mypy = [sys.executable, "-m", "mypy"]
    misuse = "import tiers; tiers.gemm([1], [1], threads='two')"
    said = subprocess.run([*mypy, "-c", misuse], cwd=folder, capture_output=True, text=True)
    assert 'Argument "threads"' in said.stdout and "Found 1 error" in said.stdout, said
