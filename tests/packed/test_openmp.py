import os
import subprocess
import sys

import numpy as np
import pytest

import tiers
from tiers.core.parallel.threads import OPENMP


def test_a_large_product_is_shared_between_threads_if_the_build_has_them():
    x = np.ones((512, 512), "float32")
    assert tiers.explain(x, x, tier="packed", threads=2).threads == (2 if OPENMP else 1)


@pytest.mark.parametrize(("theirs", "wanted"), [({}, "2000"), ({"GOMP_SPINCOUNT": "77"}, "77")])
def test_idle_workers_sleep_soon_unless_the_user_has_chosen(theirs, wanted):
    clean = {key: value for key, value in os.environ.items() if "OMP_" not in key}
    code = "import os, tiers; print(os.environ.get('GOMP_SPINCOUNT'))"
    done = subprocess.run(
        [sys.executable, "-c", code],
        env={**clean, **theirs, "OMP_DISPLAY_ENV": "verbose"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.strip() == str(theirs.get("GOMP_SPINCOUNT"))  # Children inherit nothing.
    if "GOMP_SPINCOUNT" in done.stderr:  # Only GNU's runtime has this setting.
        assert f"GOMP_SPINCOUNT = '{wanted}'" in done.stderr


def test_all_the_work_is_done_if_openmp_grants_fewer_threads_than_the_plan_has():
    code = """if True:
        import numpy as np, tiers
        x = np.ones((300, 300), "float32")
        assert (tiers.gemm(x, x, out=x * 0, threads=5, tier="packed") == 300).all()"""
    subprocess.run(
        [sys.executable, "-c", code], env={**os.environ, "OMP_THREAD_LIMIT": "2"}, check=True
    )
