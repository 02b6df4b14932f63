"""``gemm-tiers sweep``: what it covers, and that it times no wrong result."""

from contextlib import contextmanager, nullcontext

import numpy as np
import pytest

import tiers
from tiers.bench import timing
from tiers.bench.sweep import grid, race
from tiers.core.rules import DTYPE_NAMES


def test_it_covers_every_dtype_kind_and_layout():
    points = grid.select()
    assert {x.dtypes for x in points} >= {*DTYPE_NAMES, "bool", "uint8@float32"}
    assert {x.kind for x in points} == set(grid.KIND_NAMES)
    assert {x.layout for x in points} == set(grid.LAYOUTS)


@pytest.mark.parametrize("shapes", [((100_000,), (100_000, 5)), ((3000, 12, 12), (3000, 12, 1))])
def test_narrow_products_are_tried_in_every_dtype(shapes):
    assert {x.dtypes for x in grid.select() if x.shapes == shapes} == set(grid.DTYPES)


def test_random_shapes_have_integers_and_booleans_too(command, monkeypatch):
    seen = set()
    monkeypatch.setattr(race, "run", lambda points, *_: seen.update(x.dtypes for x in points) or [])
    command("sweep", "--random", 300)
    assert seen == set(grid.DTYPES)


@pytest.mark.parametrize(("seconds", "turns"), [(0.25, 1), (0.75, 3), (2.0, 6)])
def test_a_clear_win_gets_one_round_and_a_loss_twice_the_rounds(monkeypatch, seconds, turns):
    def time_block(call, *_):
        timed.append(ours := call.function.func is tiers.matmul)
        return seconds if ours else 1.0

    timed = []
    monkeypatch.setattr(timing, "time_block", time_block)
    monkeypatch.setattr(timing.Call, "first", lambda call: (call.function(), 9.0))
    point = grid.Point("given", grid.sizes(2, 2, 2), "int8")
    (outcome,) = race.run([point], tiers.matmul, nullcontext, threads=1, rounds=3)
    assert (outcome.ratio, timed.count(True), timed.count(False)) == (1 / seconds, turns, turns)


@pytest.mark.parametrize(
    ("layout", "a_strides", "b_strides"),
    [
        ("c", (4, 1), (3, 1)),
        ("fortran", (1, 2), (1, 4)),
        ("b.t", (4, 1), (1, 4)),
        ("strided", (8, 2), (6, 2)),
        ("reversed", (-4, -1), (-3, -1)),
        ("broadcast", (0, 1), (3, 1)),
    ],
)
def test_a_layout_is_what_its_name_says(layout, a_strides, b_strides):
    a, b = grid.Point("given", grid.sizes(2, 3, 4), "int8", layout).operands()
    assert (a.strides, b.strides) == (a_strides, b_strides)


def test_a_gram_product_shares_its_memory():
    a, b = grid.select(["gram"], ["float32"])[0].operands()
    assert b.base is a


def test_it_prints_the_worst_calls_and_the_mean(command):
    status, out, _ = command("sweep", "Tiny,", "--dtype", "bool", "int8@FP32", "--worst", 3)
    assert status == 0
    assert out.count(") @ (") == 3
    assert out.splitlines()[-1].split()[:2] == ["all", str(4 * 2 * len(grid.LAYOUTS))]


def test_random_shapes_follow_their_seed_and_options(command):
    assert grid.at_random(20, seed=1) == grid.at_random(20, seed=1) != grid.at_random(20, seed=2)
    points = grid.at_random(50, ["int8"], ["reversed"])
    assert {(point.dtypes, point.layout) for point in points} == {("int8", "reversed")}
    assert {point.kind for point in points} == {"single", "stacked"}
    status, text, _ = command("sweep", "--random", 3, "--seed", 4, "--rounds", 1)
    assert status == 0
    assert all(point.name in text for point in grid.at_random(3, grid.DTYPES, seed=4))


def test_a_loss_races_again_and_each_side_keeps_its_best_time(command, monkeypatch):
    times = {"int8": [(4, 1), (2, 3)], "int16": [(1, 8)]}

    def run(points, *_):
        return [race.Outcome(x, *times[x.dtypes].pop(0)) for x in points]

    monkeypatch.setattr(race, "run", run)
    _, out, _ = command("sweep", "--sizes", 5, "--dtype", "int8,int16", "--layouts", "c")
    assert out.splitlines()[-1].split() == ["all", "2", "1", "0.50", "2.00"]


def test_the_ratio_is_above_1_where_we_are_faster():
    assert race.Outcome(grid.PARTICULAR[0], ours=1.0, numpy=3.0).ratio == 3


@pytest.mark.parametrize(
    ("matmul", "words"),
    [
        (lambda a, b: a[:, 1:] @ b[1:], "25 of 25 elements differ"),
        (lambda a, b: a @ b * np.nan, "25 of 25 elements differ"),
        (lambda a, b: np.float64(a @ b), "it is float64 (5, 5), not float32"),
    ],
)
def test_a_wrong_result_is_named_and_not_timed(command, monkeypatch, matmul, words):
    monkeypatch.setattr(tiers, "matmul", matmul)
    status, out, _ = command("sweep", "--sizes", 5, "--dtype", "float32", "--layouts", "c")
    assert status == 1
    assert words in out
    assert "ratio" not in out


def test_with_accelerate_only_our_turns_are_inside_the_block(command, monkeypatch):
    inside, seen, matmul = [], [], np.matmul

    @contextmanager
    def accelerate():
        inside.append(True)
        yield
        inside.pop()

    monkeypatch.setattr(tiers, "accelerate", accelerate)
    monkeypatch.setattr(np, "matmul", lambda a, b: seen.append(bool(inside)) or matmul(a, b))
    status = command("sweep", "--sizes", 5, "--dtype", "int8", "--layouts", "c", "--accelerate")[0]
    assert (status, seen[:4]) == (0, [True, False, False, True])


def test_calls_that_a_tier_does_not_take_are_left_out(command):
    _, out, _ = command("sweep", "--sizes", 5, "--dtype", "int8,float64", "--tier", "blas")
    assert "float64" in out
    assert "int8" not in out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["huge"], "unknown kind 'huge'"),
        (["--dtype", "int8@float8"], "no dtype 'float8'"),
        (["--layouts", "z"], "unknown layout 'z'"),
        (["tiny", "--sizes", 3], "give only one"),
        (["mask", "--dtype", "int8"], "no call of that kind"),
        (["tiny", "--tier", "fast"], "unknown tier"),
        (["tiny", "--dtype", "int8", "--tier", "blas"], "takes none"),
        (["--accelerate", "--tier", "blas"], "not allowed with"),
        (["--rounds", 0], "from 1"),
        (["--random", 0], "from 1"),
        (["tiny", "--random", 5], "give only one"),
    ],
)
def test_a_mistake_is_named(refusal, words, cause):
    assert cause in refusal("sweep", *words)
