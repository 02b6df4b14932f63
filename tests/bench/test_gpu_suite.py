"""``gemm-tiers gpu``, on the stand-in for CuPy and on a torch whose GPU is the CPU."""

import json
import sys

import numpy as np
import pytest
from gpu import double

from tiers import bench
from tiers.bench import gpu_suite, summary
from tiers.bench.cases import Case
from tiers.cudasim import compiler

pytestmark = pytest.mark.skipif(bool(compiler.missing()), reason="it needs the simulator")


def briefly(group):
    return group._replace(effort=group.effort._replace(rounds=1))


@pytest.fixture
def cupy(monkeypatch):
    monkeypatch.setitem(gpu_suite.GROUPS, "call", briefly(gpu_suite.GROUPS["call"]))
    with double.installed() as module:
        yield module


def test_it_leaves_a_file_that_plot_draws(cupy, command, tmp_path):
    status, out, _ = command("gpu", "call")
    assert status == 0 and "Test double" in out and "16x16x16" in out
    saved = json.loads((tmp_path / "results" / "gpu.json").read_text("utf-8"))
    assert saved["machine"]["gpu"] == "Test double"
    assert [(x["subject"], x["status"], x["device"]) for x in saved["records"]] == [
        (name, "ok", "gpu") for name in ("auto", "cublas", "cuda", "cupy")
    ]
    assert command("plot", "results/gpu.json", "--out", "again")[0] == 0
    assert (tmp_path / "again" / "gpu-ratios.png").stat().st_size


@pytest.mark.slow
def test_torch_is_given_the_same_products(cupy, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.Tensor, "to", lambda x, device: x)
    cases = [
        Case.of(8, 8, 16, dtype="bfloat16", layer=True),
        Case.of(8, 8, 8, (3,), layouts=("N", "T")),
        Case.of(32, 8, 16, dtype="int8", out_dtype="int32", layouts=("N", "T")),
    ]
    group = briefly(gpu_suite.group("some", *cases))
    records = [record for case in cases for record in group.run("some", case, [1], [])]
    assert [record.note for record in records] == [""] * 12
    means = summary.overall({"some": group}, records).splitlines()[2:]
    assert [line.split()[2:4] for line in means] == [["3", tier] for tier in group.ours]


def test_the_means_and_the_worst_cases_are_against_torch(record):
    rates = {"squares": (4, (2, 4, 1, 2)), "tiny": (8, (8, 1, 1, 1))}
    records = [
        record(name, side, rate, group=group, device="gpu")
        for group, (side, row) in rates.items()
        for name, rate in zip(("auto", "cublas", "cuda", "torch"), row, strict=True)
    ]
    lines = summary.overall(gpu_suite.GROUPS, records).splitlines()[2:]
    assert [" ".join(line.split()[2:8]) for line in lines] == [
        "2 auto / torch 2.83 1.00",
        "2 cublas / torch 1.41 1.00",
        "2 cuda / torch 0.71 0.50",
    ]
    rows = bench.plot(records, "ratios").axes[0].get_yticklabels()
    assert [row.get_text() for row in rows] == ["4x4x4", "8x8x8"]


def test_a_wrong_result_is_not_timed_and_fails_the_command(cupy, command, monkeypatch):
    real = gpu_suite.gemm
    monkeypatch.setattr(gpu_suite, "gemm", lambda *x, **y: real(*x, alpha=1.001, **y))
    status, out, _ = command("gpu", "call")
    assert status == 1 and "auto: its relative error is 1.0e-03" in out


@pytest.mark.parametrize("capability", [x for x in double.gpus("75") if x != "hardware"])
def test_a_tier_that_declines_on_an_old_gpu_is_no_failure(
    capability, command, monkeypatch, no_plots
):
    cases = [Case.of(2, 2, 2, dtype=x) for x in ("bfloat16", "float32")]
    monkeypatch.setitem(gpu_suite.GROUPS, "call", briefly(gpu_suite.group("", *cases, peer="cupy")))
    with double.installed([capability]) as cupy:
        status, out, _ = command("gpu", "call")
        assert status == 0 and ("unsupported" in out) == double.is_old(cupy)


def test_a_nan_in_the_last_row_is_wrong():
    operands = Case.of(100, 3, 3).operands()
    result = operands.a @ operands.b
    assert gpu_suite.fault(operands, result) is None
    result[-1, 0] = np.nan
    assert gpu_suite.fault(operands, result)


def test_it_says_why_it_cannot_run(refusal, monkeypatch):
    assert "unknown group 'cubes'" in refusal("gpu", "cubes")
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert "CuPy is not installed" in refusal("gpu")
