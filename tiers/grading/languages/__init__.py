"""One module for each kind of file that can be handed in. Each has ``load(source) -> Function``."""

from importlib import import_module

from tiers.grading.languages.source import Source
from tiers.testing.functions import Function

#: The module for each ending of a file's name.
LANGUAGES = {".py": "python", ".ipynb": "notebook", ".pyx": "python", ".c": "c", ".cu": "cuda"}


def load(source: Source) -> Function:
    """Return the function in a file of any kind."""
    language = import_module(f"{__name__}.{LANGUAGES[source.path.suffix.lower()]}")
    function: Function = language.load(source)
    return function
