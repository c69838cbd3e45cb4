"""Each threshold set is a minimum cut, on both sides of its breakpoint."""

import itertools

import numpy as np
import pytest

import minergy as mg
from minergy._finish import finish
from minergy.flow.parametric import thresholds
from tests.brute_force import edges_of, random_topology


def random_network(rng):
    topology, floats = random_topology(rng, 9), rng.random() < 0.4
    huge = rng.choice([0, 0, np.inf, 1e18])

    def draw(shape, share):
        values = rng.random(shape) * 5 if floats else rng.integers(0, 6, shape)
        return np.where(rng.random(shape) < share, huge, values) if huge else values

    capacity = draw(topology.edge_shape, rng.choice([0, 0.15]))
    reverse = capacity if rng.random() < 0.5 else draw(topology.edge_shape, 0)
    source, sink = draw(topology.shape, 0.1 * (huge == np.inf)), draw(topology.shape, 0.1 * (huge == np.inf))
    sink = np.where(source == np.inf, 0, sink)
    slopes = rng.integers(rng.integers(2), 4, topology.shape) * (0.3 if floats else 1)
    return mg.Network(topology, capacity=capacity, reverse=reverse, source=source, sink=sink), slopes


def cut_values(network, sides):
    values = np.where(sides, network.sink.ravel(), network.source.ravel()).sum(axis=1, dtype=float)
    capacity, reverse = network.capacity, network.reverse
    for index, p, q in edges_of(network.topology):
        values += np.where(sides[:, p] == sides[:, q], 0, np.where(sides[:, p], capacity[index], reverse[index]))
    return values


def test_threshold_sets_are_the_smallest_minimum_cuts():
    for seed in range(400):
        network, slopes = random_network(np.random.default_rng(seed))
        mask = network.topology.mask
        sides = np.array(list(itertools.product([False, True], repeat=slopes.size)))
        sides = sides if mask is None else sides[~sides[:, ~mask.ravel()].any(axis=1)]
        values = cut_values(network, sides)
        if values.min() == np.inf:
            with pytest.raises(mg.InfeasibleError):
                network.thresholds(slopes)
            continue
        found = network.thresholds(slopes).ravel()
        points = np.unique(found[abs(found) < 1e9])
        for level in (*points, *(points - 1e-6), *(points + 1e-6), -1000.1, 1000.1) if values.min() < 1e9 else ():
            costs = values + level * (sides @ slopes.ravel())
            best = sides[costs <= costs.min() + 1e-9]
            assert (best == (found > level)).all(axis=1).any(), seed
            assert level in points or np.array_equal(found > level, best.all(axis=0)), seed


@pytest.mark.parametrize("as_graph", [False, True])
def test_a_larger_network_agrees_with_single_cuts(as_graph):
    rng, topology = np.random.default_rng(0), mg.Grid((50, 70), 2)
    if as_graph:
        topology = mg.Graph(topology.size, np.c_[topology.edge_list()[1:]])
    capacity, source = rng.random(topology.edge_shape), rng.random(topology.shape) * 12
    slopes = rng.integers(0, 3, topology.shape)
    found = mg.Network(topology, capacity=capacity, source=source, sink=3).thresholds(slopes)
    points = np.unique(found[np.isfinite(found)])
    assert len(points) > 300
    for level in (points[1:] + points[:-1])[:: len(points) // 12] / 2:
        balance = source - 3 - level * slopes
        network = mg.Network(topology, capacity=capacity, source=balance.clip(0), sink=(-balance).clip(0))
        assert np.array_equal(network.solve().source_side, found > level)
    clipped = finish(thresholds(topology, capacity, capacity, source - 3, slopes, span=(1, 4)))
    assert clipped == pytest.approx(found.clip(1, 4), rel=1e-12)
    for scale in (2.0**60, 2.0**-60):
        network = mg.Network(topology, capacity=capacity * scale, source=source * scale, sink=3 * scale)
        assert np.array_equal(network.thresholds(slopes), found * scale)


def test_huge_seeds_and_edges_leave_small_costs_their_say():
    network = mg.Network(mg.Grid(4), capacity=[[1e-3, 1e18, 1e-3, 0]], source=[1e18, 4e-3, 0, 0], sink=[0, 0, 0, 1e18])
    assert network.thresholds() == pytest.approx([1e18, 2e-3, 2e-3, -1e18], rel=1e-12)


def test_a_huge_flow_in_one_group_leaves_the_others_their_precision():
    graph = mg.Graph(5, [(0, 1), (2, 3), (3, 4)])
    network = mg.Network(graph, capacity=[1e18, 1e-3, 1e-3], source=[4e18, 0, 9e-3, 4e-3, 0])
    assert network.thresholds() == pytest.approx([3e18, 1e18, 8e-3, 4e-3, 1e-3], rel=1e-12)


def test_no_nodes_and_bad_slopes():
    assert mg.Network(mg.Graph(0, []), capacity=1).thresholds().shape == (0,)
    assert mg.Network(mg.Grid((0, 3)), capacity=1).thresholds().shape == (0, 3)
    for slopes in ([1, -1], [1, np.nan], [1, np.inf], [1, 2, 3]):
        with pytest.raises(mg.InputError, match="slopes"):
            mg.Network(mg.Grid(2), capacity=1).thresholds(slopes)
