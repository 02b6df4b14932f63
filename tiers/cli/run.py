"""``gemm-tiers run``: Python's own command line, inside `accelerate`."""

from __future__ import annotations

import argparse
import atexit
import builtins
import importlib.util
import os
import pkgutil
import runpy
import signal
import sys
import time
from contextlib import suppress
from importlib.machinery import SourceFileLoader, SourcelessFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

import tiers
from tiers.cli import run_report, run_threads
from tiers.cli.arguments import UsageError
from tiers.interop.accelerate import loops


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.usage = "%(prog)s [-h] [-q] (SCRIPT | -m MODULE) [ARGS ...]"
    parser.add_argument("-q", "--quiet", action="store_true", help="print no report")
    parser.add_argument("-m", action="store_true", help="run a module, as `python -m` does")
    parser.add_argument(
        "command", nargs=argparse.REMAINDER, metavar="SCRIPT ARGS", help="as for `python`"
    )


def run(args: argparse.Namespace) -> NoReturn:
    """Run the script, and exit as `python` would."""
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command:
        raise UsageError("name a script, or a module with -m. See `gemm-tiers run --help`.")
    if not args.m and not os.path.exists(command[0]):
        raise UsageError(f"there is no script {command[0]}.")
    if not sys.flags.safe_path:
        sys.path[0] = os.getcwd() if args.m else str(Path(command[0]).resolve().parent)
    if args.m and not _top_package_exists(command[0]):
        raise UsageError(f"there is no module {command[0]}.")
    sys.argv = command

    # The script's threads and exit handlers outlive this function. So the block is never left, and
    # the report is the last exit handler to run.
    if not args.quiet:
        loops.start_tally()
        atexit.register(_report, os.getpid(), time.perf_counter())
    tiers.accelerate().__enter__()
    run_threads.watch_imports()
    try:
        _run_as_main(command[0], args.m)
    except (Exception, KeyboardInterrupt) as error:
        _print_traceback(error)
        sys.exit(128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1)
    sys.exit(0)


def _top_package_exists(module: str) -> bool:
    top = module.partition(".")[0]
    return bool(top) and importlib.util.find_spec(top) is not None


def _run_as_main(name: str, is_module: bool) -> None:
    """Run in a `__main__` that lasts for the exit handlers. runpy's public functions remove it."""
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    as_python_does = runpy._run_module_as_main  # type: ignore[attr-defined]
    path = os.path.abspath(name)
    if is_module:
        as_python_does(name)
    elif pkgutil.get_importer(path):  # a folder or a zip file, with a __main__.py
        sys.path[: 0 if sys.flags.safe_path else 1] = [path]
        as_python_does("__main__", alter_argv=False)
    else:
        vars(main).update(__file__=path, __cached__=None)
        if name.endswith(".pyc"):
            main.__loader__ = SourcelessFileLoader("__main__", path)
            code: Any = main.__loader__.get_code("__main__")
        else:
            main.__loader__ = SourceFileLoader("__main__", path)
            code = compile(Path(name).read_bytes(), path, "exec", dont_inherit=True)
        exec(code, vars(main))


def _print_traceback(error: BaseException) -> None:
    """Leave out our own frames."""
    first = error.__traceback__
    while first and first.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
        first = first.tb_next
    frame = first
    while frame and frame.tb_next:
        if frame.tb_next.tb_frame.f_globals is vars(run_threads):
            frame.tb_next = frame.tb_next.tb_next
        else:
            frame = frame.tb_next
    sys.excepthook(type(error), error.with_traceback(first), first)


def _report(process: int, start: float) -> None:
    if os.getpid() != process:  # A forked child would repeat its parent's counts.
        return
    for stream in (sys.stdout, sys.stderr):  # The report comes after all that the script printed.
        with suppress(AttributeError, OSError, ValueError):  # The script may have closed it.
            stream.flush()
    rows = [run_report.Row(*row) for row in loops.read_tally()]
    os.write(2, run_report.report(rows, time.perf_counter() - start).encode())
