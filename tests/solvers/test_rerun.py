import itertools

import numpy as np
import pytest

import minergy as mg
from tests.campaign.exact import Truth

METHODS = [("auto", 2), ("cut", 2), ("qpbo", 2), ("layered", 4), ("closure", 4), ("coarse-to-fine", 4)]


def levelled(model):
    return model.replace(unary=model.unary - mg.minimize(model, "layered").energy / model.topology.size)


@pytest.mark.parametrize(("method", "labels"), METHODS)
@pytest.mark.parametrize("heavy", [1e3, 1e6, 1e9, np.inf])
def test_ties_at_an_energy_of_zero_are_proven_beside_heavy_weights(method, labels, heavy):
    rng, grid = np.random.default_rng(0), mg.Grid((30, 30))
    weights = np.where(rng.random(grid.edge_shape) < 0.02, heavy, rng.integers(0, 6, grid.edge_shape) / 10)
    model = levelled(mg.Model(grid, rng.normal(size=(30, 30, labels)).round(1), mg.Linear(), weights))
    assert mg.minimize(model, method).status == "optimal"


@pytest.mark.parametrize("method", ["auto", "cut", "qpbo", "layered"])
def test_an_empty_segmentation_is_proven_despite_a_tiny_gain(method):
    logits = np.random.default_rng(0).normal(3, 1, (40, 40))
    logits[5, 5] = -1e-9
    result = mg.minimize(mg.Model(mg.Grid((40, 40)), np.stack([0 * logits, logits], -1), weights=2.1), method)
    assert (result.status, result.energy) == ("optimal", 0)


@pytest.mark.parametrize("method", ["auto", "cut", "qpbo", "layered", "combilp"])
def test_a_cap_that_is_worth_paying_proves_nothing_wrong(method):
    unary = [[0, np.inf], *[[0.1, -0.1]] * 100, [-10, np.inf], [0, -1e-12]]
    chain = mg.Graph(len(unary), np.c_[:100, 1:101])
    result = mg.minimize(mg.Model(chain, unary, weights=1e9), method)
    assert not result.labels[:-1].any()
    assert result.labels[-1] == 1 or not result.proven[-1]


@pytest.mark.parametrize("probe", [0, 2])
def test_roof_duality_proves_as_much_when_the_optimum_is_zero(probe):
    partial = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        graph = mg.Graph(10, np.argwhere(np.tri(10, k=-1)))
        unary = np.c_[np.zeros(10), rng.random(10) * rng.choice([0.1, 0.1, 0.1, 20], 10)]
        model = mg.Model(graph, unary, weights=rng.normal(-1, 0.5, 45))
        unary = np.r_[unary[:9], unary[9:] - float(Truth(model).optimum)]
        level, raised = (mg.minimize(model.replace(unary=unary + rise), mg.Qpbo(probe=probe)) for rise in (0, 99))
        assert np.array_equal(level.proven, raised.proven)
        assert (Truth(model).optima == level.labels)[:, level.proven].all()
        partial += 0 < level.proven.sum() < 10
    assert partial >= 5


@pytest.mark.parametrize(("dtype", "gain"), [(np.float32, 1e4), (np.float64, 1e7)])
def test_a_real_gap_within_the_tolerance_does_not_use_up_the_time_limit(dtype, gain):
    rng, core = np.random.default_rng(0), np.argwhere(np.tri(70, k=-1))
    unary, weights = np.tile([-gain, 0], (3000, 1)), np.r_[rng.normal(size=len(core)) / 10, gain / 4, 100 * gain]
    unary[:70], unary[70] = rng.normal(size=(70, 2)) / 10, (0, -gain)
    model = mg.Model(mg.Graph(3000, [*core, (70, 71), (72, 73)]), unary.astype(dtype), weights=weights.astype(dtype))
    init, calls = mg.minimize(model, "anneal").labels, itertools.count()
    result = mg.minimize(model, init=init, time_limit=1e6, callback=lambda _: next(calls) > 2000)
    assert result.status == "converged"


@pytest.mark.parametrize("seed", range(4))
def test_labels_that_only_rounding_keeps_from_a_proof_are_not_refused_for_memory(seed):
    rng, grid = np.random.default_rng(seed), mg.Grid((30, 30))
    weights = np.where(rng.random(grid.edge_shape) < 0.02, 1e6, rng.random(grid.edge_shape))
    model = levelled(mg.Model(grid, rng.normal(size=(30, 30, 2)), mg.Linear(), weights))
    assert mg.minimize(model, "coarse-to-fine", memory_limit=4e5).energy == pytest.approx(0, abs=1e-9)
