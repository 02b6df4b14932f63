"""A micro-kernel that can be called as a whole matrix product, checked and disassembled."""

import ctypes
import operator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiers.learn import assembly
from tiers.learn.compiler import Library, compile_simd, vector_registers
from tiers.learn.lab.probe import probe
from tiers.learn.markdown import Markdown
from tiers.packed.tier import describe, multiply
from tiers.testing import check_gemm
from tiers.testing.compiler import FILL_LOCALS, link_cython, load_extension, refusal, saved

HERE = Path(__file__).parent
NO_SIMD = ("-DNO_SIMD", "-fno-tree-vectorize", "-fno-tree-slp-vectorize")
MAX_SIDE = 256  # An edge tile is padded on the stack.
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


@dataclass(frozen=True)
class Verdict:
    """Whether a kernel is right, and if not, why."""

    ok: bool
    text: str

    def __repr__(self) -> str:
        return self.text


@dataclass(frozen=True, eq=False)
class Kernel:
    """A micro-kernel for tiles of `mr` x `nr`. Get one from `kernel` or `shipped`."""

    mr: int
    nr: int
    #: The address of its code for a whole tile.
    address: int = field(repr=False)
    #: How to tell the five loops of it.
    choice: dict[str, Any] = field(repr=False)
    #: What it got wrong on a single tile.
    fault: str | None = None

    def __call__(self, a: NDArray[Any], b: NDArray[Any], **options: Any) -> NDArray[Any]:
        """Return ``a @ b``. The options are `mc`, `kc`, `nc`, ``pack=False`` and `threads`."""
        if self.fault:
            raise ValueError(f"this kernel is not safe to run. {self.fault}")
        a, b = np.asarray(a), np.asarray(b)
        if not a.dtype == b.dtype == np.float32:
            raise TypeError(f"the lab multiplies float32, not {a.dtype} and {b.dtype}.")
        return multiply(a, b, mr=self.mr, nr=self.nr, **self.choice, **options)

    def check(self) -> Verdict:
        """Check it on one tile, and then with `check_gemm` inside the five loops."""
        if self.fault:
            return Verdict(False, self.fault)
        report = check_gemm(self)
        return Verdict(report.ok, str(report))

    def inner_loop(self) -> list[str]:
        """Return the instructions of its loop over k."""
        return assembly.inner_loop(self.address)

    def assembly(self) -> Markdown:
        """Show the instructions of its loop over k."""
        return assembly.show_inner_loop(self.address)

    def __str__(self) -> str:
        return f"the {self.mr} x {self.nr} kernel"


def kernel(source: str, *, mr: int, nr: int, language: str = "c", simd: bool = True) -> Kernel:
    """Compile a micro-kernel for this CPU.

    Parameters
    ----------
    source : str
        It defines ``void kernel(long depth, const float* a, long lda, const float* b, long ldb,
        float* c, long ldc)``, which adds an `MR` x depth matrix times a depth x `NR` matrix to
        `c`. Rows are `lda`, `ldb` and `ldc` floats apart. C can also use what `prelude.h` has.
    mr, nr : int
        The values of `MR` and `NR`.
    language : {"c", "cython"}
    simd : bool
        If False, `LANES` is 1, and the compiler may not vectorize by itself.
    """
    if not all(1 <= operator.index(side) <= MAX_SIDE for side in (mr, nr)):
        raise ValueError(f"mr and nr must be from 1 to {MAX_SIDE}, not {mr} and {nr}.")
    flags = [f"-I{HERE}", f"-I{HERE.parents[2]}", f"-DMR={mr}", f"-DNR={nr}"]
    if not simd:
        flags += NO_SIMD
    if not refusal([FILL_LOCALS]):  # With this flag, a sum that was never set is never 0 by luck.
        flags.append(FILL_LOCALS)
    if language == "c":  # A wrong signature would be a crash, so it is an error.
        library = compile_simd(source + C_ENDING, ["-Werror=incompatible-pointer-types", *flags])
    elif language == "cython":
        path = link_cython(saved("cell.pyx", source + CYTHON_ENDING), flags)
        load_extension("cell", path)  # Running the module's top level is what sets lab_kernel.
        library = Library(str(path))
    else:
        raise ValueError(f"language must be 'c' or 'cython', not {language!r}.")
    address = ctypes.c_size_t.in_dll(library, "lab_kernel").value
    fault = probe(address, mr, nr)
    if fault and "LANES" in source and simd and nr % (lanes := vector_registers()[1]):
        fault += f" (nr = {nr} is no whole number of vectors of {lanes}.)"
    return Kernel(mr, nr, address, {"kernel": library.address("lab_tile")}, fault)


def shipped(variant: str | None = None) -> Kernel:
    """Return the packed tier's float32 kernel: that of `variant`, or the best for this CPU.

    Examples
    --------
    >>> from tiers.learn import lab, operands
    >>> lab.shipped()(*operands(5, 7, 100), kc=16, pack=False).shape
    (5, 7)
    """
    found = describe("float32", variant)
    return Kernel(found["mr"], found["nr"], found["address"], {"variant": variant})
