"""The ways into `halves`, on a CPU that is said to lack fast 16-bit kernels."""

import subprocess
import sys

import pytest
import torch
from interop.support import counted

import tiers
from tiers.torch import halves


def test_accelerate_takes_torchs_products_only_when_asked(monkeypatch):
    monkeypatch.setattr(halves, "slow_dtypes", lambda: [torch.float16])
    x = torch.ones(64, 64, dtype=torch.float16)
    with tiers.accelerate():
        with tiers.accelerate(torch=True):
            result, taken, _ = counted(torch.mm, x, x)
        assert taken == 1 and (result == 64).all()
        assert counted(torch.mm, x, x)[1] == 0


@pytest.mark.slow
def test_run_takes_them_once_the_script_has_imported_torch():
    code = """import sys; print("torch" in sys.modules)
import torch
for dtype in torch.float16, torch.bfloat16:
    torch.nn.Linear(64, 64, dtype=dtype)(torch.ones(64, 64, dtype=dtype))"""
    command = [sys.executable, "-m", "tiers", "run", "--torch", "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == "False\n" and done.stderr.endswith("Left to NumPy: none.\n")
    assert done.stderr.count("<string>:4") == len(halves.slow_dtypes())
