import json
import os
from itertools import product

import numpy as np
import pytest

import tiers
from tiers.bench import cpu_record, trials, tuning
from tiers.bench.tuning import Race, crossover
from tiers.dispatch import auto, profile
from tiers.packed import settings

CROSSOVERS = {("float32", "general", False): 10**6, ("complex64", "vector", True): None}


@pytest.fixture(autouse=True)
def own_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("GEMM_TIERS_CONFIG", str(tmp_path / "config"))
    auto.forget_profile()
    yield
    auto.forget_profile()


@pytest.fixture
def small_races(monkeypatch):
    sizes = {"vector": [[(1, 9, 9)]], "skinny": [[(2, 9, 9)]], "general": [[(4,) * 3], [(9,) * 3]]}
    monkeypatch.setattr(tuning, "SIZES", sizes)
    monkeypatch.setattr(tuning, "EFFORT", tuning.EFFORT._replace(rounds=1))
    monkeypatch.setattr("tiers.cli.tune.default_threads", lambda: 2)


@pytest.mark.parametrize(
    ("ratios", "expected"),
    [
        ((0.5, 0.7, 0.9, 0.9), None),
        ((1.0, 1.02, 1.03, 1.01), None),
        ((2, 2, 2, 2), 1),
        ((0.5, 0.9, 1.5, 2), 1000),
        ((0.5, 1.2, 0.6, 0.7), None),
        ((0.5, 1.5, 0.95, 1.5), 10),
    ],
)
def test_the_crossover_is_where_blas_starts_to_pay(ratios, expected):
    assert crossover([Race(100**i, ratio) for i, ratio in enumerate(ratios)]) == expected


def test_the_sizes_are_of_the_kind_that_they_stand_for():
    for kind, sizes in tuning.SIZES.items():
        for m, n, k in (shape for size in sizes for shape in size):
            assert kind == profile.KINDS[(min(m, n) > 1) + (min(m, n) > 32)]
            assert m * n * k >= 32768


def test_tune_saves_the_winner_for_every_key(command, small_races, monkeypatch):
    def blas_wins_when_large_and_threaded(trial, effort):
        large = trial.case.sizes["m"] == 9 and trial.threads > 1
        trial.rounds.append(2.0 if trial.subject.name == "packed" else 1.0 if large else 4.0)

    monkeypatch.setattr(trials.Trial, "time_round", blas_wins_when_large_and_threaded)
    assert command("tune")[0] == 0
    assert profile.read() == {
        key: 216 if key[1:] == ("general", True) else None
        for key in product(profile.DTYPES, profile.KINDS, (False, True))
    }
    assert str(profile.path()) in command("info")[1]
    assert command("tune", "--reset")[0] == 0
    assert os.listdir("config") == []


def test_a_dry_run_saves_nothing(command, small_races):
    status, out, _ = command("tune", "--dry-run")
    assert (status, os.listdir()) == (0, [])
    assert "complex128" in out


def test_every_tuned_field_of_a_record_has_a_probe():
    facts = {"name", "vendor", "family", "models", "l1", "l2", "l3", "uneven"}
    assert set(cpu_record.PROBES) == set(cpu_record.Cpu._fields) - facts


@pytest.mark.parametrize(("speed", "expected"), [(1.02, 3), (1.2, 5)])
def test_a_record_takes_a_value_only_if_it_clearly_wins(command, monkeypatch, speed, expected):
    def pretend_to_time(entrants, effort):
        for entrant in entrants:
            with entrant.context():
                assert entrant.call.function().shape == (4, 40)
                entrant.seconds = 1 / speed if settings.current.cpu.far_rows == 5 else 1

    monkeypatch.setattr(cpu_record, "PROBES", {"far_rows": cpu_record.Probe((0, 5), (4, 40, 9))})
    monkeypatch.setattr(cpu_record, "take_turns", pretend_to_time)
    with tiers.packed.planning(cpu=settings.current.cpu._replace(far_rows=3)):
        _, printed, _ = command("tune", "--record")
    exec(printed, names := {})
    assert names["CPU"].far_rows == expected
    assert not profile.path().exists()


def test_a_wrong_result_saves_nothing(command, small_races, monkeypatch):
    monkeypatch.setattr(trials, "fault", lambda *args: "all of it")
    status, _, err = command("tune")
    assert (status, profile.read()) == (2, {})
    assert "all of it" in err


def test_a_profile_loads_as_it_was_saved():
    assert profile.read() == {}
    profile.save(CROSSOVERS)
    assert profile.read() == CROSSOVERS


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: json.dumps(x)[:50], "not valid JSON"),
        (lambda x: "[" * 100_000, "not valid JSON"),
        (lambda x: "[]", "not a gemm-tiers-profile file"),
        (lambda x: json.dumps(x | {"version": 2}), "version 2"),
        (lambda x: json.dumps(x | {"cpu": "Other 1"}), "measured on 'Other 1'"),
        (lambda x: json.dumps(x | {"crossovers": 7}), "damaged"),
        (lambda x: json.dumps(x).replace("1000000", '"big"'), "damaged"),
        (lambda x: json.dumps(x).replace("1000000", "-1"), "damaged"),
        (lambda x: json.dumps(x).replace("general", "round"), "damaged"),
    ],
)
def test_a_profile_that_cannot_be_used_gives_one_warning(change, message):
    profile.save(CROSSOVERS)
    profile.path().write_text(change(json.loads(profile.path().read_text("utf-8"))))
    with pytest.warns(RuntimeWarning, match=message) as warnings:
        assert "tuned profile" not in explained(100, threads=1).reason
    assert len(warnings) == 1


def explained(side, **options):
    x = np.ones((side, side), "float32")
    return tiers.explain(x, x, **options)


def test_auto_follows_the_profile_and_explain_says_so():
    profile.save(CROSSOVERS)
    below, at = explained(99, threads=1), explained(100, threads=1)
    assert (below.tier.partition(":")[0], at.tier) == ("packed", "blas")
    assert "profile" in below.reason
    assert "profile" in at.reason
    assert "profile" not in explained(100, threads=2).reason


def test_auto_warns_once_of_a_damaged_profile_and_goes_on():
    built_in = repr(explained(100))
    auto.forget_profile()
    profile.path().parent.mkdir()
    profile.path().write_text("{")
    with pytest.warns(RuntimeWarning, match="gemm-tiers tune") as warnings:
        assert repr(explained(100)) == repr(explained(100)) == built_in
    assert len(warnings) == 1
