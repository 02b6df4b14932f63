"""The pool of threads: who does which task, and when its workers start, sleep and end."""

import ctypes
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from scipy import LowLevelCallable
from threadpoolctl import threadpool_limits

import tiers
from faults.support import in_new_process, python
from faults.system import FE_UPWARD, WINDOWS, libm, needs_fork
from faults.test_concurrency import in_a_fork, threaded_product_is_right
from faults.test_memory import no_more_memory
from faults.test_thread_limits import planned
from tiers.core.parallel import pool, spinning

DoTask = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_ssize_t)


def run_tasks(do_task, tasks, seats):
    """Call the pool as `packed` does, but with a Python function of a seat and a task."""
    capsule = LowLevelCallable.from_cython(pool, "run_tasks")
    address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = address_in(("PyCapsule_GetPointer", ctypes.pythonapi))
    arguments = DoTask, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int, ctypes.c_void_p
    run = ctypes.PYFUNCTYPE(ctypes.c_int, *arguments)(
        address(capsule.function, capsule.signature.encode())
    )
    watch = (ctypes.c_uint64 * 4)(threading.get_ident())
    run(DoTask(lambda _, seat, task: do_task(seat, task)), None, tasks, seats, watch)


def threads_of_a_job(seats):
    """Return the thread in each seat. No task ends until all seats are taken."""
    together, threads = threading.Barrier(seats), {}

    def meet(seat, task):
        together.wait(60)
        threads[seat] = threading.get_native_id()

    run_tasks(meet, seats, seats)
    return [threads[seat] for seat in range(seats)]


@pytest.mark.parametrize("slow", [0, 1, 2])
def test_while_a_slow_thread_does_one_task_the_others_do_all_the_rest(slow):
    done, all_seated, rest_is_done = [], threading.Barrier(3), threading.Event()

    def do_task(seat, task):
        if task < 3:
            all_seated.wait(60)
        if seat == slow:
            rest_is_done.wait(60)
        done.append((seat, task))
        if len(done) >= 23:
            rest_is_done.set()

    run_tasks(do_task, 24, 3)
    assert sorted(task for _, task in done) == [*range(24)]
    assert Counter(seat for seat, _ in done)[slow] == 1


def test_the_caller_takes_part_and_the_same_workers_serve_the_next_call():
    first = threads_of_a_job(4)
    assert first[0] == threading.get_native_id() and len(set(first)) == 4
    assert set(threads_of_a_job(4)) == set(first)


@pytest.mark.parametrize("policy", [None, "PASSIVE"])
def test_idle_workers_go_to_sleep_and_wake_again(policy):
    code = """
import time
from faults.test_pool import threads_of_a_job
for _ in range(2):
    threads_of_a_job(3)
    time.sleep(0.05)
    start = time.process_time()
    time.sleep(0.1)
    assert time.process_time() - start < 0.04
"""
    python(code, OMP_WAIT_POLICY=policy, OPENBLAS_NUM_THREADS="1")


@in_new_process()
def test_workers_round_as_the_caller_does_and_only_during_its_call():
    thirds, together, one = [], threading.Barrier(2), np.float32(1)

    def divide(seat, task):
        together.wait(60)
        thirds.append(-one / np.float32(3))

    run_tasks(divide, 2, 2)
    assert libm.fesetround(FE_UPWARD) == 0
    run_tasks(divide, 2, 2)
    libm.fesetround(0)
    run_tasks(divide, 2, 2)
    nearest, above = thirds[0], np.nextafter(thirds[0], one)
    assert thirds == [nearest, nearest, above, above, nearest, nearest]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
@in_new_process(OPENBLAS_NUM_THREADS="1")
def test_all_the_work_is_done_where_no_thread_can_start():
    x, out = np.ones((128, 128), np.float32), np.zeros((128, 128), np.float32)
    assert tiers.explain(x, x, threads=4, tier="packed").threads == 4
    spinning.stop_spinning()  # Its first call reads files.
    with no_more_memory():
        tiers.gemm(x, x, out=out, threads=4, tier="packed")
    assert (out == 128).all() and psutil.Process().num_threads() == 1


