"""A .py or .pyx hand-in is run as a module, so its ``if __name__ == "__main__"`` part is not."""

import sys
from contextlib import suppress
from importlib.util import decode_source
from types import ModuleType

import numpy as np

from tiers.grading.languages.source import Source
from tiers.testing.compiler import link_cython, load_extension
from tiers.testing.functions import Function

MODULE = "submission"


def load(source: Source) -> list[Function]:
    """Run the file, after compiling it if it is Cython, and return its function."""
    if source.path.suffix.lower() == ".pyx":
        flags = [f"-I{np.get_include()}"]
        library = source.library(f"{MODULE}.pyx", source.text, link_cython, flags)
        return source.find(vars(load_extension(MODULE, library)))
    text, module = source.text, ModuleType(MODULE)
    if "\N{REPLACEMENT CHARACTER}" in text:  # Its first lines may name a code page.
        with suppress(SyntaxError, ValueError, OSError):
            text = decode_source(source.path.read_bytes())
    sys.modules[MODULE], module.__file__ = module, str(source.path.resolve())
    exec(compile(text, module.__file__, "exec"), vars(module))
    return source.find(vars(module))
