import importlib

import pytest

from gpu import double as cupy_double
from tiers.cudasim import compiler

# These need the gpu-test extra, so they run only when the command line names their folder.
collect_ignore = ["toolchain"]


@pytest.fixture(autouse=True)
def simulator():
    if why := compiler.missing():
        pytest.skip(why)


@pytest.fixture
def double():
    """The double, which ``import cupy`` gives for the length of a test."""
    with cupy_double.installed() as module:
        yield module


@pytest.fixture(params=cupy_double.gpus("80"))
def cupy(request):
    """The double with each compute capability, and then the real CuPy if there is a GPU."""
    if request.param == "hardware":
        yield importlib.import_module("cupy")
    else:
        with cupy_double.installed([request.param]) as module:
            yield module
