"""Results whose memory is used again are still arrays like any other."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tiers
from tiers.testing.litter import littered

handler_of = np._core.multiarray.get_handler_name


@pytest.fixture(autouse=True)
def recycling(monkeypatch):
    monkeypatch.setattr("tiers.core.arrays.RECYCLES", True)


def filled(value, rows=300):
    return tiers.gemm(np.full((rows, 1), float(value)), np.ones((1, 300)))


def test_a_freed_result_gives_its_memory_to_the_next_of_its_size():
    address = filled(1).ctypes.data
    others = [np.ones((300, 300)), filled(2, 301)]
    assert filled(3).ctypes.data == address
    assert [handler_of(x) for x in others] == ["default_allocator", "gemm_tiers"]


def test_live_results_never_share_memory(rng):
    live = {}
    for value in range(200):
        live[value] = filled(value, rng.choice([150, 300, 9000], p=[0.45, 0.45, 0.1]))
        if len(live) > 12:
            for gone in rng.choice(list(live), 10, replace=False):
                result = live.pop(gone)
                assert result.min() == result.max() == gone


def test_a_result_owns_its_memory_and_can_be_resized():
    result = filled(7)
    assert result.flags.owndata
    result.resize(400, 300, refcheck=False)
    assert_array_equal(result[299:301, 0], [7, 0])


def test_the_users_allocator_is_respected():
    with littered(1):
        assert handler_of(filled(1)) == "littered"


def test_a_result_that_cannot_be_allocated_leaves_numpys_allocator_in_place():
    column = np.broadcast_to(1.0, (1 << 28, 1))
    with pytest.raises(MemoryError):
        tiers.gemm(column, column.T)
    assert handler_of() == "default_allocator"
