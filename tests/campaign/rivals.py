"""Problems beyond brute force, against the peers. Those take whole numbers of moderate size."""

import numpy as np

import minergy as mg
from tests.campaign.awkward import inside, larger_graph, larger_grid, pick
from tests.campaign.networks import EDGES, TERMINALS, larger_topology, new_network, random_arrays
from tests.campaign.peers import ask
from tests.campaign.solvers import check_alone, random_solver


def max_flow(peer, rng):
    topology, top = larger_topology(rng, rng.random() < 0.5), pick(rng, 2, 10, 4000)
    arrays = random_arrays(rng, topology, lambda shape: rng.integers(0, top, shape))
    arrays = {name: np.minimum(values, 2**15) for name, values in arrays.items()}
    slots, tails, heads = topology.edge_list()
    edges, terminals = (
        (arrays[x].ravel()[slots] for x in EDGES),
        ((arrays[x] * inside(topology)).ravel() for x in TERMINALS),
    )
    if (value := ask(peer, tails, heads, *edges, *terminals)) is None:
        return "skipped"
    assert new_network(rng, topology, arrays)[0].solve().value == value
    return None


def _frustrated(rng, sites, count):
    """A model with a table for each edge, and the same as arrays. No two edges share both ends."""
    topology = pick(rng, larger_grid, larger_graph)(rng, sites)
    slots, tails, heads = topology.edge_list()
    once = np.unique(np.sort(np.c_[tails, heads]), axis=0, return_index=True)[1]
    once = once[tails[once] != heads[once]]
    top = pick(rng, 3, 50)
    unary = rng.integers(0, top * pick(rng, 1, 3), (*topology.shape, count)) * inside(topology)[..., None]
    tables = rng.integers(0, top, (len(once), count, count))
    tables += top // 2 * (1 - np.eye(count, dtype=int)) * (rng.random((len(once), 1, 1)) < rng.random())
    pairwise = np.zeros((*topology.edge_shape, count, count), int)
    pairwise.reshape(-1, count, count)[slots[once]] = tables
    return mg.Model(topology, unary, pairwise), (unary.reshape(-1, count), tails[once], heads[once], tables)


def roof_duality(rng):
    """The strongly persistent labels are unique, and weak persistency and probing only add to them."""
    model, arrays = _frustrated(rng, pick(rng, 30, 200, 1000), 2)
    if (labels := ask("thinqpbo", *arrays)) is None:
        return "skipped"
    labels = labels.reshape(model.topology.shape)
    strong = mg.minimize(model, mg.Qpbo(weak=False))
    if mg.MinCut().obstacle(model) is None:  # the peer then breaks ties as well
        assert model.energy(np.maximum(labels, 0)) == strong.bound == mg.minimize(model, mg.Qpbo()).energy
        assert (strong.labels == labels)[strong.proven].all() or strong.status == "optimal"
        return None
    assert strong.status == "optimal" or np.array_equal(strong.proven, labels >= 0)
    for result in (strong, mg.minimize(model, mg.Qpbo(probe=int(labels.size < 300)))):
        check_alone(model, result)
        assert (result.proven & (result.labels == labels))[labels >= 0].all() or strong.status == "optimal"
        assert strong.bound <= result.bound <= strong.energy
    return None


def optimum(rng):
    model, arrays = _frustrated(rng, pick(rng, 12, 20, 30), pick(rng, 2, 2, 3, 4))
    if (labels := ask("pytoulbar2", *arrays)) is None:
        return "skipped"
    least = model.energy(labels.reshape(model.topology.shape))
    for name in ("auto", *rng.permutation(mg.applicable(model))[:3]):
        if (solver := random_solver(rng, name)).obstacle(model) is None:
            result = mg.minimize(model, solver)
            check_alone(model, result)
            assert result.bound <= least <= result.energy, f"{result!r} contradicts {least}"
            assert result.status != "optimal" or result.energy == least, f"{result!r} misses {least}"
    return None
