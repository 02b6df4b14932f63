import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.testing import assert_array_equal

import tiers
from faults.support import in_new_process
from faults.system import needs_fork
from tiers.testing.cases import random_matrix


def whole(seed, *shape):
    return random_matrix(np.random.default_rng(seed), shape, "float32", "whole")


def threaded_product_is_right(seed, tier="packed"):
    a, b = whole(seed, 201, 150), whole(seed + 1, 150, 170)
    assert tiers.explain(a, b, threads=2, tier="packed").threads == 2
    expected = tiers.gemm(a, b, tier="blocked")
    return np.array_equal(tiers.gemm(a, b, threads=2, tier=tier), expected)


def in_a_fork(function):
    """Return a forked child's exit status: 0 if `function` gave True."""
    if (child := os.fork()) == 0:
        status = 2
        try:
            status = 0 if function() else 1
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@needs_fork
@in_new_process()
def test_child_grandchild_and_parent_all_compute_after_a_threaded_call():
    def on_both_tiers():
        return threaded_product_is_right(0) and threaded_product_is_right(1, "blas")

    assert on_both_tiers()
    assert in_a_fork(lambda: on_both_tiers() and in_a_fork(on_both_tiers) == 0) == 0
    assert on_both_tiers()


@needs_fork
@in_new_process()
def test_a_fork_while_another_thread_is_in_a_call_harms_neither():
    started, stop = threading.Event(), threading.Event()

    def keep_multiplying():
        try:
            right = threaded_product_is_right(0)
        finally:
            started.set()
        while right and not stop.is_set():
            right = threaded_product_is_right(1)
        return right

    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(keep_multiplying)
        started.wait()
        statuses = [in_a_fork(lambda: threaded_product_is_right(2)) for _ in range(10)]
        stop.set()
    assert statuses == [0] * 10
    assert other.result()


@in_new_process()
def test_pools_of_processes_compute_after_a_threaded_call():
    a, b = whole(0, 201, 150), whole(1, 150, 170)
    for method in {"fork", "spawn"} & {*multiprocessing.get_all_start_methods()}:
        assert threaded_product_is_right(0)
        with multiprocessing.get_context(method).Pool(2) as pool:
            assert pool.map(threaded_product_is_right, range(4)) == [True] * 4
            assert_array_equal(pool.apply(tiers.gemm, (a, tiers.prepack(b))), a @ b)


def test_eight_threads_at_once_each_get_their_own_answer():
    b = whole(99, 150, 170)
    shared, together = tiers.prepack(b), threading.Barrier(8)
    calls = [(shared, "packed"), (shared, "auto")] * 2
    calls += [(b, "packed"), (b, "blas"), (b, "blas"), (b, "blocked")]

    def wrong_answers(seed, right_operand, tier):
        lefts = [whole(seed, rows + seed, 150) for rows in (1, 30, 200)]
        answers = [a @ b for a in lefts]
        together.wait()
        return sum(
            not np.array_equal(tiers.gemm(a, right_operand, threads=threads, tier=tier), answer)
            for threads in [1, 2] * 5
            for a, answer in zip(lefts, answers, strict=True)
        )

    with ThreadPoolExecutor(8) as pool:
        counts = [pool.submit(wrong_answers, seed, *call) for seed, call in enumerate(calls)]
    assert [count.result() for count in counts] == [0] * 8
