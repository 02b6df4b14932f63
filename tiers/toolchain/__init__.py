"""Chooses the compiler for code that is built while we run, and knows each system's way with it.

The compiler is ``$CC`` or ``$CXX``, or else one on the path, or else zig. That is Clang with
libraries for every system, and PyPI has it as ``ziglang``. Two folders fill gaps: `libc` those of
a system's C library, and `openmp` that of a Clang without OpenMP.
"""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import threading
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

HERE = Path(__file__).parent
Language = Literal["C", "C++"]
#: The variable that names each language's compiler, its usual names, and zig's word for it.
COMPILERS = {
    "C": ("CC", ("cc", "gcc", "clang"), "cc"),
    "C++": ("CXX", ("c++", "g++", "clang++"), "c++"),
}
# Clang would delete a loop that never ends, and its author should be told of it.
KEEP_LOOPS = "-fno-finite-loops"
# zig's defaults are not Clang's. It would drop each assert, or else trap undefined behaviour.
ZIG_FLAGS = ("-UNDEBUG", "-fno-sanitize=undefined", "-fomit-frame-pointer", "-g0", KEEP_LOOPS)
ZIG_IS_SLOW = "gemm-tiers: on first use, zig builds its own libraries. That takes a few minutes."


class System(NamedTuple):
    """How one system builds a shared library."""

    suffix: str
    program_suffix: str
    #: For each compilation, and for linking a library.
    compile_flags: tuple[str, ...]
    link_flags: tuple[str, ...]
    #: For an extension module, which calls the functions of the Python that loads it.
    python_flags: tuple[str, ...]


_LIBC = f"-I{HERE / 'libc'}"
_PYTHON_LIB = Path(sys.base_prefix, "libs", f"python{sysconfig.get_config_var('VERSION')}.lib")
SYSTEMS = {
    "linux": System(".so", "", ("-fPIC",), ("-shared",), ()),
    "darwin": System(
        ".so", "", (_LIBC, KEEP_LOOPS), ("-shared",), ("-undefined", "dynamic_lookup")
    ),
    "win32": System(
        ".dll",
        ".exe",
        (_LIBC,),
        ("-shared", "-Wl,--export-all-symbols"),
        ("-DMS_WIN64", str(_PYTHON_LIB)),
    ),
}
SYSTEM = SYSTEMS.get(sys.platform, SYSTEMS["linux"])


class CompileError(Exception):
    """The compiler refused the code. The message is the compiler's own."""


class NoCompilerError(OSError):
    """There is no compiler. The message says how to get one."""


def command(language: Language) -> list[str]:
    """Return the words that start the compiler. There are none if we find none."""
    variable, names, word = COMPILERS[language]
    if named := split(os.environ.get(variable, "")):
        return named
    own = [[name] for name in names if shutil.which(name) and not _is_a_stub(name)]
    package = find_spec("ziglang")
    program = package and shutil.which("zig", path=Path(package.origin or "").parent)
    zig = [[program, word]] if program else []
    # A compiler on Windows's path is often for 32 bits, or for Microsoft's headers.
    return next(iter(zig + own if sys.platform == "win32" else own + zig), [])


def missing(language: Language) -> str | None:
    """Say why nothing can be compiled, and what to do about it."""
    variable, (program, *_) = COMPILERS[language][0], command(language) or [""]
    if not program:
        return f"there is no {language} compiler: pip install ziglang, or name one in {variable}"
    if not shutil.which(program):
        return f"there is no compiler {program}, which {variable} names"
    return None


def is_zig(language: Language) -> bool:
    """Tell whether the compiler is zig."""
    return any(Path(word).stem in ("zig", "ziglang") for word in command(language)[:3])


def split(words: str) -> list[str]:
    """Split flags as a shell does. On Windows a backslash is part of a path, and stays."""
    return shlex.split(words.replace("\\", "\\\\") if sys.platform == "win32" else words)


def build(language: Language, arguments: Sequence[str], folder: Path) -> None:
    """Run the compiler in `folder`."""
    if why := missing(language):
        raise NoCompilerError(why)
    words = [*command(language), *SYSTEM.compile_flags]
    if not is_zig(language):
        return run([*words, *arguments], folder)
    notice = threading.Timer(15, print, [ZIG_IS_SLOW], {"file": sys.stderr})
    notice.start()
    try:  # With no cache of its own, each build would stay in the user's for ever.
        run([*words, *_for_zig(arguments)], folder, ZIG_LOCAL_CACHE_DIR=str(folder / "zig"))
    finally:
        notice.cancel()


def library_flags(path: Path) -> list[str]:
    """Return the flags that link a shared library, which will be loaded from `path`."""
    # On macOS a library records the path under which others are to look for it.
    name = ["-install_name", str(path)] * (SYSTEMS["darwin"] == SYSTEM)
    # Python does not look along Windows's path for the libraries that come with a GCC.
    static = ["-static"] * (SYSTEMS["win32"] == SYSTEM and not is_zig("C"))
    return [*SYSTEM.link_flags, *name, *static]


def run(words: Sequence[str], folder: Path, **variables: str) -> None:
    """Run a compiler, and raise what it says if it fails."""
    done = subprocess.run(
        words, cwd=folder, env=os.environ | variables, stdin=subprocess.DEVNULL, capture_output=True
    )
    if done.returncode:
        said = done.stderr.decode(errors="replace").replace("\r\n", "\n")
        raise CompileError(f"the code does not compile:\n{said}")


def _for_zig(arguments: Sequence[str]) -> list[str]:
    """zig has only -O0 and -O2, each with libraries of its own. So the level goes past it."""
    level = [word for word in ("-O0", *arguments) if word.startswith("-O")][-1]
    scalar = ["-fno-vectorize", "-fno-slp-vectorize"] * (level in ("-O0", "-O1", "-Og"))
    others = (word for word in arguments if not word.startswith("-O"))
    return [*ZIG_FLAGS, "-O2", "-Xclang", level, *scalar, *others]


@cache
def _is_a_stub(name: str) -> bool:
    """Until Apple's tools are installed, a Mac's compilers only open a dialog that offers them."""
    if sys.platform != "darwin" or shutil.which(name) != f"/usr/bin/{name}":
        return False
    return subprocess.run(["/usr/bin/xcode-select", "-p"], capture_output=True).returncode != 0
