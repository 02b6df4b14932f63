"""Loading a file's function, and running a job in a process of its own."""

import os
import sys
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest

from tiers.grading.hand_in import HandIn, is_hand_in
from tiers.grading.isolation import HandInError, run_isolated


@pytest.mark.parametrize(
    "subject", ["a.py:f", "a.py", "week 2/a:b.py:f", "packed.py:avx2", "UP.PY", "a.C:f"]
)
def test_files_are_hand_ins(subject):
    assert is_hand_in(subject)


@pytest.mark.parametrize("subject", ["packed", "packed:avx2", "a.npy", "numpy"])
def test_tiers_and_data_are_not(subject):
    assert not is_hand_in(subject)


@pytest.mark.parametrize(
    ("subject", "cause"),
    [
        ("a.py", "no function 'gemm': name another"),
        ("absent.py:f", "no file absent.py"),
        ("a.py:g", "a.py has no function 'g'"),
        ("a.py:number", "no function 'number'"),
    ],
)
def test_a_subject_that_cannot_be_loaded_says_why(subject, cause, tmp_path, monkeypatch):
    (tmp_path / "a.py").write_text("number = 3")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    with pytest.raises((ValueError, HandInError), match=cause):
        HandIn(subject).load()


def test_a_job_takes_and_returns_arrays_and_runs_elsewhere():
    job = "2 * x, __import__('os').getpid()"
    doubled, process = run_isolated(eval, job, {"x": np.eye(2)}, time_limit=600)
    assert doubled.tolist() == [[2, 0], [0, 2]]
    assert process != os.getpid()


def test_what_a_job_starts_ends_with_it():
    sleeper = [sys.executable, "-c", "import time; time.sleep(600)"]
    start = f"__import__('subprocess').Popen({sleeper!r}, start_new_session=True).pid"
    with suppress(psutil.NoSuchProcess):
        child = psutil.Process(run_isolated(eval, start, time_limit=600))
        for _ in range(3000):
            if child.status() == psutil.STATUS_ZOMBIE or not child.is_running():
                return
            time.sleep(0.1)
        pytest.fail("it still runs")
