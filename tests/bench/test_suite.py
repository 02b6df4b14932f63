import json
from pathlib import Path

import numpy as np
import pytest

from tiers.bench import hardware, peers, suite, summary, trials
from tiers.bench.cases import Case
from tiers.bench.records import Ratio
from tiers.bench.subjects import subject


def flat(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_every_group_runs_and_is_right(command, no_plots):
    options = "--sizes 9x10x11 --threads 1 --rounds 1 --peers numpy"
    groups = [name for name in suite.GROUPS if name != "batches"]
    status, out, _ = command("bench", "--suite", *groups, *options.split())
    rows = json.loads(Path("results/suite.json").read_text("utf-8"))["records"]
    assert status == 0
    assert {row["status"] for row in rows} == {"ok"}
    assert list(dict.fromkeys(row["group"] for row in rows)) == groups
    assert all(f"\n{name}: " in out for name in groups)
    assert "geometric mean" in out


def test_groups_threads_and_dtypes_can_be_selected(command, no_plots):
    options = "--suite Squares --sizes 16 --dtype float64 --threads 1,2 --tiers blas"
    command("bench", *options.split())
    rows = json.loads(Path("results/suite.json").read_text("utf-8"))["records"]
    assert [(row["subject"], row["threads"], row["dtype"]) for row in rows] == [
        (name, threads, "float64") for threads in (1, 2) for name in ("packed", "numpy", "blas")
    ]


def test_a_peer_that_is_not_installed_is_named_and_left_out(command, no_plots, monkeypatch):
    monkeypatch.setattr(peers, "find_spec", lambda name: name == "numpy" or None)
    status, out, _ = command("bench", "--suite", "tiny", "--threads", "1")
    assert status == 0
    assert "pip install torch" in out
    assert "torch" not in out.partition("tiny:")[2]


def test_no_two_cases_of_a_group_share_a_name():
    for group in suite.GROUPS.values():
        assert len({(case.name, case.dtype) for case in group.cases}) == len(group.cases)


@pytest.mark.parametrize(
    ("layout", "strides"),
    [("N", (20, 4)), ("T", (4, 12)), ("z.real", (40, 8)), ("x[::2, ::2]", (80, 8))],
)
def test_a_layout_changes_the_strides_and_not_the_values(layout, strides):
    a = Case.of(3, 4, 5, layouts=(layout, "N")).operands().a
    assert a.strides == strides
    np.testing.assert_array_equal(a, Case.of(3, 4, 5).operands().a)


def test_a_layer_without_its_bias_or_its_relu_is_wrong():
    a, b, _, bias = operands = Case.of(4, 9, 5, layer=True).operands()
    assert trials.fault(operands, np.maximum(a @ b + bias, 0)) is None
    assert trials.fault(operands, a @ b + bias)
    assert trials.fault(operands, np.maximum(a @ b, 0))


@pytest.mark.parametrize("peer", suite.PEERS)
def test_a_peer_computes_the_same_products(peer):
    if why := peers.missing(peer):
        pytest.skip(why)
    cases = [
        Case.of(3, 4, 5, layouts=("T", "N")),
        Case.of(3, 4, 5, (2,), layouts=("N", "T")),
        Case((2, 3, 5), (5, 4)),
        Case.of(3, 4, 5, layer=True),
        Case.of(3, 4, 5, dtype="int8", out_dtype="int32"),
        Case.of(3, 4, 5, dtype="float16"),
    ]
    for case in cases:
        (record,) = trials.measure(case, [subject(peer)], [1], suite.EFFORT, "any")
        assert (record.status, record.note) == ("ok", "")


def test_a_ratio_is_best_against_best_and_its_spread_is_by_round(record):
    ratio = Ratio.of(record("auto", 8, 30, 60, 40), record("numpy", 8, 40, 20, 20))
    assert ratio == pytest.approx((1.5, 0.75, 3))
    assert str(ratio) == "1.50 (0.75-3.00)"


def test_the_core_groups_share_a_geometric_mean_against_the_faster_peer(record):
    records = [
        record(name, side, rate, group=group)
        for group, side, rates in [("tiny", 8, (80, 10, 5)), ("large", 900, (40, 20, 80))]
        for name, rate in zip(("auto", "numpy", "torch"), rates, strict=True)
    ]
    text = summary.overall(suite.GROUPS, records)
    assert flat(text)[2:] == ["core 1 2 auto / numpy, torch 2.00 0.50 900x900x900"]


@pytest.mark.parametrize(
    ("group", "rates", "expected"),
    [
        ("scaling", [("packed", 1, 50), ("packed", 2, 90)], "1.80 (1.80-1.80)"),
        ("alternating", [("in turn", 2, 10), ("auto", 2, 60), ("numpy", 2, 60)], "3.00 (3.00"),
    ],
)
def test_a_study_has_its_own_column(record, group, rates, expected):
    records = [record(x, 64, rate, threads=threads, group=group) for x, threads, rate in rates]
    assert expected in summary.group_table(group, suite.GROUPS[group], records, hardware.describe())


def test_a_rate_above_the_peak_gives_no_share(record):
    records = [
        record(who, side, rate, group="squares")
        for side, rate in ((1024, 90), (2048, 250))
        for who in ("packed", "numpy")
    ]
    machine = hardware.describe()
    table = summary.group_table("squares", suite.GROUPS["squares"], records, machine)
    assert ("90%" in table, "250%" in table, "* above the measured" in table) == (True, False, True)
