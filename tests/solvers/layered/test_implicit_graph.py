import tracemalloc

import numpy as np
import pytest

import minergy as mg
from minergy._finish import finish
from minergy._run import SERIAL
from minergy.solvers.layered import coarse_to_fine
from minergy.solvers.layered.cells import label_ranges
from minergy.solvers.layered.implicit_graph import ImplicitGraph, implicit_format
from minergy.solvers.layered.messages import Doubt
from tests.brute_force import random_topology
from tests.submodular_models import check_exact, stereo_like, submodular_model


def convex_model(seed):
    """Too large for brute force, with ties, holes, fixed labels, and priors that are flat or not 0 at the bottom."""
    rng = np.random.default_rng(seed)
    count = int(rng.choice([2, 3, 9, 20, 33]))
    topology = random_topology(rng, 60)
    unary = rng.integers(-3, rng.choice([0, 40, 3000]), (*topology.shape, count))
    spared = rng.integers(0, count, topology.shape)
    if seed % 3 == 0:
        unary = np.where((rng.random(unary.shape) < 0.4) & (np.arange(count) != spared[..., None]), np.inf, unary)
    profile = rng.integers(0, 2, count).cumsum().cumsum() - 2
    pairwise = [mg.Linear(), mg.Quadratic(), profile[mg.Linear().table(count)]][rng.integers(3)]
    weights = rng.integers(0, rng.choice([3, 30, 10**7]), topology.edge_shape)
    fixed = np.where(rng.random(topology.shape) < 0.1, spared, -1) if seed % 4 == 0 else None
    return mg.Model(topology, unary, pairwise, weights, fixed=fixed)


def test_it_finds_the_lowest_optimum_and_no_bound_exceeds_it():
    for seed in range(120):
        model = convex_model(seed)
        result, exact = mg.minimize(model, "coarse-to-fine"), mg.minimize(model, "layered")
        assert (result.status, result.solver, result.energy) == ("optimal", "coarse-to-fine", exact.energy)
        assert np.array_equal(result.labels, exact.labels)
        assert all(progress.bound <= exact.energy for progress in result.history)


@pytest.mark.parametrize("sweeps", [False, True])
def test_cutting_in_every_round_raises_the_bound_to_the_optimum(sweeps):
    """The flow must be right from any start, and not only when messages have left it little to do."""
    for seed in range(60):
        model = convex_model(seed).refreshed()
        if not model.topology.size:
            continue
        graph, bounds = ImplicitGraph(model, implicit_format(model), *label_ranges(model), SERIAL), []
        while not bounds or graph.doubts:
            finish(graph.halve())
            if sweeps:
                finish(graph.pass_messages(Doubt(0.0, 0)))
                bounds.append(graph.bound(graph.gain))
            finish(graph.cut())
            bounds.append(graph.bound(graph.gain))
        exact = mg.minimize(model, "layered")
        assert bounds == sorted(bounds)
        assert bounds[-1] == exact.energy
        assert np.array_equal(model.masked(graph.labels), exact.labels)


def test_a_cut_that_comes_too_early_is_followed_by_more_rounds(monkeypatch):
    monkeypatch.setattr(coarse_to_fine, "_MARGIN", 0.0)
    monkeypatch.setattr(coarse_to_fine, "_STALLED", 1.0)
    for seed in range(150, 250):
        check_exact(submodular_model(seed), "coarse-to-fine")
    model = stereo_like((16, 16), 16, mg.Quadratic(), 3)
    assert np.array_equal(mg.minimize(model, "coarse-to-fine").labels, mg.minimize(model, "layered").labels)


def test_a_stiff_prior_on_a_random_graph_goes_over_to_cuts_with_arcs():
    rng, profile = np.random.default_rng(0), np.arange(40) * np.arange(3, 43) // 2
    graph = mg.Graph(200, rng.integers(0, 200, (400, 2)))
    model = mg.Model(graph, rng.integers(0, 2500, (200, 40)), profile[mg.Linear().table(40)], 40)
    result = mg.minimize(model, "coarse-to-fine")
    assert (result.status, result.solver, len(result.history) < 300) == ("optimal", "coarse-to-fine", True)
    assert np.array_equal(result.labels, mg.minimize(model, "layered").labels)


@pytest.mark.parametrize("heavy", [1.0, 1e9, 1e25])
@pytest.mark.parametrize("unit", [1e-200, 0.37])
def test_floats_keep_their_precision_beside_a_huge_weight(heavy, unit):
    model = stereo_like((6, 7), 12, mg.Quadratic(), 1)
    weights = np.full(model.topology.edge_shape, 1.3)
    weights[0, 2, 3] *= heavy
    model = model.replace(unary=model.unary * unit, weights=weights * unit)
    result, exact = mg.minimize(model, "coarse-to-fine"), mg.minimize(model, "layered")
    assert result.status == "optimal"
    assert result.energy == pytest.approx(exact.energy, rel=1e-9, abs=0)
    assert result.bound <= exact.energy


def test_ties_among_many_labels_leave_most_of_them_grouped():
    model = mg.Model(mg.Grid((4, 4)), np.zeros((4, 4, 300), np.int32), mg.Quadratic())
    result = mg.minimize(model, "coarse-to-fine", memory_limit=3e5)
    assert (result.status, result.solver, result.labels.max()) == ("optimal", "coarse-to-fine", 0)


def test_it_keeps_to_a_limit_that_the_layered_graph_exceeds():
    model, limit = stereo_like((70, 70), 21, mg.Quadratic(), 1), 550 * 70 * 70
    exact = mg.minimize(model, "layered")
    mg.minimize(stereo_like((5, 5), 21, mg.Quadratic(), 1), "coarse-to-fine")  # compiles
    with pytest.raises(mg.TooLargeError):
        mg.minimize(model, "layered", memory_limit=limit)
    tracemalloc.start()
    result = mg.minimize(model, "coarse-to-fine", memory_limit=limit)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result.solver, peak <= limit) == ("coarse-to-fine", True)
    assert np.array_equal(result.labels, exact.labels)
