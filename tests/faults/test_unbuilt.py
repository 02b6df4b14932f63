import shutil
import subprocess
import sys
from pathlib import Path

import tiers


def test_an_unbuilt_checkout_names_the_remedy(tmp_path):
    sources_only = shutil.ignore_patterns("*.so", "*.pyd", "__pycache__")
    shutil.copytree(Path(tiers.__file__).parent, tmp_path / "tiers", ignore=sources_only)
    done = subprocess.run(
        [sys.executable, "-c", "import tiers"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 1
    error = done.stderr.splitlines()[-1]
    assert error.startswith("ImportError: the compiled parts of gemm-tiers are not built")
    assert "make.py build" in error
    assert str(tmp_path) in error
