"""Compiles a notebook's C for this CPU, and loads it."""

import ctypes
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from tiers.testing.compiler import link, saved

PRELUDE = ("-include", str(Path(__file__).parent / "lab" / "prelude.h"))


class Library(ctypes.CDLL):
    """Compiled C. Its functions take Python integers as `int`, and ``array.ctypes`` as pointers."""

    def address(self, name: str) -> int:
        """Return where the function called `name` is in memory."""
        return ctypes.cast(self[name], ctypes.c_void_p).value or 0


def compile_c(source: str, flags: Sequence[str] = ()) -> Library:
    """Compile `source` for this CPU and load it. ``$CC`` may name the compiler.

    The code runs inside this process: a wild pointer in it ends the notebook's kernel.

    Examples
    --------
    >>> from tiers.learn import compile_c
    >>> compile_c("int twice(int x) { return 2 * x; }").twice(21)
    42
    """
    return Library(str(link(saved("cell.c", source), flags)))


def compile_simd(source: str, flags: Sequence[str] = ()) -> Library:
    """Like `compile_c`, with `vec`, `LANES`, `load`, `store` and `UNROLLED` from `prelude.h`."""
    return compile_c(source, [*PRELUDE, *flags])


@cache
def vector_registers() -> tuple[int, int]:
    """Return how many vector registers this CPU has, and how many floats each holds."""
    cpu = compile_simd("int count(void) { return REGISTERS; } int lanes(void) { return LANES; }")
    return cpu.count(), cpu.lanes()
