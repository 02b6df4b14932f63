"""Builds a wheel for any platform with zig, which holds clang and every platform's C headers."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from wheels.platforms import ROOT, Python, run

DIST = ROOT / "dist"
# A second setup.cfg. The objects stay in build/, so only what has changed is compiled again.
SETTINGS = """\
[build]
build_lib = {scratch}/lib
[build_ext]
zig = {python.platform.zig}
include_dirs = {python.headers}:{python.packages}/numpy/_core/include
library_dirs = {python.prefix}/libs
[bdist_wheel]
bdist_dir = {scratch}/wheel
"""
BUILD = [sys.executable, "-m", "build", "--no-isolation", "--quiet", "-C--global-option=--quiet"]


def wheel(python: Python) -> Path:
    """Return the wheel for `python`, built in dist/."""
    platform, abi = python.platform, f"cp{python.digits}"
    _remove(f"*-{abi}-{platform.tag}.whl")
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "setup.cfg").write_text(SETTINGS.format(python=python, scratch=scratch))
        environment = os.environ | {
            "DIST_EXTRA_CONFIG": f"{scratch}/setup.cfg",
            "SETUPTOOLS_EXT_SUFFIX": platform.ending.format(python.digits),
        }
        run(*BUILD, "--wheel", "--outdir", scratch, cwd=ROOT, env=environment)
        # setuptools names a wheel for the Python that it runs on.
        tags = ["--python-tag", abi, "--abi-tag", abi, "--platform-tag", platform.tag]
        run(sys.executable, "-m", "wheel", "tags", "--remove", *tags, *Path(scratch).glob("*.whl"))
        (built,) = Path(scratch).glob("*.whl")
        return Path(shutil.move(built, DIST))


def sdist() -> None:
    """Build the source distribution in dist/."""
    _remove("*.tar.gz")
    run(*BUILD, "--sdist", cwd=ROOT)


def _remove(pattern: str) -> None:
    """Remove what an earlier version left, which would be published with this one."""
    DIST.mkdir(exist_ok=True)
    for earlier in DIST.glob(pattern):
        earlier.unlink()
