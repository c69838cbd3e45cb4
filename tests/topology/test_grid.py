import pickle

import numpy as np
import pytest

import minergy as mg
from tests.brute_force import edges_of, random_topology


@pytest.mark.parametrize(
    ("ndim", "connectivity", "degree"), [(1, 1, 2), (2, 1, 4), (2, 2, 8), (3, 1, 6), (3, 2, 18), (3, 3, 26)]
)
def test_connectivity_is_that_of_scikit_image(ndim, connectivity, degree):
    offsets = mg.Grid((3,) * ndim, connectivity).offsets
    both_ways = {tuple(row) for row in np.r_[offsets, -offsets].tolist()}
    assert len(both_ways) == 2 * len(offsets) == degree
    assert all(max(map(abs, row)) == 1 and sum(map(abs, row)) <= connectivity for row in both_ways)


def test_lists_and_blocks_give_the_edges_of_the_definition():
    for seed in range(200):
        topology = pickle.loads(pickle.dumps(random_topology(np.random.default_rng(seed), 40)))
        expected = sorted((int(np.ravel_multi_index(i, topology.edge_shape)), p, q) for i, p, q in edges_of(topology))
        assert list(zip(*topology.edge_list(), strict=True)) == expected
        sites, slots = (np.arange(np.prod(shape)).reshape(shape) for shape in (topology.shape, topology.edge_shape))
        found = []
        for block in topology.edge_blocks(1 + seed % 7):
            rows = np.stack([slots[block.slots], sites[block.tails], sites[block.heads]], axis=-1)
            assert rows.size <= 3 * (1 + seed % 7)
            found += map(tuple, rows.reshape(-1, 3) if block.real is None else rows[block.real])
        assert sorted(found) == expected


@pytest.mark.parametrize(("arguments", "message"), [
    ({"shape": (3, -1)}, "shape"),
    ({"shape": (2.5, 3)}, "shape"),
    ({"shape": ()}, "shape"),
    ({"connectivity": 8}, "from 1 .* to 2"),
    ({"offsets": [[0, 0]]}, r"offsets\[0\]"),
    ({"offsets": [[1, 0, 0]]}, r"\(K, 2\)"),
    ({"offsets": [[0.5, 1]]}, "whole number"),
    ({"spacing": (1, 0)}, r"spacing\[1\] is 0"),
    ({"spacing": (1, 1, 1)}, r"shape \(2,\)"),
    ({"mask": np.ones((3, 2))}, r"shape \(2, 3\)"),
    ({"shape": (2,) * 20, "connectivity": 20}, "at most"),
])  # fmt: skip
def test_bad_grids_are_refused(arguments, message):
    with pytest.raises(mg.InputError, match=message):
        mg.Grid(**{"shape": (2, 3), **arguments})


@pytest.mark.parametrize(
    ("n", "edges"), [(3, [(0, 3)]), (3, [(-1, 0)]), (3, [0, 1, 2]), (-1, []), (10**12, []), (3, [(0, np.nan)])]
)
def test_bad_graphs_are_refused(n, edges):
    with pytest.raises(mg.InputError):
        mg.Graph(n, edges)


def test_a_count_of_neighbours_is_translated():
    with pytest.raises(mg.InputError, match=r"from 1 .* to 2 .* 4 to 8 neighbours"):
        mg.Grid((5, 5), connectivity=8)
