"""What Linux can find out about each platform's wheel. A check runs in a new folder."""

import json
import os
import re
import shutil
import sys
from pathlib import Path
from statistics import geometric_mean

from wheels import macho
from wheels.platforms import LINUX, LINUX_ARM, MAC, MAC_ARM, ROOT, WINDOWS, Python, run

TEST_TOOLS = ["pytest", "pytest-xdist", "hypothesis", "mpmath", "gguf"]
TEST_TOOLS += ["pandas", "xarray", "dask[array]"]
# The simulator compiles its kernels, which takes a compiler that runs on that platform.
PYTEST = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", "not cudasim"]
COMMAND = ["-c", "import sys, tiers.cli; sys.exit(tiers.cli.main())"]
SMALL_BENCH = [
    "bench",
    "--sizes",
    "48,300",
    "--threads",
    "2",
    "--max-seconds",
    "0.2",
    "--rounds",
    "1",
]


def linux(python: Python, wheel: Path, folder: Path) -> None:
    """A student's first hour, in a new environment with no compiler on the path."""
    _audit(python, wheel)
    run(python.prefix / "bin/python", "-m", "venv", folder / "venv")
    scripts = folder / "venv/bin"
    student = {"cwd": folder, "env": _without_compilers() | {"PATH": str(scripts)}}
    run(scripts / "python", "-m", "pip", "install", "--quiet", f"{wheel}[learn]", **student)
    run(scripts / "gemm-tiers", *SMALL_BENCH, **student)
    _expect_two_threads(folder / "results/ladder.json")

    run(scripts / "gemm-tiers", "lessons", "installed", "--no-open", **student)
    run(sys.executable, *COMMAND, "lessons", folder / "cloned", "--no-open", cwd=ROOT)
    run("diff", "--recursive", folder / "installed", folder / "cloned")

    run(scripts / "gemm-tiers", "track", "begin", "1", **student)
    shutil.copy(folder / "installed/notebooks/solutions/track/1_loop_order.c", folder / "my_gemm.c")
    run(scripts / "gemm-tiers", "track", "check", "1", **student)


def linux_arm(python: Python, wheel: Path, folder: Path) -> None:
    """The shared tests under QEMU, on a plain CPU, and the matrix units on one that has them."""
    _audit(python, wheel)
    python.install("--reinstall-package", "gemm-tiers", wheel, *TEST_TOOLS)
    _copy_tests(folder)
    has_neon = "from tiers import packed; assert not packed.missing('neon')"
    python.under_qemu("cortex-a72", "-c", has_neon, cwd=folder)
    python.under_qemu("cortex-a72", *PYTEST, "tests/shared", cwd=folder)
    python.under_qemu("max", *PYTEST, "tests/packed/test_units.py", cwd=folder)


def windows(python: Python, wheel: Path, folder: Path) -> None:
    """The tests of the CPU tiers and of `accelerate`, and the main job, under Wine."""
    _install_under_wine(python, wheel)
    _copy_tests(folder)
    parts = ["shared", "faults", "packed", "blas", "blocks", "dispatch", "interop"]
    python.under_wine(
        *PYTEST, "-n", "2", "--dist", "worksteal", *(f"tests/{x}" for x in parts), cwd=folder
    )
    python.under_wine(*COMMAND, *SMALL_BENCH, cwd=folder)
    _expect_two_threads(folder / "results/ladder.json")


def windows_speed(python: Python, wheel: Path, folder: Path) -> None:
    """The suite, against the clone's own build. Wine reads Linux's clock. Run nothing beside it."""
    _install_under_wine(python, wheel)
    suite = [*COMMAND, "bench", "--suite", "core", "--peers", "numpy", "--threads", "2"]
    # Wine wakes a thread through its server, and may leave it on the caller's core for a round.
    suite += ["--rounds", "9"]
    python.under_wine(*suite, "--out", "windows", cwd=folder)
    run(sys.executable, *suite, "--out", folder / "linux", cwd=ROOT)
    means = {}
    # NumPy's ratio shows what the system itself costs, above all for the pages of a new result.
    for subject in ("numpy", "auto"):
        there, here = (_seconds(folder / x / "suite.json", subject) for x in ("windows", "linux"))
        means[subject] = geometric_mean(here[case] / there[case] for case in here)
        print(f"{subject} has {means[subject]:.2f} of its speed on Linux, in geometric mean")
    assert means["auto"] >= 0.9


def macos(python: Python, wheel: Path, folder: Path) -> None:
    """Nothing here runs macOS's code, so read each extension as its loader would."""
    shutil.unpack_archive(wheel, folder, "zip")
    extensions = list(folder.rglob("*.so"))
    assert len(extensions) > len(list(folder.rglob("*.pyx")))  # One more is Cython's own.
    macho.check(extensions, python)
    print(f"read {len(extensions)} extensions")


CHECKS = {
    "linux-x86_64": (LINUX, linux),
    "linux-arm64": (LINUX_ARM, linux_arm),
    "windows": (WINDOWS, windows),
    "windows-speed": (WINDOWS, windows_speed),
    "macos-x86_64": (MAC, macos),
    "macos-arm64": (MAC_ARM, macos),
}


def _audit(python: Python, wheel: Path) -> None:
    """It needs no library but the system's, and none newer than its tag says."""
    said = run(sys.executable, "-m", "auditwheel", "show", wheel, capture_output=True, text=True)
    found = re.search(r'following\s+platform\s+tag:\s+"manylinux_2_(\d+)_', said.stdout)
    assert found and int(found[1]) <= int(python.platform.tag.split("_")[2]), said.stdout


def _without_compilers() -> dict[str, str]:
    return {x: value for x, value in os.environ.items() if x not in ("CC", "CXX")}


def _install_under_wine(python: Python, wheel: Path) -> None:
    """Windows's own pip installs it, and so judges its tags and its dependencies."""
    python.install(
        "--requirements", ROOT / "pyproject.toml", "pip", "onnx", "onnxruntime", *TEST_TOOLS
    )
    pip = ["-m", "pip", "--isolated", "--quiet", "--disable-pip-version-check"]
    # pip would keep an earlier check's copy, which has the same version.
    for folder in [*python.packages.glob("tiers"), *python.packages.glob("gemm_tiers-*")]:
        shutil.rmtree(folder)
    python.under_wine(
        *pip, "install", "--no-index", "--no-warn-script-location", wheel.name, cwd=wheel.parent
    )


def _copy_tests(folder: Path) -> None:
    shutil.copytree(ROOT / "tests", folder / "tests", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", folder)


def _seconds(results: Path, subject: str) -> dict[tuple[str, str, int], float]:
    """Return the time of each case that `subject` got right."""
    return {
        (x["case"], x["dtype"], x["threads"]): x["seconds"]
        for x in json.loads(results.read_bytes())["records"]
        if x["subject"].startswith(subject) and x["status"] == "ok"
    }


def _expect_two_threads(results: Path) -> None:
    assert ("300x300x300", "float32", 2) in _seconds(results, "packed")
    assert list(results.parent.glob("*.png"))
