"""GPU timing, against the stand-in for CuPy."""

import json
from pathlib import Path

import pytest
from gpu import double

from tiers import bench
from tiers.bench import device


@pytest.fixture
def cupy():
    with double.installed() as module:
        yield module


def test_the_time_is_that_between_the_events_and_has_no_copy_in_it(cupy, monkeypatch):
    events = []

    def spy(owner, name, letter):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: events.append(letter) or real(*args))

    spy(cupy.cuda.Event, "record", "|")
    spy(cupy.cuda.cublas, "gemmEx", "g")
    spy(cupy, "asarray", "^")
    spy(cupy, "asnumpy", "v")
    monkeypatch.setattr(cupy.cuda, "get_elapsed_time", lambda start, end: 10.0)
    (record,) = bench.run(["cublas"], [(5, 6, 7)])
    assert (record.device, record.tier, record.status) == ("gpu", "cublas", "ok")
    assert "".join(events) == ("^^g|g|" + "^^v" * 3 + "v") * 3 + "|ggggg|" * 3  # with two probes
    assert record.seconds == pytest.approx(0.010 / device.DeviceCall.least_count)
    assert record.transfer_seconds > 0


def test_the_command_compares_with_a_bare_call_and_names_the_gpu(cupy, command):
    status, out, _ = command("bench", "--tiers", "cublas", "--sizes", "9", "--dtype", "float16")
    content = json.loads(Path("results/ladder.json").read_text("utf-8"))
    assert status == 0
    assert [(row["subject"], row["status"]) for row in content["records"]] == [
        ("cublas", "ok"),
        ("bare-cublas", "ok"),
    ]
    assert content["machine"]["gpu"] == "Test double"
    assert "of cuBLAS" in out
    assert "copies" in out
    assert "Test double" in command("info")[1]


def test_without_a_device_the_rows_say_so(command, no_plots):
    with double.installed(capabilities=()):
        status, out, _ = command("bench", "--tiers", "cuda:naive", "--sizes", "4")
    assert status == 1
    assert out.count("no CUDA device") == 2


def test_info_says_beforehand_what_the_gpu_cannot_do(cupy, command, monkeypatch):
    def not_found():
        raise RuntimeError("libnvrtc.so.12 was not found")

    monkeypatch.setattr(cupy.cuda.nvrtc, "getSupportedArchs", not_found)
    monkeypatch.setattr("numpy.__version__", "2.0.2")
    machine = command("info")[1].partition("\ntiers\n")[0]
    assert "Test double" in machine and "finds no NVRTC" in machine and "NumPy 2.1.2" in machine
