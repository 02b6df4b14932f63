"""What all tests share: the `tier` argument, seeded randomness, and no use of the user's files."""

import os
from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from shared.support import AMX_MODEL, EMULATED, TIERS, forcing_units, slow_if, takes
from threadpoolctl import ThreadpoolController

from tiers.blas.pool import SharedSetting
from tiers.core.parallel.threads import default_threads
from tiers.packed import planning
from tiers.packed.cpus import RECORDS

# Each simulated kernel must be compiled, so only one of float32 and one of 16 bits run by default.
SELDOM = {tier for tier in TIERS if "cudasim" in tier} - {"cudasim:warps", "cudasim:tensor"}

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],  # It depends on the machine's load.
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--pin-plans", action="store_true", help="rewrite tests/packed/plans.txt")


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "takes(a, b=a, **options): run on the tiers that take such a call"
    )
    if os.environ.get("GEMM_TIERS_EMULATED") == "1" and not EMULATED:
        raise pytest.UsageError("GEMM_TIERS_EMULATED is 1, but the build was made without it.")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Start a worker for each CPU that we may use. xdist knows nothing of a container's quota."""
    return default_threads()


def pytest_terminal_summary(terminalreporter):
    if not EMULATED:
        terminalreporter.line("The emulated kernels are not built. `make test` tests them too.")


def pytest_generate_tests(metafunc):
    """Run a test that has a `tier` argument on "auto" and on every tier and variant here.

    `shared/test_ladder.py` says what each must take, so that refusing is no way to pass.
    """
    marks = list(metafunc.definition.iter_markers())
    own = any(mark.name == "parametrize" and "tier" in mark.args[0] for mark in marks)
    if "tier" in metafunc.fixturenames and not own:
        needs = [mark for mark in marks if mark.name == "takes"]
        able = [tier for tier in TIERS if all(takes(tier, *x.args, **x.kwargs) for x in needs)]
        path = metafunc.definition.path
        if EMULATED and "packed:portable" in able and path.parent.name == "shared":
            able += [f"packed:{AMX_MODEL}"] * (path.stem != "test_ladder")
        metafunc.parametrize("tier", [slow_if(tier in SELDOM, tier) for tier in able])


@pytest.fixture(autouse=True)
def amx_takes_all_that_it_can(request):
    """The shared tests' products are too small for it otherwise."""
    tier = getattr(request.node, "callspec", None) and request.node.callspec.params.get("tier")
    is_amx = str(tier).startswith("packed:amx") and request.path.parent.name == "shared"
    with forcing_units() if is_amx else nullcontext():
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True, scope="session")
def own_config_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GEMM_TIERS_CONFIG", str(tmp_path_factory.mktemp("config")))
        yield


@pytest.fixture(autouse=True, scope="session")
def references_on_one_thread():
    """On shared cores, the threads of NumPy's own OpenBLAS spend their time waiting for others."""
    for library in ThreadpoolController().select(internal_api="openblas").lib_controllers:
        if "numpy.libs" in library.filepath:
            SharedSetting(library).lower(1)  # threadpoolctl would lock out other threads' limits.


@pytest.fixture(autouse=True, scope="session")
def same_plans_on_any_cpu():
    with planning(cpu=RECORDS["default"]._replace(matrix_unit=False)):
        yield
