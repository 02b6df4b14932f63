"""``%load_ext tiers.learn.cython_cell`` gives a notebook ``%%cython``, with the course's compiler.

Cython's own magic needs the compiler that built Python, which on Windows is Microsoft's. This one
takes two of its options: ``--annotate`` or ``-a``, and ``-c=FLAG`` for the C compiler.
"""

import argparse
from typing import Any

import numpy as np
from IPython.display import HTML

from tiers import toolchain
from tiers.testing.compiler import link_cython, load_extension, saved


def load_ipython_extension(shell: Any) -> None:
    """Add the magic."""
    from Cython.Build.IpythonMagic import CythonMagics

    parser = argparse.ArgumentParser("%%cython")
    parser.add_argument("-a", "--annotate", action="store_true")
    parser.add_argument("-c", "--compile-args", action="append", default=[])

    def cython(line: str, cell: str) -> Any:
        """Compile the cell, and give the notebook the names that it defines."""
        options, source = parser.parse_args(toolchain.split(line)), saved("cell.pyx", cell)
        flags = [f"-I{np.get_include()}", *options.compile_args]
        names = vars(load_extension("cell", link_cython(source, flags, annotate=options.annotate)))
        shell.push({name: names[name] for name in names if not name.startswith("__")})
        if not options.annotate:
            return None
        page = source.with_suffix(".html").read_text("utf-8")
        return HTML(CythonMagics.clean_annotated_html(page))  # type: ignore[no-untyped-call]

    shell.register_magic_function(cython, "cell")
