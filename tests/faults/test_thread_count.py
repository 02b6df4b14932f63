"""How many threads a call takes when the caller does not say."""

import os

import pytest
from threadpoolctl import threadpool_info

from faults.support import python
from tiers.core.parallel.threads import OPENMP
from tiers.core.system.linux import cpu_quota

linux = pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="only Linux has affinity")
ONE_CPU = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
QUOTA_OF_ONE = "tiers.core.parallel.threads.cpu_quota = lambda: 1"


def planned_threads(before_import="", after_import="", setting=None):
    code = [
        before_import,
        "import numpy as np, tiers",
        after_import,
        "x = np.broadcast_to(np.float32(1), (10**5, 10**5))",
        "print(tiers.explain(x, x, tier='packed').threads)",
    ]
    return int(python("\n".join(code), OMP_NUM_THREADS=setting))


@linux
def test_by_default_every_cpu_that_we_may_use_is_used():
    cpus = len(os.sched_getaffinity(0))
    assert planned_threads() == (min(cpus, cpu_quota() or cpus, 256) if OPENMP else 1)


@linux
@pytest.mark.parametrize("when", ["before_import", "after_import"])
def test_the_default_respects_affinity(when):
    assert planned_threads(**{when: ONE_CPU}) == 1


def test_the_default_respects_a_quota():
    assert planned_threads(after_import=QUOTA_OF_ONE) == 1


def test_a_setting_that_somebody_chose_overrides_the_quota():
    assert planned_threads(after_import=QUOTA_OF_ONE, setting="3") == (3 if OPENMP else 1)


@linux
def test_the_default_respects_affinity_that_is_set_after_openmp_has_counted_the_cpus():
    runtimes = [x["filepath"] for x in threadpool_info() if x["user_api"] == "openmp"]
    load = f"import ctypes; [ctypes.CDLL(x).omp_get_max_threads() for x in {runtimes}]"
    assert planned_threads(before_import=f"{load}; {ONE_CPU}") == 1


def version_1(quota, group=""):
    return {f"cpu/{group}cpu.cfs_quota_us": quota, f"cpu/{group}cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("groups", "files", "cpus"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "5000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/pod/app", {"pod/cpu.max": "300000 100000", "pod/app/cpu.max": "max 100000"}, 3),
        ("0::/pod/app", {"pod/cpu.max": "800000 100000", "pod/app/cpu.max": "40000 10000"}, 4),
        ("0::/job:7", {"job:7/cpu.max": "200000 100000"}, 2),
        ("5:memory:/x\n4:cpu,cpuacct:/job", version_1("400000", "job/"), 4),
        ("4:cpu,cpuacct:/docker/abc", version_1("200000"), 2),  # Only our own group is mounted.
        ("4:cpu,cpuacct:/", version_1("-1"), None),
        ("3:cpuset:/", version_1("200000"), None),
        ("0::/", {}, None),
    ],
)
def test_the_quota_is_read_from_either_version_of_control_groups(tmp_path, groups, files, cpus):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert cpu_quota(str(tmp_path)) == cpus


def test_a_system_without_control_groups_has_no_quota(tmp_path):
    assert cpu_quota(str(tmp_path)) is None
