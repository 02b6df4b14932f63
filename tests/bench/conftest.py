import sys
from functools import cache

import pytest
from threadpoolctl import ThreadpoolController

from tiers.bench import Record, hardware, suite, timing, trials
from tiers.cli import main
from tiers.grading import timing as hand_in_timing


@cache
def pools_with(modules):
    return ThreadpoolController()


def pools():
    """Listing the libraries takes longer than a turn, so do it again only after an import."""
    return pools_with(len(sys.modules))


@pytest.fixture(autouse=True)
def hurry(monkeypatch, tmp_path):
    """No test reads a speed off the clock, so none need wait for a good one."""
    monkeypatch.setattr(hardware, "peak", lambda dtype: {"float32": 100.0, "float64": 50.0}[dtype])
    monkeypatch.setattr(hardware, "bandwidth", lambda threads=1: 10.0 * threads)
    for module in (timing, trials, hand_in_timing):
        monkeypatch.setattr(module, "wait_for_idle_workers", lambda: None)
    time_block = timing.time_block
    brief = timing.Effort(block_seconds=0, run_seconds=0)
    monkeypatch.setattr(timing, "time_block", lambda call, x, _: time_block(call, x, brief))
    monkeypatch.setattr(timing, "threadpool_limits", lambda threads: pools().limit(limits=threads))
    monkeypatch.setattr(hardware, "threadpool_info", lambda: pools().info())
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # A hand-in's process need start no others.
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command(capsys):
    """Run a command line in this process, and return its status, output and errors."""

    def run(*words):
        return (main([str(word) for word in words]), *capsys.readouterr())

    return run


@pytest.fixture
def refusal(command):
    """Return the one line in which a command line is refused."""

    def run(*words):
        status, out, err = command(*words)
        assert (status, out, err.count("\n")) == (2, "", 1)
        return err

    return run


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr("tiers.cli.bench.write_plots", lambda *args: 0)


@pytest.fixture
def record():
    """Make a record of a square product from its rate in each round."""

    def make(subject, side, *gflops, **fields):
        defaults = {
            "role": "peer" if subject in suite.PEERS else "tier",
            "case": f"{side}x{side}x{side}",
            "dtype": "float32",
            "threads": 1,
            "status": "ok" if gflops else "skipped",
        }
        rounds = tuple(2 * side**3 / rate / 1e9 for rate in gflops)
        sizes = {"m": side, "n": side, "k": side, "nbytes": 12 * side**2}
        return Record(subject=subject, rounds=rounds, **sizes | defaults | fields)

    return make
