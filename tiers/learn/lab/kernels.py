"""A micro-kernel that can be called as a whole matrix product, checked and disassembled."""

import ctypes
import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiers.learn import assembly
from tiers.learn.compiler import Library
from tiers.learn.lab import build
from tiers.learn.lab.probe import probe, sums_start_at_zero
from tiers.learn.markdown import Markdown
from tiers.packed.tier import describe, multiply
from tiers.testing import check_gemm
from tiers.testing.compiler import FILL_LOCALS, refusal

LANGUAGES = {"c": build.from_c, "cython": build.from_cython}
NO_SIMD = ("-DNO_SIMD", "-fno-tree-vectorize", "-fno-tree-slp-vectorize")
MAX_SIDE = 256  # An edge tile is padded on the stack.
UNSET_SUMS = "Its sums are uninitialised. A local variable holds anything until you set it to 0."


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
    #: Tells whether it adds to sums that it never set. That can go unnoticed, by luck.
    has_unset_sums: Callable[[], bool] = field(default=lambda: False, repr=False)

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
        if self.has_unset_sums():
            return Verdict(False, UNSET_SUMS)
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
    if language not in LANGUAGES:
        raise ValueError(f"language must be 'c' or 'cython', not {language!r}.")
    if not all(1 <= operator.index(side) <= MAX_SIDE for side in (mr, nr)):
        raise ValueError(f"mr and nr must be from 1 to {MAX_SIDE}, not {mr} and {nr}.")
    flags = [f"-DMR={mr}", f"-DNR={nr}", *(() if simd else NO_SIMD)]
    library = LANGUAGES[language](source, flags)
    has_unset_sums = partial(_has_unset_sums, language, source, flags, mr, nr)
    fault = probe(_address(library), mr, nr)
    if fault and has_unset_sums():
        fault = UNSET_SUMS
    elif fault and "LANES" in source and simd and nr % (lanes := build.vector_registers()[1]):
        fault += f" (nr = {nr} is no whole number of vectors of {lanes}.)"
    choice = {"kernel": library.address("lab_tile")}
    return Kernel(mr, nr, _address(library), choice, fault, has_unset_sums)


def _address(library: Library) -> int:
    return ctypes.c_size_t.in_dll(library, "lab_kernel").value


def _has_unset_sums(language: str, source: str, flags: list[str], mr: int, nr: int) -> bool:
    """Build it again with every local variable filled with rubbish, if the compiler can do that."""
    filled = [] if refusal([FILL_LOCALS]) else [FILL_LOCALS]
    return not sums_start_at_zero(_address(LANGUAGES[language](source, flags + filled)), mr, nr)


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
