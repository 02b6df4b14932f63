import os
import sys
from unittest.mock import patch

import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """The reference's products are small, so BLAS's threads would only spin beside other tests."""
    with pytest.MonkeyPatch.context() as monkeypatch, threadpool_limits(1):
        monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # For the processes of hand-ins.
        yield


@pytest.fixture
def in_process(monkeypatch):
    """Run a hand-in's jobs here. Starting a process takes longer than most of them."""
    monkeypatch.setattr("tiers.grading.hand_in.run_isolated", lambda job, *args, **_: job(*args))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    with patch.dict(os.environ):
        yield
