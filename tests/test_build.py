"""The switches of setup.cfg reach the build, whichever way it is started."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("hook", ["build_editable", "build_wheel"])
def test_a_bad_switch_stops_the_build(hook, tmp_path):
    for name in ("setup.py", "pyproject.toml", "README.md", "tiers/__init__.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    (tmp_path / "tiers/one.pyx").touch()
    (tmp_path / "setup.cfg").write_text("[build_ext]\nopenmp = maybe\n")
    script = f"from setuptools import build_meta; build_meta.{hook}('dist')"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert done.returncode != 0
    assert "openmp must be auto, on or off, not 'maybe'" in done.stderr
