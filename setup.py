"""Builds the extensions. The switches are in setup.cfg, and everything else in pyproject.toml."""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build import build
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError, OptionError

KERNELS = Path("tiers/packed/kernels")
# Only these files may use more than the baseline, and they run only after the CPU is asked.
AVX2 = ["-mavx2", "-mfma", "-mf16c"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]
X86_FLAGS = {
    "avx2": AVX2,
    "avx2_vnni": [*AVX2, "-mavxvnni"],
    "avx512": AVX512,
    "avx512_vnni": [*AVX512, "-mavx512vnni"],
}
# The compiler may not fuse a multiply with an add by itself: bits would vary with the CPU.
FLAGS = ["-g0", "-ffp-contract=off", "-Wno-unused-function"]
# Python's own -fwrapv would keep the compiler from simplifying loop indices.
HOT_FLAGS = ["-O3", "-fno-wrapv", "-falign-loops=64"]
# A vector may be wider than a register. None leaves its file, so the warning about that is off.
KERNEL_FLAGS = ["-std=c++17", "-fno-exceptions", "-fno-rtti", "-fvisibility=hidden", "-Wno-psabi"]
# Its vectors are wider than any register, which is slow to optimise.
EMULATED_FLAGS = ["-O1"]
HOT = {
    # One copy of the inner loop for every variant, so that they differ in loop order alone.
    "tiers.blocked.loops": [*HOT_FLAGS, "-fno-inline"],
    "tiers.interop.booleans.product": HOT_FLAGS,
    "tiers.core.rounding": [*HOT_FLAGS, "-fno-trapping-math"],
    "tiers.learn.smollm.steps": HOT_FLAGS,
    "tiers.packed.loops": HOT_FLAGS,
    "tiers.packed.packing": HOT_FLAGS,
}
THREADED = {"tiers.core.threads", "tiers.packed.runner"}
DIRECTIVES = {"language_level": 3, "boundscheck": False, "wraparound": False, "cdivision": True}


def extension(source: Path) -> Extension:
    """Describe the extension that one Cython file becomes."""
    name = ".".join(source.with_suffix("").parts)
    return Extension(
        name,
        [str(source)],
        include_dirs=[".", numpy.get_include()],
        define_macros=[
            ("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION"),
            # NumPy 2.0's default hides the functions that set an allocator.
            ("NPY_TARGET_VERSION", "NPY_1_23_API_VERSION"),
        ],
        extra_compile_args=FLAGS + HOT.get(name, ["-O2"]),
    )


class BuildExtensions(build_ext):
    """Adds the `openmp` and `annotate` switches, and compiles each kernel with its own flags."""

    # Under the class's own name, an editable install would lose what setup.cfg says.
    command_name = "build_ext"
    user_options = [  # noqa: RUF012
        *build_ext.user_options,
        ("openmp=", None, "auto, on or off"),
        ("annotate=", None, "1 to write Cython's annotated HTML"),
    ]

    def initialize_options(self) -> None:
        super().initialize_options()
        self.openmp, self.annotate = "auto", "0"

    def finalize_options(self) -> None:
        if self.editable_mode:
            # pip would build in a folder that it throws away, and the next build would start over.
            usual = build(self.distribution)
            usual.ensure_finalized()
            self.build_lib, self.build_temp = usual.build_lib, usual.build_temp
        super().finalize_options()

    def build_extensions(self) -> None:
        openmp = self.openmp_flags()
        with ThreadPoolExecutor(self.parallel or 1) as pool:
            # The kernels compile while Cython, which uses one core, translates.
            kernels = pool.map(self.compile_kernel, sorted(KERNELS.glob("isa/*.cpp")))
            translated = cythonize(
                self.extensions,
                build_dir=self.build_temp,
                compiler_directives=DIRECTIVES,
                annotate=str(self.annotate).lower() in ("1", "true", "on", "yes"),
                force=self.force,
            )
        for ext, done in zip(self.extensions, translated, strict=True):
            ext.sources, ext.depends = done.sources, done.depends
            if ext.name in THREADED:
                ext.extra_compile_args += openmp
                ext.extra_link_args += openmp
                ext.depends += ["setup.cfg"]
            if ext.name == "tiers.packed.tables":
                ext.extra_objects = list(kernels)
                ext.depends += ext.extra_objects
        super().build_extensions()

    def compile_kernel(self, source: Path) -> str:
        """Compile the file of one instruction set, unless its object is up to date."""
        (target,) = self.compiler.object_filenames([str(source)], output_dir=self.build_temp)
        inputs = [source, *KERNELS.rglob("*.h"), *Path("tiers/core").glob("*.h")]
        changed = max(path.stat().st_mtime for path in inputs)
        if self.force or not os.path.exists(target) or os.path.getmtime(target) < changed:
            flags = FLAGS + HOT_FLAGS + KERNEL_FLAGS + EMULATED_FLAGS * (source.stem == "emulated")
            if self.plat_name.endswith(("x86_64", "amd64")):
                flags += X86_FLAGS.get(source.stem, [])
            self.compiler.compile(
                [str(source)], self.build_temp, include_dirs=["."], extra_postargs=flags
            )
        return str(target)

    def openmp_flags(self) -> list[str]:
        """Build a small OpenMP program, to learn whether this compiler can."""
        if self.openmp not in ("auto", "on", "off"):
            raise OptionError(f"openmp must be auto, on or off, not {self.openmp!r}")
        if self.openmp == "off":
            return []
        flags = ["-fopenmp"]
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text("#include <omp.h>\nint main() { return !omp_get_max_threads(); }\n")
            try:
                objects = self.compiler.compile([str(probe)], folder, extra_postargs=flags)
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=flags)
            except (CompileError, LinkError):
                if self.openmp == "on":
                    raise
                self.warn("this compiler has no OpenMP, so gemm-tiers will run on one thread")
                return []
        return flags

    def get_source_files(self) -> list[str]:
        return [str(path) for path in Path("tiers").rglob("*.pyx")]


setup(
    ext_modules=[extension(source) for source in sorted(Path("tiers").rglob("*.pyx"))],
    cmdclass={"build_ext": BuildExtensions},
)
