"""`auto` on Potts models whose labels are all alike."""

import numpy as np
import pytest

import minergy as mg
from minergy.solvers.multicut.potts import is_multicut
from tests.solvers.multicut.test_solver import noisy_grid


@pytest.mark.parametrize(("labels", "scale"), [(8, 1.5), (400, 1.5), (8, 2)])
def test_enough_labels_give_the_optimum_of_the_multicut(labels, scale):
    grid, costs = noisy_grid((14, 14))
    grid, costs = mg.Grid(grid.shape, 2, mask=costs[0] > -1), np.rint(10 * costs).astype(int)
    unary = np.broadcast_to(np.arange(14)[:, None], (*grid.shape, labels))
    result = mg.minimize(mg.Model(grid, unary, scale * (1 - np.eye(labels, dtype=int)), costs))
    optimum = scale * mg.multicut(grid, costs, tolerance=0).energy + unary[grid.mask, 0].sum()
    assert (result.status, result.solver, result.energy) == ("optimal", "multicut", pytest.approx(optimum))


@pytest.mark.parametrize("huge", [1e9, 1e18])
def test_a_huge_repulsion_that_inf_rules_out_changes_nothing(huge):
    rng = np.random.default_rng(0)
    edges = np.concatenate([[(0, 1), (1, 2), (0, 2)], np.transpose(np.triu_indices(24, 1))[rng.random(276) < 0.5]])
    graph, costs = mg.Graph(24, edges), np.append([np.inf, np.inf, 0], rng.normal(size=len(edges) - 3) / 1000)
    optimum, costs[2] = mg.multicut(graph, costs, tolerance=0).energy, -huge
    result = mg.minimize(mg.Model(graph, np.zeros((24, 24)), weights=costs), tolerance=0)
    assert (result.status, result.solver) == ("optimal", "multicut")
    assert result.energy == pytest.approx(optimum, rel=1e-9) == result.bound


def test_too_few_labels_prove_nothing_false():
    """Twelve nodes that all repel, of which six labels leave six pairs together."""
    model = mg.Model(mg.Graph(12, np.transpose(np.triu_indices(12, 1))), np.zeros((12, 6), int), weights=-1)
    result = mg.minimize(model, callback=lambda progress: progress.energy <= -60)
    assert result.bound <= result.energy == -60


def test_only_alike_labels_make_a_multicut():
    model = mg.Model(mg.Grid(9), np.zeros((9, 9)), weights=-1)
    assert is_multicut(model)
    for change in (
        {"unary": np.eye(9)},
        {"fixed": np.arange(9) - 1},
        {"pairwise": mg.Linear(3)},
        {"label_costs": [1] * 9},
    ):
        assert not is_multicut(model.replace(**change))


def test_a_larger_model_stops_at_the_tolerance(data):
    stored = np.load(data / "multicut/image-seg-197017.npz")
    graph = mg.Graph(int(stored["n"]), stored["edges"])
    result = mg.minimize(mg.Model(graph, np.zeros((graph.n, 16)), weights=stored["costs"]))
    assert result.bound - 1e-9 <= stored["optimum"] <= result.energy + 1e-9
    assert (result.solver, result.gap < 0.01) == ("multicut", True)
