"""python make.py COMMAND [OPTION...] sets up what the command needs in .venv, and runs it.

bench       time the ladder on this machine, and draw it in results/
notebooks   open the lessons
test        run the tests on every core (-m slow for the exhaustive ones)
build       compile whatever has changed
install     add the named extras of pyproject.toml to .venv
"""

import os
import signal
import subprocess
import sys
from pathlib import Path

VENV = Path(__file__).resolve().parent / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON, GEMM_TIERS = BIN / "python", BIN / "gemm-tiers"
PIP = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
TEST_ENVIRONMENT = {
    # The tests also run the kernels of CPUs other than this one, which only they need built.
    "GEMM_TIERS_EMULATED": "1",
    # There is a process on every core, so an idle thread must not spin.
    "OMP_WAIT_POLICY": "passive",
    "OPENBLAS_THREAD_TIMEOUT": "4",
    # Many tests start a Python, which should not have to compile our modules each time.
    "PYTHONDONTWRITEBYTECODE": "",
}


def run(*command: object) -> None:
    if status := subprocess.call([str(word) for word in command]):
        sys.exit(status)


def is_installed(name: str) -> bool:
    """Each finished install leaves a stamp, which holds until pyproject.toml changes."""
    stamp = VENV / f"has-{name}"
    return stamp.exists() and stamp.stat().st_mtime >= Path("pyproject.toml").stat().st_mtime


def install(*extras: str) -> None:
    if not is_installed("package"):
        install_package()
    for extra in extras:
        if not is_installed(extra):
            # The package is there already, so pip only adds to it.
            run(*PIP, f"gemm-tiers[{extra}]")
            (VENV / f"has-{extra}").touch()


def install_package() -> None:
    import tomllib  # An old Python lacks it, and must get as far as the message in `main`.

    if not any(BIN.glob("pip*")):
        run(sys.executable, "-m", "venv", VENV)
    # The build tools live in .venv too, so that a later build compiles only what has changed.
    project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))
    (VENV / "build-tools.txt").write_text("\n".join(project["build-system"]["requires"]))
    run(*PIP, "--requirement", VENV / "build-tools.txt")
    print("Compiling. The first build takes a few minutes.", flush=True)
    run(*PIP, "--no-build-isolation", "--editable", ".")
    (VENV / "has-package").touch()


def build(*extras: str) -> None:
    install(*extras)
    run(PYTHON, "setup.py", "--quiet", "build_ext", "--inplace")


def bench(*options: str) -> None:
    build()
    run(GEMM_TIERS, "bench", "--out", "results", *options)


def notebooks(*options: str) -> None:
    build("notebooks")
    run(GEMM_TIERS, "lessons", ".", "--jupyter", *options)


def test(*options: str) -> None:
    os.environ.update(TEST_ENVIRONMENT)
    build("test")
    run(PYTHON, "-m", "pytest", "--numprocesses", "auto", "--dist", "worksteal", *options)


def main(name: str = "", *options: str) -> None:
    commands = {x.__name__: x for x in (bench, notebooks, test, build, install)}
    if name not in commands:
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"gemm-tiers needs Python 3.11 or later, and {sys.executable} is older.")
    os.chdir(VENV.parent)
    # Ctrl-C reaches the program that is running too, and that one decides whether to stop.
    signal.signal(signal.SIGINT, lambda *_: None)
    commands[name](*options)


if __name__ == "__main__":
    main(*sys.argv[1:])
