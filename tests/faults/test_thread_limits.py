"""threadpoolctl's limits reach our calls, and our calls leave everyone else's limits working."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import tiers
from faults.support import python
from tiers.blas import pool
from tiers.core.parallel.threads import default_threads

LARGE = np.broadcast_to(np.float32(1), (10**4, 10**4))
SQUARE = np.ones((100, 100))

needs_threads = pytest.mark.skipif(default_threads() < 2, reason="there is nothing to limit")


def planned(tier="packed", **options):
    return tiers.explain(LARGE, LARGE, tier=tier, **options).threads


def in_a_worker(function):
    with ThreadPoolExecutor(1) as workers:
        return workers.submit(function).result()


@contextmanager
def held_by_a_worker(make_block):
    """Keep another thread inside a `with` block."""
    inside, leave = threading.Event(), threading.Event()

    def stay():
        with make_block():
            inside.set()
            leave.wait()

    with ThreadPoolExecutor(1) as workers:
        staying = workers.submit(stay)
        assert inside.wait(60)
        try:
            yield
        finally:
            leave.set()
    staying.result()


@needs_threads
@pytest.mark.parametrize("user_api", [None, "blas"])
@pytest.mark.parametrize("tier", ["packed", "blas", "auto"])
def test_a_limit_holds_in_every_thread_until_it_ends(tier, user_api):
    usual = planned(tier)
    with threadpool_limits(1, user_api):
        assert (planned(tier), in_a_worker(lambda: planned(tier))) == (1, 1)
    assert (planned(tier), in_a_worker(lambda: planned(tier))) == (usual, usual)


@needs_threads
def test_a_limit_on_openmp_holds_only_in_the_thread_that_sets_it():
    usual = planned()
    with threadpool_limits(1, "openmp"):
        assert planned() == 1 < in_a_worker(planned)
    assert planned() == usual


@needs_threads
def test_limits_nest_and_leave_no_trace():
    usual = planned()
    with threadpool_limits(1, "openmp"):
        with threadpool_limits(2, "blas"):
            assert planned() == 1
        assert planned() == 1
    with threadpool_limits(2, "blas"):
        with threadpool_limits(1):
            assert planned() == 1
        assert planned() == 2
    assert planned() == usual


@needs_threads
def test_blocks_that_overlap_in_two_threads_leave_no_limit_behind():
    usual = planned()
    with held_by_a_worker(lambda: threadpool_limits({"threads.": 1})):
        ours = threadpool_limits({"threads.": 1})
    assert planned() == 1
    ours.restore_original_limits()
    assert planned() == usual


def test_a_number_of_threads_that_the_call_names_is_not_limited():
    with threadpool_limits(1):
        assert planned(threads=2) == 2


def test_threadpoolctl_lists_us_once():
    (ours,) = (x for x in threadpool_info() if x["internal_api"] == "gemm-tiers")
    assert ours["user_api"] == "blas"
    assert (ours["version"], ours["num_threads"]) == (tiers.__version__, default_threads())


def test_a_limit_that_is_set_before_scipy_loads_covers_blas():
    code = """
import numpy as np, threadpoolctl, tiers
threadpoolctl.threadpool_limits(1, "blas")
print(tiers.explain(np.ones((99, 99)), np.ones((99, 99)), tier="blas").threads)
"""
    assert int(python(code)) == 1


@pytest.fixture
def vendor():
    """The setting of SciPy's BLAS, which has threads to lower."""
    setting = pool.setting()
    assert setting or sys.platform == "darwin"  # Apple's BLAS has no setting.
    if setting is None or setting.size() < 2:
        pytest.skip("there is nothing to limit")
    return setting


@contextmanager
def at_most(setting, threads):
    bound = setting.lower(threads)
    try:
        yield
    finally:
        setting.restore(bound)


def vendor_threads():
    """Read the library itself."""
    return pool.setting().library.get_num_threads()


def test_the_setting_is_that_of_scipys_blas_and_not_numpys(vendor):
    assert "numpy.libs" not in vendor.library.filepath


def test_blas_runs_within_its_bound_and_puts_the_setting_back(vendor, monkeypatch):
    usual, seen, restore = vendor_threads(), [], vendor.restore
    monkeypatch.setattr(vendor, "restore", lambda x: (seen.append(vendor_threads()), restore(x)))
    tiers.gemm(SQUARE, SQUARE, tier="blas", threads=1)
    assert (seen, vendor_threads()) == ([1], usual)


def test_after_a_call_that_changed_the_pool_another_threads_limit_works(vendor):
    def limited():
        with threadpool_limits(1, "blas"):
            return vendor_threads()

    tiers.gemm(SQUARE, SQUARE, tier="blas", threads=1)
    assert in_a_worker(limited) == 1


def test_our_bound_holds_while_another_thread_has_a_limit(vendor):
    with held_by_a_worker(lambda: threadpool_limits(2, "blas")), at_most(vendor, 1):
        assert vendor_threads() == 1


def test_calls_that_overlap_put_the_setting_back_whichever_ends_first(vendor):
    usual, ours = vendor_threads(), at_most(vendor, 1)
    with held_by_a_worker(lambda: at_most(vendor, 1)):
        assert vendor.size() == usual
        ours.__enter__()
    assert vendor_threads() == 1
    ours.__exit__(None, None, None)
    assert vendor_threads() == usual


def test_mkl_goes_back_to_following_the_process_and_other_threads_are_left_alone():
    class Mkl:
        """As MKL documents it: a thread's own setting overrides the process's, unless it is 0."""

        internal_api, process, own = "mkl", 4, threading.local()

        def get_num_threads(self):
            return getattr(self.own, "threads", 0) or self.process

        def set_num_threads(self, threads):
            old, self.own.threads = getattr(self.own, "threads", 0), threads
            return old

    setting = pool.PerThreadSetting(mkl := Mkl())
    with at_most(setting, 1):
        assert (setting.size(), in_a_worker(setting.size)) == (1, 4)
    mkl.process = 3
    assert setting.size() == 3
