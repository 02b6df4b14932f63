"""Builds the extensions. The switches are in setup.cfg, and everything else in pyproject.toml."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build import build
from setuptools.command.build_ext import build_ext
from setuptools.modified import newer_group

# The folder whose C++ files are linked into this extension.
KERNELS, KERNELS_EXTENSION = Path("tiers/packed"), "tiers.packed.tier"
# Only these files may use more than the baseline, and they run only after the CPU is asked.
AVX2 = ["-mavx2", "-mfma", "-mf16c"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]
X86_FLAGS = {
    "avx2": AVX2,
    "avx2_vnni": [*AVX2, "-mavxvnni"],
    "avx512": AVX512,
    "avx512_vnni": [*AVX512, "-mavx512vnni"],
    "avx512_bf16": [*AVX512, "-mavx512bf16"],
    "amx": [*AVX512, "-mavx512vnni"],
}
# These let the tests run other CPUs' kernels, and are built only with GEMM_TIERS_EMULATED=1.
EMULATED = {"emulated", "emulated_avx2", "emulated_neon"}
# Python's own -fwrapv would keep the compiler from simplifying loop indices.
HOT_FLAGS = ["-O3", "-fno-wrapv", "-falign-loops=64"]
HOT = {
    # One copy of the inner loop for every variant, so that they differ in loop order alone.
    "tiers.blocked.loops": [*HOT_FLAGS, "-fno-inline"],
    "tiers.core.operands.rounding": [*HOT_FLAGS, "-fno-trapping-math"],
    "tiers.interop.accelerate.hooks": ["-O3"],
    "tiers.packed.booleans.product": HOT_FLAGS,
    "tiers.learn.smollm.steps": HOT_FLAGS,
    KERNELS_EXTENSION: ["-O2", "-fno-wrapv", "-fvisibility=hidden"],
}

# The compiler may not fuse a multiply with an add by itself: bits would vary with the CPU.
FLAGS = ["-I.", "-g0", "-ffp-contract=off", "-Wno-unused-function"]
NUMPY_FLAGS = [
    "-DNPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION",
    # NumPy 2.0's default hides the functions that set an allocator.
    "-DNPY_TARGET_VERSION=NPY_1_23_API_VERSION",
]
# A vector may be wider than a register. None leaves its file, so the warning about that is off.
KERNEL_FLAGS = ["-std=c++17", "-fno-exceptions", "-fno-rtti", "-fvisibility=hidden", "-Wno-psabi"]
# Python would give another compiler the first. The second frees a register for the kernels.
ZIG_FLAGS = ["-fwrapv", "-momit-leaf-frame-pointer"]
# Microsoft's compiler has no vector types, so on Windows we compile with zig's clang, from PyPI.
ZIG_ON_WINDOWS = {"win-amd64": "x86_64-windows-gnu", "win-arm64": "aarch64-windows-gnu"}
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
}
# Cython's own support code, for memoryviews above all, is compiled once, into this extension.
SUPPORT = "tiers._cython_support"
WITH_EMULATED = os.environ.get("GEMM_TIERS_EMULATED") == "1"


class BuildExtensions(build_ext):
    """Compiles on every core, each file with its own flags, and only what has changed."""

    # Under the class's own name, an editable install would lose what setup.cfg says.
    command_name = "build_ext"
    user_options = [  # noqa: RUF012
        *build_ext.user_options,
        ("annotate=", None, "1 to write Cython's annotated HTML"),
        ("zig=", None, "compile with zig for this target, such as aarch64-macos.11.0"),
    ]

    def initialize_options(self) -> None:
        super().initialize_options()
        self.annotate = "0"
        self.zig = ZIG_ON_WINDOWS.get(sysconfig.get_platform(), "")

    def finalize_options(self) -> None:
        if self.editable_mode:
            # pip would build in a folder that it throws away, and the next build would start over.
            usual = build(self.distribution)
            usual.ensure_finalized()
            self.build_lib, self.build_temp = usual.build_lib, usual.build_temp
        super().finalize_options()
        # These come after any that were named, which may be those of another platform.
        self.include_dirs.append(numpy.get_include())
        self.parallel = self.parallel or os.cpu_count()

    @property
    def ending(self) -> str:
        """What follows an extension's name, such as .cp312-win_amd64.pyd."""
        return self.get_ext_filename("name").removeprefix("name")

    def build_extensions(self) -> None:
        translated = cythonize(
            # The module of an __init__.pyx has its package's name.
            [Extension(x.name.removesuffix(".__init__"), x.sources) for x in self.extensions],
            build_dir=self.build_temp,
            nthreads=self.parallel,
            compiler_directives=DIRECTIVES,
            shared_utility_qualified_name=SUPPORT,
            annotate=str(self.annotate).lower() in ("1", "true", "on", "yes"),
            force=self.force,
        )
        kernels = [x for x in KERNELS.rglob("*.cpp") if WITH_EMULATED or x.stem not in EMULATED]
        with ThreadPoolExecutor(self.parallel) as pool:
            # The kernels take longest, so they start first.
            objects = {
                KERNELS_EXTENSION: [
                    pool.submit(self.compile, source, self.kernel_flags(source))
                    for source in sorted(kernels)
                ]
            }
            for ext, done in zip(self.extensions, translated, strict=True):
                flags = NUMPY_FLAGS + HOT.get(ext.name, ["-O2"])
                if WITH_EMULATED and ext.name.startswith("tiers.packed."):
                    flags += ["-DEMULATED_SETS"]
                (source,) = done.sources
                objects.setdefault(ext.name, []).append(pool.submit(self.compile, source, flags))
        # All that is left to setuptools is to link the extensions whose objects are new.
        for ext in self.extensions:
            ext.sources = []
            ext.depends = ext.extra_objects = [job.result() for job in objects[ext.name]]
        super().build_extensions()
        self.remove_obsolete(self.build_lib)

    def build_extension(self, ext: Extension) -> None:
        if not self.zig:
            return super().build_extension(ext)
        path = Path(self.get_ext_fullpath(ext.name))
        if not (self.force or newer_group(ext.extra_objects, path)):
            return
        flags = ["-shared", "-O2", "-s"]
        if "windows" in self.zig:
            version = self.ending.removeprefix(".cp").partition("-")[0]
            flags += [f"-L{folder}" for folder in self.library_dirs if Path(folder).is_dir()]
            flags += [f"-lpython{version}"]
        elif "macos" in self.zig:  # Python's own functions are found when the module is loaded.
            flags += ["-undefined", "dynamic_lookup"]
        # zig writes an import library beside a DLL, which must stay out of the wheel.
        with tempfile.TemporaryDirectory() as folder:
            linked = os.path.join(folder, path.name)
            self.run_zig("cc", *ext.extra_objects, *flags, "-o", linked)
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(linked, path)

    def run_zig(self, language: str, *arguments: str) -> None:
        zig = [sys.executable, "-m", "ziglang", language, "-target", self.zig]
        subprocess.run([*zig, *arguments], check=True)

    def copy_extensions_to_source(self) -> None:
        super().copy_extensions_to_source()
        self.remove_obsolete(".")

    def remove_obsolete(self, root: str) -> None:
        """Remove the extensions whose source has gone, which Python would go on importing."""
        wanted = {Path(root, self.get_ext_filename(ext.name)) for ext in self.extensions}
        for path in set(Path(root, "tiers").rglob(f"*{self.ending}")) - wanted:
            path.unlink()

    def compile(self, source: str | Path, flags: list[str]) -> str:
        """Return the object of `source`, compiled anew if its flags or its headers changed."""
        target = self.object_of(Path(source))
        if self.zig and Path(source).parent.name != "isa":
            flags = [*flags, *(f"-I{path}" for path in self.include_dirs)]
        depfile, flag_file = target.with_suffix(".d"), target.with_suffix(".flags")
        flags = [*FLAGS, *flags, "-MMD", "-MF", str(depfile)]
        same_flags = flag_file.exists() and flag_file.read_text() == str(flags)
        if self.force or not same_flags or newer_group(inputs(depfile), target, missing="newer"):
            flag_file.unlink(missing_ok=True)
            if self.zig:
                self.compile_with_zig(Path(source), target, flags)
            else:
                self.compiler.compile([str(source)], self.build_temp, extra_postargs=flags)
            flag_file.write_text(str(flags))
        return str(target)

    def object_of(self, source: Path) -> Path:
        if not self.zig:
            return Path(*self.compiler.object_filenames([str(source)], output_dir=self.build_temp))
        # An instruction set's file has none of Python's headers, so one object serves all Pythons.
        python = "" if source.parent.name == "isa" else self.ending.split(".")[1]
        name = str(source).removeprefix(self.build_temp + os.sep)
        return Path(self.build_temp, self.zig, python, name).with_suffix(".o")

    def compile_with_zig(self, source: Path, target: Path, flags: list[str]) -> None:
        # zig would read -O3 as -O2 and -Og as -O0, so the level goes straight to its clang.
        level = [flag for flag in flags if flag.startswith("-O")][-1]
        flags = [*ZIG_FLAGS, *flags, "-O2", "-Xclang", level]
        if "windows" in self.zig:  # Python's headers work this out only for Microsoft's compiler.
            flags += ["-DMS_WIN64"]
        target.parent.mkdir(parents=True, exist_ok=True)
        language = "c++" if source.suffix == ".cpp" else "cc"
        self.run_zig(language, *flags, "-c", str(source), "-o", str(target))

    def kernel_flags(self, source: Path) -> list[str]:
        """Return the flags for the file of one instruction set."""
        flags = HOT_FLAGS + KERNEL_FLAGS
        if source.parent.name != "isa":
            return [*flags, "-O2"]
        if source.stem == "emulated":  # Its vectors are wider than any register: slow to optimise.
            return [*flags, "-O1"]
        if source.stem in (*EMULATED, "fused"):  # These are seldom run, and slow in any case.
            return [*flags, "-Og"]
        x86_flags = X86_FLAGS.get(source.stem, [])
        if self.zig:
            return flags + x86_flags if self.zig.startswith("x86_64") else flags
        # On macOS, -arch names the CPUs to compile for. A universal2 Python names two at once.
        cpus = {cpu for flag, cpu in pairwise(self.compiler.compiler_so) if flag == "-arch"}
        if len(cpus) > 1:
            return flags + [word for flag in x86_flags for word in ("-Xarch_x86_64", flag)]
        cpu = cpus.pop() if cpus else self.plat_name
        return flags + x86_flags if cpu.endswith(("x86_64", "amd64")) else flags

    def get_source_files(self) -> list[str]:
        return [str(path) for path in Path("tiers").rglob("*.pyx")]


def inputs(depfile: Path) -> list[str]:
    """Return the files that the compiler read. It lists them as a rule for make."""
    listed = os.fsdecode(depfile.read_bytes()).partition(": ")[2]
    words = re.findall(r"(?:\\ |\S)+", listed)
    return [word.replace("\\ ", " ") for word in words if word != "\\"]


# Where Cython's worker processes are not forked, they import this file.
if __name__ == "__main__":
    sources = sorted(Path("tiers").rglob("*.pyx"))
    extensions = [Extension(".".join(x.with_suffix("").parts), [str(x)]) for x in sources]
    extensions.append(Extension(SUPPORT, [f"{SUPPORT.replace('.', '/')}.c"]))
    setup(ext_modules=extensions, cmdclass={"build_ext": BuildExtensions})
