"""The platforms that get wheels, and their Pythons."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

ROOT = Path(__file__).parents[1]
# Not in the clone, where tools that search it would follow Wine's link to the root folder.
CACHE = user_cache_path("gemm-tiers-wheels")
# Each needs a wheel of its own, since the stable ABI makes a small call 1.6 times as slow.
VERSIONS = ["3.11", "3.12", "3.13", "3.14"]


class Platform(NamedTuple):
    """One system and CPU, as each of our tools spells it."""

    name: str
    tag: str
    #: What follows an extension's name, with {} for Python's version.
    ending: str
    zig: str
    conda: str
    uv: str


LINUX = Platform(
    name="linux-x86_64",
    tag="manylinux_2_28_x86_64",
    ending=".cpython-{}-x86_64-linux-gnu.so",
    zig="x86_64-linux-gnu.2.28",
    conda="linux-64",
    uv="x86_64-manylinux_2_28",
)
LINUX_ARM = Platform(
    name="linux-arm64",
    tag="manylinux_2_28_aarch64",
    ending=".cpython-{}-aarch64-linux-gnu.so",
    zig="aarch64-linux-gnu.2.28",
    conda="linux-aarch64",
    uv="aarch64-manylinux_2_28",
)
WINDOWS = Platform(
    name="windows",
    tag="win_amd64",
    ending=".cp{}-win_amd64.pyd",
    zig="x86_64-windows-gnu",
    conda="win-64",
    uv="x86_64-pc-windows-msvc",
)
MAC = Platform(
    name="macos-x86_64",
    tag="macosx_11_0_x86_64",
    ending=".cpython-{}-darwin.so",
    zig="x86_64-macos.11.0",
    conda="osx-64",
    uv="x86_64-apple-darwin",
)
MAC_ARM = Platform(
    name="macos-arm64",
    tag="macosx_11_0_arm64",
    ending=".cpython-{}-darwin.so",
    zig="aarch64-macos.11.0",
    conda="osx-arm64",
    uv="aarch64-apple-darwin",
)
PLATFORMS = {x.name: x for x in (LINUX, LINUX_ARM, WINDOWS, MAC, MAC_ARM)}
# What a Python needs in order to run here. Arm's C library is the oldest that its tag admits.
RUNTIME = {WINDOWS: ["ucrt"], LINUX_ARM: ["sysroot_linux-aarch64=2.28", "libstdcxx"]}


def run(*command: str | Path, **options) -> subprocess.CompletedProcess:
    """Run a command that must succeed."""
    return subprocess.run([str(word) for word in command], check=True, **options)


class Python:
    """One platform's Python, from conda-forge, with that platform's NumPy."""

    def __init__(self, platform: Platform, version: str) -> None:
        self.platform, self.version, self.digits = platform, version, version.replace(".", "")
        self.prefix = CACHE / platform.name / version
        self.headers = self.prefix / f"include/python{version}"
        self.packages = self.prefix / f"lib/python{version}/site-packages"
        if platform is WINDOWS:
            self.headers, self.packages = self.prefix / "include", self.prefix / "Lib/site-packages"
        if not (self.packages / "numpy").exists():
            self._fetch()

    def _fetch(self) -> None:
        shutil.rmtree(self.prefix, ignore_errors=True)  # An earlier try may have failed.
        where = ["--prefix", self.prefix, "--platform", self.platform.conda, "-c", "conda-forge"]
        wanted = [f"python={self.version}", f"python_abi=*=*_cp{self.digits}"]
        wanted += RUNTIME.get(self.platform, [])
        on_a_mac = os.environ | {"CONDA_OVERRIDE_OSX": "11.0"}  # Or it would refuse macOS's.
        run("micromamba", "create", "-qy", *where, *wanted, env=on_a_mac)
        # Python asks this module for Windows's version, and under Wine it never answers.
        (self.prefix / "DLLs/_wmi.pyd").unlink(missing_ok=True)
        self.install("numpy")

    def install(self, *requirements: str | Path) -> None:
        """Install packages with uv. pip would choose the dependencies that this machine needs."""
        uv = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", sys.executable]
        target = ["--python-platform", self.platform.uv, "--python-version", self.version]
        run(*uv, *target, "--target", self.packages, "--only-binary", ":all:", *requirements)

    def under_wine(self, *arguments: str | Path, cwd: Path | None = None) -> None:
        """Run it, if it is Windows's."""
        state = self.prefix.parent / "wine"
        environment = os.environ | {
            "WINEPREFIX": str(state),
            "WINEDEBUG": "-all",
            # Use Microsoft's C library, as Windows does, and no .NET, browser or debugger.
            "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml,winedbg.exe=",
            "WINEPATH": f"Z:{self.prefix}/Library/bin".replace("/", "\\"),
        }
        if not state.exists():
            run("wine", "winecfg", "-v", "win10", env=environment)
        # It cannot start if its output is a file, so cat stands between.
        piped = ["bash", "-o", "pipefail", "-c", 'wine "$@" < /dev/null 2>&1 | cat', "wine"]
        run(*piped, self.prefix / "python.exe", *arguments, env=environment, cwd=cwd)

    def under_qemu(self, cpu: str, *arguments: str | Path, cwd: Path | None = None) -> None:
        """Run it, if it is Arm Linux's."""
        system = self.prefix / "aarch64-conda-linux-gnu/sysroot"
        run(
            "qemu-aarch64",
            "-cpu",
            cpu,
            "-L",
            system,
            self.prefix / "bin/python",
            *arguments,
            cwd=cwd,
        )
