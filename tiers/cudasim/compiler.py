"""CUDA source in, a shared library for this CPU out, by way of a C++ compiler."""

import ctypes
import hashlib
import platform
import re
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

from tiers import toolchain

HERE = Path(__file__).parent
WINDOWS = toolchain.SYSTEMS["win32"] == toolchain.SYSTEM
FLAGS = ("-std=c++17", "-w", "-Wno-psabi", "-fno-strict-aliasing", "-ffp-contract=off")
RUNTIME_FLAGS = ("-O2", "-fno-semantic-interposition")
KERNEL_FLAGS = (
    # Call a hook before each access to memory. The runtime supplies the hooks, so the link step
    # must not see this flag, or it would add ThreadSanitizer's.
    # On Windows only Clang has it, and only behind -Xclang.
    *(*["-Xclang"] * WINDOWS, "-fsanitize=thread"),
    *("-O1", "-fno-threadsafe-statics", "-fno-plt"),
    # Kernels give one name to different things, which the loader must not take for the same.
    "-fvisibility=hidden",
    *("-fno-builtin-memset", "-fno-builtin-memcpy", "-include", str(HERE / "cuda.h")),
)
# NVRTC has no standard library either, and without it a kernel compiles several times faster.
NO_LIBRARY = ("-nostdinc++", "-fno-exceptions")
# The CPUs for which runtime/fibers.h can switch stacks, as each system spells them.
MACHINES = ("x86_64", "amd64", "aarch64", "arm64")
COMMENT_OR_STRING = r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"'


class KernelError(RuntimeError):
    """A simulated kernel does not compile, or does what would be a fault on a GPU."""

    __module__ = "tiers.cudasim"


def missing() -> str | None:
    """Say why nothing can be compiled here."""
    if platform.machine().lower() not in MACHINES:
        return f"the simulator needs an x86-64 or arm64 CPU, not {platform.machine()}"
    return toolchain.missing("C++")


@cache
def runtime() -> ctypes.CDLL:
    """Return the library that schedules, checks and counts."""
    flags, libraries = (*RUNTIME_FLAGS, f"-I{HERE}"), ("-ldl",) * (not WINDOWS)
    library = _library('#include "runtime/runtime.cpp"\n', flags, libraries)
    library.simulator_failure.restype = ctypes.c_char_p
    return library


@cache
def compile_kernel(code: str, name: str, options: tuple[str, ...] = ()) -> ctypes.CDLL:
    """Return a library whose `simulator_entry` calls the kernel `name` in `code`."""
    libraries = (runtime()._name, "-nostdlib++" if WINDOWS else "-nodefaultlibs", "-lm", "-lc")
    return _library(as_cpp(code, name), (*options, *KERNEL_FLAGS, *NO_LIBRARY), libraries, code)


def compile_host(code: str, options: tuple[str, ...]) -> ctypes.CDLL:
    """Return a library of kernels and host functions, which may use the standard library."""
    flags = (*options, *KERNEL_FLAGS, "-include", str(HERE / "host.h"))
    return _library(as_cpp(code), flags, (runtime()._name,), code)


def as_cpp(code: str, name: str = "") -> str:
    """Rewrite the two things in CUDA that no macro can stand for. Each line keeps its number."""
    sizes = r"\b__cluster_dims__\s*\((?P<sizes>(?:[^()]|\([^()]*\))*)\)"
    rest = r"(?P<rest>(?://[^\n]*|[^{;])*+\{)"
    # The attribute becomes the first statement of its kernel.
    code = rewrite(code, sizes + rest, "{0[rest]} simulator::cluster_dims({0[sizes]});".format)
    shared = r"\b(?P<before>(?:(?:extern|static|volatile)\s+)*)__shared__\b(?P<declaration>[^;]*);"
    export = f'#line 1 "the name of the kernel"\nSIMULATOR_EXPORT({name})\n' if name else ""
    return f'#line 1 "kernel.cu"\n{rewrite(code, shared, _redeclare_shared)}\n{export}'


