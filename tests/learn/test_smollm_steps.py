"""The compiled steps use bare addresses, so they must refuse every array that does not fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tiers.learn.smollm.steps import normalize, softmax, split_heads


def ones(*shape):
    return np.ones(shape, np.float32)


def test_softmax_survives_large_scores_and_hides_later_tokens():
    scores = np.float32([[[1e4, 1e4, np.nan], [-1e4, -1e4, -1e4]]])
    softmax(scores, 2)
    assert_allclose(scores, [[[1 / 2, 1 / 2, 0], [1 / 3, 1 / 3, 1 / 3]]], rtol=1e-6)


def test_split_heads_writes_only_the_places_of_the_new_tokens():
    cache, quarter_turn = np.zeros((2, 3, 2), np.float32), np.float32([[0, 1]])
    queries = split_heads(np.float32([[1, 2, 3, 4, 5, 6]]), quarter_turn, cache, 1)
    assert queries.tolist() == [[[-2, 1]]]
    assert cache.tolist() == [[[0, 0], [-4, 3], [0, 0]], [[0, 0], [5, 6], [0, 0]]]


@pytest.mark.parametrize(
    ("step", "args", "error", "message"),
    [
        (normalize, (np.ones((1, 4)), ones(4), 0), TypeError, "float32"),
        (normalize, (None, ones(4), 0), TypeError, "float32"),
        (normalize, (ones(4), ones(4), 0), TypeError, "2 axes"),
        (normalize, (ones(4, 2).T, ones(4), 0), ValueError, "contiguous"),
        (normalize, (ones(1, 4), ones(3), 0), ValueError, "3 gains for 4"),
        (split_heads, (ones(2, 6), ones(1, 2), ones(2, 3, 2), 0), ValueError, "a turn"),
        (split_heads, (ones(1, 9), ones(1, 3), ones(2, 3, 3), 0), ValueError, "a turn"),
        (split_heads, (ones(2, 6), ones(2, 2), ones(2, 3, 2), 2), ValueError, "no room"),
        (split_heads, (ones(1, 6), ones(1, 2), ones(2, 3, 2), -1), ValueError, "no room"),
        (split_heads, (ones(1, 6), ones(1, 2), ones(0, 3, 2), 0), ValueError, "no room"),
        (split_heads, (ones(1, 4), ones(1, 2), ones(2, 3, 2), 0), ValueError, "equal groups"),
        (split_heads, (ones(1, 7), ones(1, 2), ones(2, 3, 2), 0), ValueError, "equal groups"),
        (softmax, (ones(1, 3, 2), 3), ValueError, "cannot hold"),
        (softmax, (ones(1, 3, 2), 0), ValueError, "cannot hold"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(step, args, error, message):
    with pytest.raises(error, match=message):
        step(*args)
