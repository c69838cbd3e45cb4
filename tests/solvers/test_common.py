import numpy as np
import pytest

import minergy as mg
from tests.brute_force import optima

METHODS = ["auto", "closure", "combilp", "cut", "elimination", "kovtun", "layered", "qpbo", "regions"]


@pytest.mark.parametrize("method", METHODS)
def test_a_huge_reward_that_cannot_be_had_gives_no_false_proof(method):
    for seed in range(12):
        rng, grid = np.random.default_rng(seed), mg.Grid((3, 3))
        unary, weights = 5 * rng.random((3, 3, 2)), 2 * rng.random(grid.edge_shape)
        unary[0, 0, 0], unary[0, 1, 0], weights[:, 0, 0] = -(10.0 ** (15 + seed % 6)), np.inf, np.inf
        model = mg.Model(grid, unary, weights=weights)
        best, result = optima(model)[0], mg.minimize(model, method)
        assert result.bound <= best + 1e-9
        assert result.status != "optimal" or result.energy == pytest.approx(best)


@pytest.mark.parametrize("method", METHODS)
def test_nor_does_it_beside_labels_that_pay_nothing(method):
    model = mg.Model(mg.Grid(3), [[0, np.inf], [0, -1e18], [0, -1e-3]], mg.Linear(), [[np.inf, 2.5e-4, 0]])
    result = mg.minimize(model, method)
    assert result.bound <= -7.5e-4
    assert result.energy == -7.5e-4 or not result.proven[2]


def test_such_a_reward_does_not_raise_a_min_marginal():
    model = mg.Model(
        mg.Graph(4, [(0, 1), (2, 3)]), [[6, np.inf], [-4, -1e18], [-1, 1], [-2, np.inf]], [[24, np.inf], [16, 3]]
    )
    found = mg.min_marginals(model)
    assert found.values[2, 0] <= 47
    assert found.values[2, 0] == 47 or not found.exact


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("unary", [[[0, -0.3], [0, 9.1]], [[0.7, 0.4], [-0.7, 9.1]]])
def test_an_energy_of_zero_is_still_proven(method, unary):
    result = mg.minimize(mg.Model(mg.Grid(2), unary, weights=1.1), method)
    assert (result.status, result.energy) == ("optimal", 0)
