"""What `auto` chooses on each kind of machine, and where it finds the user's profile."""

import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy

import tiers
from tiers.dispatch import auto, crossovers, profile

RELEASED = Path(__file__).with_name("profiles") / "profile-1.json"


@pytest.fixture(autouse=True)
def fresh_rules():
    auto.forget_profile()
    yield
    auto.forget_profile()


@pytest.fixture
def machine(monkeypatch):
    """Pretend that these are our best kernels, and SciPy's BLAS."""

    def pretend(kernels, platform="linux", blas="scipy-openblas"):
        best = SimpleNamespace(name=f"packed:{kernels}")
        monkeypatch.setattr(crossovers, "tier", SimpleNamespace(find=lambda _: best))
        monkeypatch.setattr(crossovers, "sys", SimpleNamespace(platform=platform))
        config = {"Build Dependencies": {"blas": {"name": blas}}}
        monkeypatch.setattr(scipy, "show_config", lambda mode: config)

    return pretend


def chosen(side, dtype="float32", step=1, **options):
    a, b = np.empty((2, side, side * step), dtype)[..., ::step]
    return tiers.explain(a, b, **options).tier.partition(":")[0]


@pytest.mark.parametrize(
    ("kernels", "platform", "blas", "tier"),
    [
        ("avx2", "linux", "scipy-openblas", "packed"),
        ("avx512", "linux", "scipy-openblas", "packed"),
        ("avx512", "linux", "mkl-sdl", "packed"),
        ("amx", "linux", "mkl-sdl", "packed"),
        ("avx2", "darwin", "scipy-openblas", "packed"),
        ("avx2", "darwin", "Accelerate", "blas"),
        ("neon", "darwin", "Accelerate", "blas"),
        ("neon", "linux", "scipy-openblas", "blas"),
        ("portable", "linux", "scipy-openblas", "blas"),
    ],
)
def test_a_large_plain_product_goes_by_what_the_machine_has(machine, kernels, platform, blas, tier):
    machine(kernels, platform, blas)
    assert {chosen(1000, dtype) for dtype in profile.DTYPES} == {tier}


def test_packed_keeps_what_is_small_or_more_than_one_call_of_blas(machine):
    machine("neon")
    assert chosen(64) == "blas"
    assert chosen(63) == chosen(500, "float16") == chosen(500, step=2) == "packed"
    assert chosen(500, "bfloat16") == chosen(500, "int8") == chosen(500, "int64") == "packed"
    assert chosen(500, activation="relu") == chosen(500, reproducible=True) == "packed"


def test_packed_may_still_use_strassen_on_what_blas_would_have_to_copy(machine):
    machine("neon")
    a, b = (np.ones((512, 1024), "float32")[:, ::2] for _ in "ab")
    with tiers.packed.planning(force="strassen"):
        plan = tiers.explain(a, b, compute="strassen")
    assert (plan.path, "copy it" in plan.reason) == ("strassen", True)


@pytest.fixture
def home(monkeypatch, tmp_path):
    monkeypatch.delenv("GEMM_TIERS_CONFIG")
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("xdg", [None, "", "relative/folder", "{home}/xdg"])
def test_a_version_1_profile_is_found_where_it_was_saved_and_followed(home, monkeypatch, xdg):
    folder = "Library/Application Support" if sys.platform == "darwin" else ".config"
    if xdg is not None:
        monkeypatch.setenv("XDG_CONFIG_HOME", xdg.format(home=home))
        folder = "xdg" if "{home}" in xdg else folder
    if sys.platform == "win32":
        folder = "gemm-tiers"
    (home / folder / "gemm-tiers").mkdir(parents=True)
    shutil.copy(RELEASED, home / folder / "gemm-tiers/profile.json")
    monkeypatch.setattr(profile, "cpu_name", lambda: "Example CPU (family 1, model 2)")

    assert profile.read() == {
        ("float32", "general", False): 10**6,
        ("float32", "general", True): None,
        ("complex128", "vector", False): None,
    }
    assert (chosen(99, threads=1), chosen(100, threads=1)) == ("packed", "blas")
    assert chosen(100, threads=2) == "packed"
