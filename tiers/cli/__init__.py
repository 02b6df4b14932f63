"""The ``gemm-tiers`` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import tiers
from tiers.cli.arguments import UsageError, add_command

COMMANDS = {
    "bench": "verify and time the ladder, the suite or your own kernels",
    "check": "check kernels, each in its own process, and say why one is wrong",
    "gpu": "time the GPU tiers beside torch, on shapes of every kind",
    "grade": "check, time and mark a class's folder or archive",
    "handout": "write a copy of the course for students, without solutions",
    "info": "show the CPU, the libraries, and which tiers run here",
    "lessons": "copy the lessons into a folder, and open them",
    "plot": "draw the plots of a result file again",
    "run": "run a Python script with its matrix products on our kernels",
    "sweep": "race tiers.matmul against NumPy over shapes, dtypes and layouts",
    "track": "build a fast product yourself, in eight stages",
    "tune": "measure on this CPU where tier='auto' should change tiers",
    "why": "say what holds a right kernel back, and what to change next",
}


class Parser(argparse.ArgumentParser):
    """It answers a mistake in one line, without the usage."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    parser = Parser(prog="gemm-tiers", description=tiers.__doc__)
    parser.add_argument("--version", action="version", version=f"gemm-tiers {tiers.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND")
    argv = sys.argv[1:] if argv is None else list(argv)
    for name, summary in COMMANDS.items():
        command = add_command(commands, name, summary)
        if argv[:1] == [name]:  # No command waits for another's imports.
            module = import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    # Escape what its encoding cannot show. The output of `run` is its script's own.
    if isinstance(sys.stdout, io.TextIOWrapper) and argv[:1] != ["run"]:
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        args = parser.parse_args(argv)
        if "run" not in args:
            parser.print_help(sys.stderr)
            return 2
        status = int(args.run(args))
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UsageError, MemoryError, OSError) as error:
        from tiers.bench.tables import plain  # It loads NumPy.

        print(f"gemm-tiers: {plain(str(error) or 'out of memory')}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("gemm-tiers: interrupted", file=sys.stderr)
        return 130
