"""Parametric cuts against single ones, and exact total variation by its conditions of optimality."""

import numpy as np

import minergy as mg
from tests.campaign.awkward import disguised, inside, larger_graph, larger_grid, pick, small_topology, unmodified
from tests.campaign.exact import BITS, as_number, in_units
from tests.campaign.networks import all_cuts, new_network, random_arrays, random_numbers


def _levels(rng, found):
    """Some levels between the breakpoints, and beyond them."""
    points = np.unique(found[np.isfinite(found)])
    if not points.size:
        return [0.0]
    reach = abs(points).max() or 1
    return rng.permutation([*(points[1:] + points[:-1]) / 2, points[0] - reach, points[-1] + reach, 0])[:5].tolist()


def _slopes(rng, topology):
    slopes = pick(rng, 1, rng.integers(0, 4, topology.shape), rng.uniform(0.1, 3, topology.shape))
    return np.asarray(slopes * pick(rng, 1, 1, 2.0 ** rng.integers(-30, 31)))


def small(rng):
    topology = small_topology(rng, 7)
    arrays, slopes = random_arrays(rng, topology, random_numbers(rng, topology.degree)), _slopes(rng, topology)
    (network, given), (sides, values) = new_network(rng, topology, arrays), all_cuts(topology, arrays)
    try:
        with unmodified(slopes, *given):
            found = network.thresholds(slopes).ravel()
    except mg.InfeasibleError:
        assert as_number(values.min()) == np.inf, "a feasible network is called infeasible"
        return "refused"
    rates = sides @ in_units(np.broadcast_to(slopes, topology.shape)).ravel()
    for level in _levels(rng, found):
        charges = rates * in_units(level).item() >> BITS
        costs, (row,) = values + charges, np.flatnonzero((sides == (found > level)).all(axis=1))
        size = values[costs.argmin()] + abs(charges).max()
        assert (costs[row] - costs.min()) * 10**9 <= size, f"the side at {level} is no minimum cut"
    return None


def _check_level(network, slopes, found, level):
    """The set above the level is a minimum cut of the network at that level."""
    topology, real, shift = network.topology, inside(network.topology), level * slopes
    source, sink = network.source + np.maximum(-shift, 0), network.sink + np.maximum(shift, 0)
    least = mg.Network(topology, capacity=network.capacity, reverse=network.reverse, source=source, sink=sink).solve()
    (slots, tails, heads), side = topology.edge_list(), (found > level).ravel()
    value = np.where(found > level, sink, source)[real].sum()
    for limits, severed in (
        (network.capacity, side[tails] > side[heads]),
        (network.reverse, side[tails] < side[heads]),
    ):
        value += limits.ravel()[slots[severed]].sum(dtype=float)
    assert value <= least.value * (1 + 1e-8) + 1e-9 * abs(shift * real).sum(), f"{value} at {level}, not {least}"


def larger(rng):
    topology = pick(rng, larger_grid, larger_graph)(rng, pick(rng, 40, 200, 1500))
    arrays, slopes = random_arrays(rng, topology, random_numbers(rng, topology.degree)), _slopes(rng, topology)
    network, _ = new_network(rng, topology, arrays)
    try:
        found = network.thresholds(slopes, threads=1)
    except mg.InfeasibleError:
        return "refused"
    assert np.array_equal(found, network.thresholds(slopes, threads=2))
    for level in _levels(rng, found):
        _check_level(network, slopes, found, level)
    return None


def total_variation(rng):
    """x is the minimiser iff a flow within the weights, full wherever x jumps, carries image - x away."""
    topology = pick(rng, small_topology, small_topology, larger_grid, larger_graph)(rng, pick(rng, 12, 12, 150))
    scale, real = pick(rng, 1, 1, 2.0 ** rng.integers(-60, 61)), inside(topology)
    image = (
        pick(rng, rng.integers(0, pick(rng, 3, 256, 2**16), topology.shape), rng.normal(size=topology.shape)) * scale
    )
    spread = float(abs(image).max()) or 1
    weight = rng.integers(0, 5, pick(rng, (), topology.edge_shape)) * spread * 2.0 ** pick(rng, -30, -6, -4, -2, 40)
    known = rng.random(topology.shape) < 0.7 if rng.random() < 0.25 else np.ones(topology.shape, bool)
    known.reshape(-1)[real.argmax()] = True
    given = disguised(rng, image, real & known), disguised(rng, weight, topology.edge_mask())
    with unmodified(*given, known):
        x = mg.denoise_tv(*given, topology=topology, known=known)
    slack = spread * (1e-6 if x.dtype == np.float32 else 1e-9)
    x, (slots, tails, heads) = np.where(real, x, np.float64(0)).ravel(), topology.edge_list()
    limits, jumps = np.broadcast_to(weight, topology.edge_shape).ravel()[slots], x[tails] - x[heads]
    forced = np.where(abs(jumps) > slack, limits * np.sign(jumps), 0)
    left = (image.ravel() - x) * (real & known).ravel()
    left += np.bincount(heads, forced, x.size) - np.bincount(tails, forced, x.size)
    graph, free = mg.Graph(x.size, np.c_[tails, heads]), np.where(forced, 0, limits)
    carried = mg.Network(graph, capacity=free, source=left.clip(0), sink=(-left).clip(0)).solve().value
    assert abs(left).sum() - 2 * carried <= slack * x.size, "no flow proves this optimal"
