"""Compiles a learner's kernel, in C or in Cython, together with `adapter.h`."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from tiers.learn import compiler
from tiers.learn.compiler import Library
from tiers.testing.compiler import link_cython, load_extension, saved

HERE = Path(__file__).parent
PRELUDE = ("-include", str(HERE / "prelude.h"))
INCLUDES = (f"-I{HERE}", f"-I{HERE.parents[2]}")

# Ours comes after the learner's, so that an error has the line number that it has in the cell.
C_ENDING = """
#include "adapter.h"
LabKernel lab_kernel = kernel; /* void kernel(long, const float*, long, const float*, long, ...) */
"""
CYTHON_ENDING = """
cdef extern from "adapter.h":
    enum: MR, NR
    ctypedef void (*LabKernel)(
        long, const float*, long, const float*, long, float*, long) noexcept nogil
    LabKernel lab_kernel
lab_kernel = kernel
"""


def compile_simd(source: str, flags: Sequence[str] = ()) -> Library:
    """Like `compile_c`, with `vec`, `LANES`, `load`, `store` and `UNROLLED` from `prelude.h`."""
    return compiler.compile_c(source, [*PRELUDE, *flags])


@cache
def vector_registers() -> tuple[int, int]:
    """Return how many vector registers this CPU has, and how many floats each holds."""
    cpu = compile_simd("int count(void) { return REGISTERS; } int lanes(void) { return LANES; }")
    return cpu.count(), cpu.lanes()


def from_c(source: str, flags: Sequence[str]) -> Library:
    """Build a kernel that is written in C."""
    strict = "-Werror=incompatible-pointer-types"  # A wrong signature would be a crash.
    return compile_simd(source + C_ENDING, [*INCLUDES, strict, *flags])


def from_cython(source: str, flags: Sequence[str]) -> Library:
    """Build a kernel that is written in Cython."""
    path = link_cython(saved("cell.pyx", source + CYTHON_ENDING), [*INCLUDES, *flags])
    load_extension("cell", path)  # Running the module's top level is what sets lab_kernel.
    return Library(str(path))
