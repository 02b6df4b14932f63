"""A .py or .pyx hand-in is run as a module, so its ``if __name__ == "__main__"`` part is not."""

import sys
from importlib.abc import Loader
from importlib.machinery import ExtensionFileLoader, SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader

import numpy as np

from tiers.grading.languages.source import Source
from tiers.testing.compiler import link_cython
from tiers.testing.functions import Function

MODULE = "submission"


def load(source: Source) -> Function:
    """Run the file, after compiling it if it is Cython, and return its function."""
    loader: Loader = SourceFileLoader(MODULE, str(source.path.resolve()))
    if source.path.suffix.lower() == ".pyx":
        library = source.built(f"{MODULE}.pyx", source.text, link_cython, [f"-I{np.get_include()}"])
        loader = ExtensionFileLoader(MODULE, str(library))
    spec = spec_from_loader(MODULE, loader)
    assert spec is not None
    module = sys.modules[MODULE] = module_from_spec(spec)
    loader.exec_module(module)
    return source.find(vars(module))
