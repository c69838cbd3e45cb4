import numpy as np
import pytest

from minergy.topology.geometry import copies, distinct_pairs, sort_keys


@pytest.mark.parametrize("bits", [3, 56, 57, 63])
def test_keys_of_any_width_sort_stably(bits):
    rng = np.random.default_rng(0)
    keys = rng.choice(np.r_[rng.integers(2**bits - 1, size=9), 2**bits - 1], 100)
    ascending, order = sort_keys(keys)
    assert order.tolist() == sorted(range(100), key=keys.__getitem__)
    assert np.array_equal(ascending, keys[order])


def test_pairs_of_the_highest_nodes_stay_distinct():
    n = 2**31 - 2
    pairs, rows = distinct_pairs(np.int32([n - 1, 0, n - 2]), np.int32([n - 2, n - 1, n - 1]), n)
    assert (pairs.tolist(), rows.tolist()) == ([[0, n - 1], [n - 2, n - 1]], [1, 0, 1])


def test_copies_are_points_that_compare_equal():
    points = np.random.default_rng(1).choice([0.0, -0.0, 1.0, -1.0, 1e300, 5e-324], (200, 3))
    same = (points[:, None] == points).all(axis=2)
    firsts, ranks = copies(points)
    assert np.array_equal(firsts, same.argmax(axis=1))
    assert np.array_equal(ranks, np.tril(same, -1).sum(axis=1))
