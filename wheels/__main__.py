"""Build the wheels in dist/, or build and check them."""

import argparse
import os
import sys
import tempfile
import traceback
from pathlib import Path

from wheels import build
from wheels.checks import CHECKS
from wheels.platforms import PLATFORMS, VERSIONS, Python


def build_all(names: list[str], versions: list[str] | None) -> None:
    build.sdist()
    for name in names:
        for version in versions or VERSIONS:
            build.wheel(Python(PLATFORMS[name], version))


def check_all(names: list[str], versions: list[str] | None) -> None:
    """A failure stops only its own check."""
    verdicts = {}
    for name in names:
        platform, check = CHECKS[name]
        for version in versions or VERSIONS[:1]:
            try:
                python = Python(platform, version)
                # Users' paths have spaces and accents.
                with tempfile.TemporaryDirectory(prefix="café au lait ") as folder:
                    check(python, build.wheel(python), Path(folder))
                verdicts[name, version] = "passed"
            except Exception:
                traceback.print_exc()
                verdicts[name, version] = "FAILED"
    for (name, version), verdict in verdicts.items():
        print(f"{name:14} Python {version}  {verdict}")
    sys.exit("FAILED" in verdicts.values())


parser = argparse.ArgumentParser("python -m wheels", description=__doc__)
parser.add_argument("action", choices=["build", "check"])
parser.add_argument(
    "names", nargs="*", metavar="NAME", help=f"of {', '.join(CHECKS)} (default: all)"
)
about = "(default: build for all, and check the oldest)"
parser.add_argument("--python", action="append", choices=VERSIONS, help=about)
args = parser.parse_args()
action, known = (build_all, PLATFORMS) if args.action == "build" else (check_all, CHECKS)
if unknown := set(args.names) - set(known):
    parser.error(f"unknown name {unknown.pop()!r}. Choose from {', '.join(known)}.")
# A wheel has no emulated kernels, and the other Pythons must not find the clone.
os.environ.update(GEMM_TIERS_EMULATED="0", PYTHONPATH="")
# Many tests start a Python, which should not have to compile NumPy's modules each time.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
action(args.names or list(known), args.python)
