"""One module for each kind of file that can be handed in.

Each has ``load(source)``, which returns the readings of the function, as `tiers.grading.forms`
calls them. `declarations` serves C and CUDA.
"""

from importlib import import_module

from tiers.grading.languages.source import Source
from tiers.testing.functions import Function

#: The module for each ending of a file's name.
LANGUAGES = {".py": "python", ".ipynb": "notebook", ".pyx": "python", ".cu": "cuda"}
LANGUAGES |= dict.fromkeys((".c", ".cpp", ".cc", ".cxx"), "c")


def load(source: Source) -> list[Function]:
    """Return the readings of the function in a file of any kind."""
    language = import_module(f"{__name__}.{LANGUAGES[source.path.suffix.lower()]}")
    return list(language.load(source))


def is_like_c(suffix: str) -> bool:
    """Tell whether files with this ending hold C, C++ or CUDA."""
    return LANGUAGES.get(suffix.lower()) in ("c", "cuda")