@needs_fork
@in_new_process(OPENBLAS_NUM_THREADS="1")
def test_a_fork_ends_the_workers_and_both_processes_start_new_ones():
    _, *workers = threads_of_a_job(3)
    assert in_a_fork(lambda: len(set(threads_of_a_job(3))) == 3) == 0
    while psutil.Process().num_threads() > 1:  # The system may be slow to strike them off.
        time.sleep(0.01)
    assert not set(workers) & set(threads_of_a_job(3))


def test_python_may_exit_while_a_daemon_thread_is_in_a_threaded_call():
    """That thread must live on, since its workers read its stack. Linux can tell us if it does."""
    said = python("""
import threading, time, numpy as np, tiers
x, options = np.broadcast_to(np.float32(1), (500, 2**40)), {"threads": 3, "tier": "packed"}
tiers.gemm(x[:, :500], x[:, :500], **options)
caller = threading.Thread(target=tiers.gemm, args=(x, x.T), kwargs=options, daemon=True)
caller.start()
start = time.process_time()
while time.process_time() < start + 0.05:
    time.sleep(0.01)
class Last:
    def __del__(self, sleep=time.sleep, exists=os.access, write=os.write, id=caller.native_id):
        sleep(0.3)  # A call that listens for Ctrl-C does so meanwhile.
        write(1, b"alive" if exists(f"/proc/self/task/{id}", 0) else b"ended")
last = Last()
""")
    assert said == "alive" or sys.platform != "linux"


# Beside PyTorch. Its OpenMP runtime is all that we use of it, so the system's own stand in for it.


def gnu_runtime():
    ask = ["gcc", "-print-file-name=libgomp.so.1"]
    return subprocess.check_output(ask, text=True).strip() if shutil.which("gcc") else ""


RUNTIMES = [
    pytest.param(
        str(path),
        id=name,
        marks=pytest.mark.skipif(
            WINDOWS or not Path(path).is_file(), reason="this system lacks it"
        ),
    )
    for name, path in {
        "GNU": gnu_runtime(),
        "LLVM": min(Path("/usr/lib").glob("llvm-*/lib/libomp.so.5"), default=""),
    }.items()
]


def load_as_torch(path):
    sys.modules["torch._C"] = SimpleNamespace(__file__=path)
    return ctypes.CDLL(path)


def runs_on_openmp(runtime):
    sizes, together = [], threading.Barrier(2)
    run_tasks(lambda *_: (together.wait(60), sizes.append(runtime.omp_get_num_threads())), 2, 2)
    return sizes == [2, 2]


@pytest.mark.parametrize("path", RUNTIMES)
@in_new_process(OMP_NUM_THREADS="4")
def test_once_torch_is_loaded_we_use_its_threads_and_its_setting_also_after_forks(path):
    assert threaded_product_is_right(0) and planned() == 4
    runtime = load_as_torch(path)
    runtime.omp_set_num_threads(3)
    assert planned() == 3
    with threadpool_limits(2, "openmp"):
        assert planned() == 2
    assert planned() == 3

    def works():
        return runs_on_openmp(runtime) and threaded_product_is_right(0)

    assert works()
    assert in_a_fork(lambda: works() and in_a_fork(works) == 0) == 0
    assert works()


@pytest.mark.parametrize("path", RUNTIMES)
@in_new_process(OMP_THREAD_LIMIT="2")
def test_all_the_work_is_done_if_openmp_grants_fewer_threads_than_the_plan_has(path):
    load_as_torch(path)
    x = np.ones((300, 300), np.float32)
    assert (tiers.gemm(x, x, out=x * 0, threads=5, tier="packed") == 300).all()


@pytest.mark.parametrize("path", RUNTIMES)
def test_a_child_may_import_us_after_its_parent_has_used_openmp(path):
    python(f"""
import ctypes
nothing = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
ctypes.CDLL({path!r}).GOMP_parallel(nothing, None, 2, 0)
if os.fork():
    raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
from faults.test_pool import load_as_torch, threaded_product_is_right
load_as_torch({path!r})
assert threaded_product_is_right(0)
""")
