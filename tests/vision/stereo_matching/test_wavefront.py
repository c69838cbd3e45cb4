import numpy as np
import pytest

from minergy import Grid, Linear, Model, minimize
from minergy.vision.stereo_matching.trws_bp import TrwsBp


def random_model(shape, count, strength, cap=None, offsets=None):
    rng, grid = np.random.default_rng(count), Grid(shape, offsets=offsets)
    unary = rng.integers(-5, 8 * strength, size=(*shape, count))
    return Model(grid, unary, Linear(cap), rng.integers(strength, size=grid.edge_shape))


@pytest.mark.parametrize("strength", [4, 90, 10**5])
@pytest.mark.parametrize("shape", [(16, 16), (17, 5), (35, 19), (3, 40)])
@pytest.mark.parametrize("offsets", [[(0, 1), (1, 0)], [(1, 0), (0, 1)]])
def test_the_bound_and_the_labels_closely_enclose_the_optimum(shape, strength, offsets):
    model = random_model(shape, 7, strength, offsets=offsets)
    found, best = minimize(model, TrwsBp(), tolerance=0), minimize(model, "layered").energy
    assert found.bound <= best <= found.energy == model.energy(found.labels)
    assert found.energy - found.bound < 0.05 * (best + 5 * model.topology.size)


@pytest.mark.parametrize("shape", [(1, 50), (50, 1)])
def test_labels_are_right_along_a_line_across_the_lanes(shape):
    unary = np.full((50, 20), 3)
    unary[0, 13] = 0
    found = minimize(Model(Grid(shape), unary.reshape(*shape, 20), Linear(3), 9), TrwsBp())
    assert (found.labels == 13).all()
