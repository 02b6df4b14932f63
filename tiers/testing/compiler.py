"""Compiles C, C++ and Cython for this CPU, with the compiler that `tiers.toolchain` chooses."""

import atexit
import os
import platform
import re
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType

from tiers import toolchain
from tiers.core.parallel.threads import default_threads
from tiers.toolchain import CompileError as CompileError

X86 = platform.machine().lower() in ("x86_64", "amd64")
# This code runs only where it was compiled, so unlike the package it may use all that the CPU has.
# On Apple's own CPUs the default has that already, and some of its compilers refuse the flag.
NATIVE = ("-march=native",) if X86 else ("-mcpu=native",) * (sys.platform != "darwin")
FLAGS = ("-O3", *NATIVE, "-ffp-contract=fast")
#: Fills each local variable with a byte pattern, so that reading one that was never set is a sure
#: failure. GCC has it from version 12, and clang from 8.
FILL_LOCALS = "-ftrivial-auto-var-init=pattern"
OPENMP = "-fopenmp"
STAND_IN = toolchain.HERE / "openmp"
COMMENT_OR_STRING = re.compile(r"""(?s)/\*.*?\*/|//[^\r\n]*|"(?:\\.|[^"\\\n])*"|'\\?.'""")
#: What is built to try some flags.
TRIAL = "#ifdef _OPENMP\n#include <omp.h>\n#endif\nint main(void) { return 0; }\n"
#: Takes the assembly that was made of a file, and the file. Returns assembly to link in its place.
Edit = Callable[[str, Path], str]


def link(
    source: Path, flags: Sequence[str] = (), *, program: bool = False, edit: Edit | None = None
) -> Path:
    """Turn C or C++ into a shared library beside it, or a `program`, and return its path."""
    if edit:  # A table of jumps may have entries that are too small for the edited code.
        assembly = translate(source, [*flags, "-S", "-g1", "-fno-jump-tables"])
        text, source = edit(assembly, source), source.with_name(f"{source.name}.s")
        source.write_text(text, encoding="utf-8")
    return _link(source, _with_openmp(flags, linking=True), program)


def translate(source: Path, flags: Sequence[str]) -> str:
    """Return the text that the compiler makes of a C file, with the flag -E or -S."""
    _build(source, _with_openmp(flags), text := source.with_suffix(".txt"))
    return text.read_text("utf-8", errors="replace")


def link_cython(
    source: Path, flags: Sequence[str] = (), *, annotate: bool = False, edit: Edit | None = None
) -> Path:
    """Turn a .pyx file into an extension module beside it, and return the module's path."""
    options = ["-3", "--fast-fail", *["-a"] * annotate, *(x for x in flags if x.startswith("-I"))]
    toolchain.run([sys.executable, "-m", "cython", *options, source.name], source.parent)
    python = [f"-I{sysconfig.get_path('include')}", *toolchain.SYSTEM.python_flags]
    return link(source.with_suffix(".c"), [*python, *flags], edit=edit)


def load_extension(name: str, path: Path) -> ModuleType:
    """Load and run the module that `link_cython` has made of the file ``name.pyx``."""
    loader = ExtensionFileLoader(name, str(path))
    loader.exec_module(module := module_from_spec(ModuleSpec(name, loader, origin=str(path))))
    return module


def refusal(flags: Sequence[str], *, program: bool = False) -> str | None:
    """Return what the compiler says against these flags, if it cannot build anything with them."""
    return _refusal("trial.c", _with_openmp(flags, linking=True), program, _settings())


def has_own_openmp() -> bool:
    """Tell whether the compiler comes with OpenMP. If not, a Clang gets our stand-in for it."""
    return not toolchain.is_zig("C") and _refusal("trial.c", (OPENMP,), False, _settings()) is None


def prepare(language: toolchain.Language) -> None:
    """Let zig build its own libraries now, which takes minutes the first time."""
    if toolchain.is_zig(language):
        _refusal("trial.c" if language == "C" else "trial.cpp", (), False, _settings())


@cache
def _refusal(name: str, flags: tuple[str, ...], program: bool, settings: object) -> str | None:
    try:
        _link(saved(name, TRIAL), flags, program)
    except (CompileError, OSError) as error:
        return str(error).removeprefix("the code does not compile:\n").strip()
    return None


def _settings() -> tuple[str, ...]:
    """What we have found out about the compiler holds for as long as these stay the same."""
    return (*toolchain.command("C"), os.environ.get("CFLAGS", ""))


def _with_openmp(flags: Sequence[str], linking: bool = False) -> tuple[str, ...]:
    """Put our stand-in in the place of `OPENMP`, if the compiler lacks that."""
    if OPENMP not in flags or has_own_openmp():
        return tuple(flags)
    ours = ["-Xclang", OPENMP, f"-I{STAND_IN}", f"-DGEMM_TIERS_CORES={default_threads()}"]
    ours += ["-x", "c", str(STAND_IN / "stand_in.c"), "-pthread"] * linking
    return (*(flag for flag in flags if flag != OPENMP), *ours)


def _link(source: Path, flags: Sequence[str], program: bool) -> Path:
    system = toolchain.SYSTEM
    built = source.with_suffix(system.program_suffix if program else system.suffix)
    _build(source, flags if program else [*toolchain.library_flags(built), *flags], built)
    return built


def _build(source: Path, flags: Sequence[str], built: Path) -> None:
    language: toolchain.Language = "C++" if source.name.endswith((".cpp", ".cpp.s")) else "C"
    users = toolchain.split(os.environ.get("CFLAGS" if language == "C" else "CXXFLAGS", ""))
    words = [*FLAGS, source.name, *users, *flags, "-o", built.name]
    toolchain.build(language, words, source.parent)


def without_comments(code: str) -> str:
    """Replace C's comments and strings with as many spaces, so that the rest keeps its place."""
    return COMMENT_OR_STRING.sub(lambda found: re.sub(".", " ", found[0]), code)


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
