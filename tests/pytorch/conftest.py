"""These tests run where torch is installed: ``pip install "gemm-tiers[torch-test]"``."""

from importlib.util import find_spec

import pytest

import tiers

collect_ignore_glob = [] if find_spec("torch") else ["test_*.py"]


@pytest.fixture(autouse=True)
def seeded():
    import torch

    torch.manual_seed(0)


@pytest.fixture
def no_unpacking(monkeypatch):
    monkeypatch.setattr(tiers.Prepacked, "unpack", lambda _: pytest.fail("a weight was unpacked"))


@pytest.fixture(autouse=True)
def nothing_is_small(request, monkeypatch):
    """The tests' weights are tiny, and must take the same way as large ones."""
    if "usual_sizes" not in request.fixturenames:
        monkeypatch.setattr("tiers.torch.store.SMALL", -1)
        monkeypatch.setattr("tiers.torch.conversion.LEAST_WIDTH", 0)
        monkeypatch.setattr("tiers.torch.conversion.LEAST_EXPERT", 0)


@pytest.fixture
def usual_sizes():
    """Ask for this to keep the sizes below which torch multiplies."""
