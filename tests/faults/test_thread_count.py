"""How many threads a call takes when the caller does not say."""

import psutil
import pytest

from faults.support import python
from faults.system import WINDOWS
from tiers.core.system import useful_cpus
from tiers.core.system.linux import cpu_quota

has_affinity = hasattr(psutil.Process, "cpu_affinity")
ONE_CPU = "import psutil; us = psutil.Process(); us.cpu_affinity(us.cpu_affinity()[:1])"
QUOTA_OF_ONE = "tiers.core.parallel.threads.useful_cpus = lambda: 1"


def planned_threads(before_import="", after_import="", setting=None):
    code = [
        before_import,
        "import numpy as np, tiers",
        after_import,
        "x = np.broadcast_to(np.float32(1), (10**5, 10**5))",
        "print(tiers.explain(x, x, tier='packed').threads)",
    ]
    return int(python("\n".join(code), OMP_NUM_THREADS=setting))


def test_by_default_every_cpu_that_we_may_use_is_used():
    cpus = len(psutil.Process().cpu_affinity()) if has_affinity else psutil.cpu_count()
    assert planned_threads() == min(cpus, useful_cpus() or cpus, 256)


@pytest.mark.skipif(not has_affinity, reason="macOS has no affinity")
@pytest.mark.parametrize("when", ["before_import", "after_import"])
def test_the_default_respects_affinity(when):
    assert planned_threads(**{when: ONE_CPU}) == 1


def test_the_default_respects_a_quota():
    assert planned_threads(after_import=QUOTA_OF_ONE) == 1


def test_a_setting_that_somebody_chose_overrides_the_quota():
    assert planned_threads(after_import=QUOTA_OF_ONE, setting="3") == 3


def test_of_a_list_for_nested_teams_the_first_count_is_ours():
    assert planned_threads(setting="3,1") == 3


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
    if WINDOWS and ":" in "".join(files):
        pytest.skip("Windows allows no colon in a file's name")
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert cpu_quota(str(tmp_path)) == cpus


def test_a_system_without_control_groups_has_no_quota(tmp_path):
    assert cpu_quota(str(tmp_path)) is None
