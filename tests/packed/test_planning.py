"""`planning` forces a path, switches paths off, and plans for any CPU's record."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import tiers
from packed.kernels import (
    VARIANTS,
    assert_writes_only_the_product,
    built,
    explain_on,
    whole_numbers,
)
from tiers.bench.suite import CORE
from tiers.packed import PATHS, planning
from tiers.packed.cpus import RECORDS, record_for

PINNED = Path(__file__).with_name("plans.txt")
# The emulated variant that has the tiles of each record's instruction set.
TILES = {"zen3": "avx2, emulated", "default": "avx2, emulated", "neoverse": "neon, emulated"}
TILES["apple"] = TILES["neoverse"]
ROW, WEIGHTS = np.ones((1, 4096), "float32"), np.empty((4096, 4096), "float32")


def plans(record):
    for case in (case for group in CORE.values() for case in group.cases):
        a, b = (
            np.empty(shape, "float32") if layout == "N" else np.empty(shape, "float32").mT.copy().mT
            for shape, layout in zip((case.a_shape, case.b_shape), case.layouts, strict=True)
        )
        with planning(cpu=record):
            plan = explain_on(built(TILES.get(record, "emulated")), a, b, threads=1)
        yield f"{record:9} {case.name:44} {plan.path:12} {plan.kernel}"


def test_each_record_plans_the_suite_as_pinned(request):
    lines = [line for record in RECORDS for line in plans(record)]
    if request.config.getoption("--pin-plans"):
        PINNED.write_text("\n".join(lines) + "\n")
    assert lines == PINNED.read_text().splitlines()


def test_explain_names_the_kernel_and_why_each_earlier_path_declined():
    plan = tiers.explain(ROW, WEIGHTS, tier="packed")
    assert (plan.path, plan.kernel) == ("row streams", "row_streams<float32>")
    assert plan.kernel in str(plan)
    assert tuple(plan.declined) == PATHS[: PATHS.index("row streams")]
    assert plan.declined["scalars"] == "it has more than a few terms"
    assert pickle.loads(pickle.dumps(plan)).declined == plan.declined


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_tall_a_is_prefetched_only_from_beyond_l3(variant, dtype):
    a, kernels = whole_numbers((203, 70), dtype, 0), {}
    for l3 in (1 << 15, 1 << 20):
        with planning(cpu=RECORDS["default"]._replace(l2=1 << 14, l3=l3), without="overlap"):
            for n in (4, 7, 8, 10, 16, 31, 70):
                b = whole_numbers((70, n), dtype, n)
                assert_writes_only_the_product(variant, a, b)
                kernels.setdefault(l3, set()).add(explain_on(variant, a, b).kernel)
    assert kernels[1 << 15] - kernels[1 << 20] == {
        f"fetching_{name}<{dtype}>" for name in ("strips", "tile")
    }


def test_overlap_leaves_many_rows_by_a_far_b_to_packing_if_the_record_follows_few_rows():
    a, b = np.empty((128, 768)), np.empty((768, 3072))
    with planning(cpu="sapphire"):
        assert [explain_on("portable", x, b).path for x in (a, a[:64])] == ["packed", "overlap"]
        assert explain_on("portable", a, b[:, :100]).path == "overlap"
    with planning(cpu=RECORDS["sapphire"]._replace(followed_rows=0)):
        assert explain_on("portable", a, b).path == "overlap"


def test_one_row_reads_a_stack_of_small_matrices_in_order_if_no_cache_holds_it():
    a, b = np.empty((4000, 1, 41), "complex64"), np.empty((4000, 41, 8), "complex64")
    assert tiers.explain(a, b, tier="packed").path == "few rows"
    assert tiers.explain(a[:100], b[:100], tier="packed").path == "row streams"


def test_a_path_that_is_switched_off_gives_way_to_the_next_until_the_block_ends():
    with planning(without="row streams"):
        plan = tiers.explain(ROW, WEIGHTS, tier="packed")
        assert (plan.path, plan.declined["row streams"]) == ("few rows", "it is switched off")
        with planning(without=["few rows"]):
            assert tiers.explain(ROW, WEIGHTS, tier="packed").path == "packed"
    assert tiers.explain(ROW, WEIGHTS, tier="packed").path == "row streams"


def test_a_forced_path_leaves_what_it_cannot_compute_to_the_others():
    with planning(force="dots"):
        assert tiers.explain(ROW, WEIGHTS, tier="packed").path == "dots"
        assert tiers.explain(ROW, WEIGHTS, reproducible=True).path == "packed"


def test_a_call_with_no_path_left_is_refused():
    with planning(without=PATHS), pytest.raises(tiers.UnsupportedError, match="switched off"):
        tiers.gemm([[1]], [[1]])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"force": "dotz"}, "unknown path 'dotz'. Choose from scalars, "),
        ({"without": ["dots", "x"]}, "unknown path 'x'"),
        ({"cpu": "zen9"}, "unknown CPU record 'zen9'. Choose from .*zen3, "),
        ({"cpu": RECORDS["zen3"]._replace(l1=0)}, "caches of 4096 bytes"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(ValueError, match=message), planning(**settings):
        pass


@pytest.mark.parametrize(
    ("vendor", "family", "model", "name"),
    [
        ("amd", 25, 1, "zen3"),
        ("amd", 25, 0x61, "zen4"),
        ("amd", 26, 2, "zen5"),
        ("amd", 23, 0x31, "default"),
        ("intel", 6, 85, "skylake"),
        ("intel", 6, 207, "sapphire"),
        ("intel", 6, 151, "default"),
        ("arm", 0, 0, "neoverse"),
        ("apple", 0, 0, "apple"),
        ("", 0, 0, "default"),
    ],
)
def test_a_record_is_chosen_by_vendor_and_model(vendor, family, model, name):
    record = record_for(vendor, family, model, True, (0, 3 << 20, 0))
    assert record == RECORDS[name]._replace(uneven=True, l2=3 << 20)
