"""A .c hand-in defines the function in `SIGNATURE`: c = a b, row-major, with no padding."""

import ctypes
import re
from typing import Any

from tiers.grading.isolation import HandInError
from tiers.grading.languages.source import Source, openmp_note
from tiers.grading.processes import die_of
from tiers.testing import compiler
from tiers.testing.functions import Function

SIGNATURE = "void {}(long m, long n, long k, const float *a, const float *b, float *c)"
CALLER = "the call of your function"
# This follows the hand-in's code. The compiler converts what is harmless, such as sizes that are
# int, and refuses what would crash, such as pointers to double or another order of the arguments.
ENDING = """
#line 1 "{caller}"
#pragma GCC diagnostic error "-Wimplicit-function-declaration"
#pragma GCC diagnostic error "-Wincompatible-pointer-types"
#pragma GCC diagnostic error "-Wint-conversion"
__attribute__((visibility("default")))
void hand_in(long m_, long n_, long k_, float *a_, float *b_, float *c_) {{
    {function}(m_, n_, k_, a_, b_, c_);
}}
"""


def load(source: Source) -> Function:
    """Compile the file, and return its function."""
    wanted = f"it must define {SIGNATURE.format(source.function)}"
    if not re.search(rf"\b{source.function}\s*\(", compiler.without_comments(source.text)):
        raise HandInError(f"{source.path} has no function {source.function!r}: {wanted}")
    name = re.sub(r"^-|[^\w.-]", "_", source.path.stem) + ".c"
    text = source.text + "\n" + ENDING.format(caller=CALLER, function=source.function)
    try:
        # Hidden functions can be inlined, and one named like the C library's is not replaced by it.
        library = source.built(name, text, compiler.link, ["-fvisibility=hidden"])
        entry = ctypes.CDLL(str(library)).hand_in
    except HandInError as error:
        if CALLER not in str(error):
            raise
        raise HandInError(f"wrong arguments: {wanted}", error.details) from None
    except OSError as error:
        cause = str(error).rpartition(".so: ")[2]
        raise HandInError(f"it compiles, but does not load: {cause}{openmp_note(cause)}") from None
    entry.argtypes, entry.restype = [ctypes.c_long] * 3 + [ctypes.c_void_p] * 3, None

    def call(a: Any, b: Any, c: Any) -> None:
        try:
            entry(*c.shape, len(b), a.ctypes.data, b.ctypes.data, c.ctypes.data)
        except OSError as fault:
            die_of(fault)

    return Function(call, source.function, writes=True, raw=True)
