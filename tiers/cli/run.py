"""``gemm-tiers run``: Python itself, with `startup/sitecustomize.py` on its path."""

import argparse
import importlib.util
import os
import signal
import subprocess
import sys
import tempfile
import time

from tiers.cli.arguments import UsageError

STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.usage = "%(prog)s [-h] [-q] [--torch] (SCRIPT | -m MODULE | -c CODE | -) [ARGS ...]"
    parser.add_argument("-q", "--quiet", action="store_true", help="print no report")
    parser.add_argument("--torch", action="store_true", help="also take torch's 16-bit products")
    rest = argparse.REMAINDER
    parser.add_argument("-m", nargs=rest, help="run a module, as `python -m` does")
    parser.add_argument("-c", nargs=rest, help="run a string, as `python -c` does")
    parser.add_argument("command", nargs=rest, metavar="SCRIPT ARGS", help="- reads standard input")


def run(args: argparse.Namespace) -> int:
    """Become the Python that runs the script."""
    # Those options would keep Python from reading PYTHONPATH or from importing sitecustomize.
    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    command = [sys.executable, *(x for x in flags if x not in ("-E", "-I", "-S")), *_program(args)]
    if args.torch and not importlib.util.find_spec("torch"):
        raise UsageError("--torch needs torch. Run `pip install torch`.")
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, [STARTUP, os.environ.get("PYTHONPATH")])),
        "GEMM_TIERS_RUN_PYTHON": sys.prefix,
        "GEMM_TIERS_RUN_TORCH": "1" * args.torch,
        "GEMM_TIERS_RUN_TALLY": "" if args.quiet else _new_tally(),
        "GEMM_TIERS_RUN_START": str(time.time()),
    }
    if sys.platform != "win32":
        os.execve(sys.executable, command, environment)
    # On Windows a process cannot become another. Ctrl-C reaches both, and is the script's.
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call(command, env=environment)


def _new_tally() -> str:
    """Return a name for the memory in which all processes count. It lasts no longer than they."""
    if sys.platform == "win32":  # There shared memory needs no file.
        return f"gemm-tiers-{os.getpid()}-{time.time_ns()}"
    _, path = tempfile.mkstemp(prefix="gemm-tiers-")
    # A script that is killed cannot remove the file. So a shell outside its process group waits
    # until a pipe closes, whose other end the script inherits.
    read_end, write_end = os.pipe()
    os.set_inheritable(write_end, True)
    remover = ['exec 3<&0 >&- 2>&-; (read line <&3; command -p rm -f "$0") &', path]
    subprocess.run(remover, shell=True, stdin=read_end, start_new_session=True, check=True)
    return path


def _program(args: argparse.Namespace) -> list[str]:
    """Return the arguments for Python."""
    if args.m or args.c:
        return ["-m" if args.m else "-c", *(args.m or args.c), *args.command]
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command:
        raise UsageError("name a script, or use -m or -c. See `gemm-tiers run --help`.")
    if command[0] != "-" and not os.path.exists(command[0]):
        raise UsageError(f"there is no script {command[0]}.")
    return ["--", *command]