def rewrite(code: str, pattern: str, change: Callable[[re.Match[str]], str]) -> str:
    """Replace each match of `pattern` that is not in a comment or a string."""
    either = re.compile(f"(?P<text>{COMMENT_OR_STRING})|{pattern}", re.DOTALL)
    return either.sub(lambda match: match["text"] or change(match), code)


def _redeclare_shared(match: re.Match[str]) -> str:
    """Make each __shared__ variable a reference into the runtime's memory, on the same line."""
    qualifiers = match["before"] + match["declaration"]
    outline = declaration = re.sub(r"\b(extern|static)\b", "", qualifiers)
    while (shorter := re.sub(r"\[[^][]*]|\([^()]*\)|<[^<>]*>", " ", outline)) != outline:
        outline = shorter
    names = [name for part in outline.split(",") for name in re.findall(r"\w+", part)[-1:]]
    # A struct lets the compiler work out each variable's type.
    struct = f"Shared{match.start()}"
    text = f"struct {struct} {{ {declaration.replace('[]', '[1]')}; }};"
    for nth, name in enumerate(names):
        kind = f"decltype({struct}::{name})"
        if re.search(r"\bextern\b", qualifiers):
            place = f"*reinterpret_cast<{kind}*>(simulator::dynamic_shared())"
        else:
            place = f'simulator::shared_variable<{kind}, {struct}, {nth}>("{name}")'
            text += " CUDASIM_NEEDS_SHARED_VARIABLES_INSIDE_A_FUNCTION;"
        text += f" auto& {name} = {place};"
    return text


def _library(
    text: str, flags: tuple[str, ...], libraries: tuple[str, ...], original: str = ""
) -> ctypes.CDLL:
    """Compile `text`, unless some process has already. Errors quote their lines from `original`."""
    key = hashlib.sha256(repr((text, flags, libraries, _toolchain())).encode()).hexdigest()[:32]
    target = _cache_folder() / f"{key}{toolchain.SYSTEM.suffix}"
    if not target.exists():
        # The rename is atomic, so a process that races with us never sees half a library.
        with tempfile.TemporaryDirectory(dir=target.parent) as name:
            (folder := Path(name)).joinpath("kernel.cpp").write_text(text, "utf-8")
            (folder / "kernel.cu").write_text(original, "utf-8")
            _run([*FLAGS, *flags, "-c", "kernel.cpp", "-o", "kernel.o"], folder)
            # Windows finds a library by the name under which it was linked.
            link = [*toolchain.library_flags(target), "kernel.o", *libraries]
            _run([*link, "-o", target.name], folder)
            with suppress(PermissionError):  # On Windows, a process that won the race has it open.
                (folder / target.name).replace(target)
    try:
        return ctypes.CDLL(str(target))
    except OSError as error:
        raise KernelError(f"the compiled kernel does not load: {error}") from None


def _run(arguments: list[str], folder: Path) -> None:
    try:
        toolchain.build("C++", arguments, folder)
    except toolchain.CompileError as error:
        raise KernelError(str(error).replace("the code", "the kernel", 1)) from None


@cache
def _toolchain() -> str:
    """Return a digest of all else that a library depends on."""
    version = subprocess.run([*toolchain.command("C++"), "--version"], capture_output=True).stdout
    files = [path.read_bytes() for path in sorted(HERE.rglob("*")) if path.suffix in (".h", ".cpp")]
    return hashlib.sha256(repr((version, platform.machine(), FLAGS, files)).encode()).hexdigest()


def _cache_folder() -> Path:
    folder = platformdirs.user_cache_path("gemm-tiers") / "cudasim"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        error.add_note("cudasim keeps compiled kernels there. On Linux, see XDG_CACHE_HOME.")
        raise
    return folder
