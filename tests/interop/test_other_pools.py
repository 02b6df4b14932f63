"""Living beside a BLAS: obeying its variables, and keeping its idle workers off our cores."""

import sys
import time
from pathlib import Path

import numpy as np
import pytest
from faults.support import in_new_process, python

import tiers
from tiers.core.parallel import spinning
from tiers.core.parallel.threads import BLAS_VARIABLES

needs_wheels = pytest.mark.skipif(
    not list(Path(np.__file__).parents[1].glob("numpy.libs/*openblas*.so")),
    reason="only the Linux wheels are sure to bring an OpenBLAS with its symbols",
)
UNSET = dict.fromkeys([*BLAS_VARIABLES, "OMP_NUM_THREADS", "OPENBLAS_THREAD_TIMEOUT"])


def planned_threads(**environment):
    """Return the threads of a large product: by default, when named, and under a limit of 2."""
    code = """
import numpy as np, threadpoolctl, tiers
x = np.broadcast_to(np.float32(1), (10**4, 10**4))
print(tiers.explain(x, x).threads, tiers.explain(x, x, tier="packed", threads=2).threads)
threadpoolctl.threadpool_limits(2)
print(tiers.explain(x, x, tier="packed").threads)
"""
    return [*map(int, python(code, **UNSET | environment).split())]


@pytest.mark.parametrize(
    "name",
    [
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        *(
            pytest.param(x, marks=pytest.mark.slow)
            for x in ("GOTO_NUM_THREADS", "BLIS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
        ),
    ],
)
def test_a_variable_that_limits_a_blas_limits_us_until_the_program_says_otherwise(name):
    assert planned_threads(**{name: "1"}) == [1, 2, 2]


def test_openmps_own_variable_comes_first():
    assert planned_threads(OMP_NUM_THREADS="3", OPENBLAS_NUM_THREADS="1")[0] == 3


@pytest.mark.slow
def test_a_value_that_is_no_limit_is_ignored():
    values = dict(zip(BLAS_VARIABLES, ["0", "", "-1", "many", "9" * 20], strict=False))
    assert planned_threads(**values) == planned_threads()


def timeouts():
    return {Path(path).parent.name: x.value for path, (x, *_) in spinning._timeouts.items()}


@needs_wheels
@in_new_process(**UNSET)
def test_both_copies_of_openblas_spin_briefly_during_our_call_and_as_usual_after_it():
    x, during, run = np.ones((300, 300)), [], tiers.packed.run

    def watched(problem, plan):
        during.append(timeouts())
        run(problem, plan)
        raise KeyboardInterrupt

    tiers.packed.run = watched
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            tiers.gemm(x, x, tier="packed", threads=2)
        assert min(timeouts().values()) >= 1 << 26
        import scipy.linalg  # noqa: F401
    brief = spinning.BRIEF
    assert during == [{"numpy.libs": brief}, {"numpy.libs": brief, "scipy.libs": brief}]

    tiers.gemm(x, x, tier="blas")
    spinning.allow_spinning()
    assert timeouts()["scipy.libs"] == brief < timeouts()["numpy.libs"]


@needs_wheels
@in_new_process(**UNSET | {"OPENBLAS_THREAD_TIMEOUT": "30", "OMP_WAIT_POLICY": "passive"})
def test_the_workers_of_openblas_are_asleep_after_our_call():
    """Left alone, they would spin for 2^30 cycles, which is a fifth of a second or more."""
    import scipy.linalg
    import threadpoolctl

    threadpoolctl.threadpool_limits(2)
    x = np.random.default_rng(0).random((300, 300))
    square = x @ x
    for theirs in (np.matmul, np.linalg.solve, scipy.linalg.solve):
        expected = theirs(x, x)
        # Our calls fill enough time for each of their workers to get a turn on a busy machine.
        start = time.process_time()
        while time.process_time() < start + 0.05:
            ours = tiers.gemm(np.broadcast_to(x, (8, *x.shape)), x, tier="packed", threads=2)
        start = time.process_time() - time.thread_time()
        time.sleep(0.1)
        assert time.process_time() - time.thread_time() - start < 0.01
        np.testing.assert_allclose(ours[0], square)
        np.testing.assert_array_equal(theirs(x, x), expected)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's libraries")
def test_a_library_without_the_variable_or_without_a_file_is_left_alone(monkeypatch, tmp_path):
    (tmp_path / "text").write_text("no library " * 100)
    paths = [np._core._multiarray_umath.__file__, tmp_path / "text", tmp_path / "gone (deleted)"]
    monkeypatch.setattr(spinning, "_timeouts", {})
    monkeypatch.setattr(spinning, "_loaded", lambda: [(str(path), 0) for path in paths])
    spinning._find_libraries()
    assert spinning._timeouts == {}
