"""Compiles C and Cython for this CPU, with the machine's own compiler: ``$CC``, or else ``cc``."""

import atexit
import os
import platform
import re
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

# This code runs only where it was compiled, so unlike the package it may use all that the CPU has.
NATIVE = "-march=native" if platform.machine().lower() in ("x86_64", "amd64") else "-mcpu=native"
FLAGS = ("-O3", NATIVE, "-ffp-contract=fast")
#: Fills each local variable with a byte pattern, so that reading one that was never set is a sure
#: failure. GCC has it from version 12, and clang from 8.
FILL_LOCALS = "-ftrivial-auto-var-init=pattern"
OPENMP = "-fopenmp"
COMMENT_OR_STRING = re.compile(r'/\*.*?\*/|//[^\r\n]*|"(?:\\.|[^"\\\n])*"', re.DOTALL)


class CompileError(Exception):
    """The compiler refused the code. The message is the compiler's own."""


def link(source: Path, flags: Sequence[str] = (), *, program: bool = False) -> Path:
    """Turn a C file into a shared library beside it, or a `program`, and return its path."""
    built, kind = source.with_suffix("" if program else ".so"), () if program else ("-shared",)
    compiler = shlex.split(os.environ.get("CC", "")) or ["cc"]
    flags = [*shlex.split(os.environ.get("CFLAGS", "")), *flags]
    _run([*compiler, *FLAGS, *kind, "-fPIC", source.name, *flags, "-o", built.name], source.parent)
    return built


def link_cython(source: Path, flags: Sequence[str] = ()) -> Path:
    """Turn a .pyx file into an extension module beside it, and return the module's path."""
    options = ["-3", "--fast-fail", *(flag for flag in flags if flag.startswith("-I"))]
    _run([sys.executable, "-m", "cython", *options, source.name], source.parent)
    python = [f"-I{sysconfig.get_path('include')}"]
    if sys.platform == "darwin":
        python += ["-undefined", "dynamic_lookup"]
    return link(source.with_suffix(".c"), [*python, *flags])


def refusal(flags: Sequence[str]) -> str | None:
    """Return what the compiler says against these flags, if it cannot build anything with them."""
    return _refusal(tuple(flags), os.environ.get("CC"), os.environ.get("CFLAGS"))


@cache
def _refusal(flags: tuple[str, ...], *settings: str | None) -> str | None:
    """The answer is kept for as long as the `settings` that choose the compiler stay the same."""
    try:
        link(saved("empty.c", "int nothing;\n"), flags)
    except (CompileError, OSError) as error:
        return str(error).removeprefix("the code does not compile:\n").strip()
    return None


def without_comments(code: str) -> str:
    """Replace C's comments and strings with as many spaces, so that the rest keeps its place."""
    return COMMENT_OR_STRING.sub(lambda found: " " * len(found[0]), code)


def saved(name: str, text: str) -> Path:
    """Write a file into a `new_folder`, and return its path."""
    (path := new_folder() / name).write_text(text, encoding="utf-8")
    return path


def new_folder() -> Path:
    """Return an empty folder that lasts as long as the process. A path is never loaded twice."""
    return Path(tempfile.mkdtemp(dir=_workspace().name))


@cache
def _workspace() -> tempfile.TemporaryDirectory[str]:
    # Windows cannot delete a library that is loaded, so there it stays behind.
    workspace = tempfile.TemporaryDirectory(prefix="gemm-tiers-", ignore_cleanup_errors=True)
    atexit.register(workspace.cleanup)
    return workspace


def _run(command: Sequence[str], folder: Path) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise CompileError(f"the code does not compile:\n{done.stderr}")
