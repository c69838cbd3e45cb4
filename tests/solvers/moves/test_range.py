import numpy as np
import pytest

import minergy as mg
from minergy.solvers.moves.range import RangeMoves
from tests.brute_force import all_labellings, energies
from tests.submodular_models import stereo_like


@pytest.mark.parametrize("pairwise", [mg.Linear(2), mg.Quadratic(4), mg.Quadratic(5.5)])
def test_no_move_within_a_range_is_left(pairwise):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        topology = mg.Graph(5, rng.integers(0, 5, (8, 2))) if seed % 2 else mg.Grid(5)
        model = mg.Model(topology, rng.integers(0, 14, (5, 6)), pairwise, rng.integers(0, 4, topology.edge_shape))
        result, rows = mg.minimize(model, RangeMoves(), init=rng.integers(0, 6, 5)), all_labellings(model)
        for start in range(4):
            active = (result.labels >= start) & (result.labels <= start + 2)
            near = np.where(active, (rows >= start) & (rows <= start + 2), rows == result.labels).all(axis=1)
            assert energies(model, rows[near]).min() == result.energy


@pytest.mark.parametrize(("count", "ran"), [(6, "expansion+range"), (24, "trws+expansion+range")])
def test_the_methods_are_named_in_the_order_in_which_they_ran(count, ran):
    assert mg.minimize(stereo_like((30, 30), count, mg.Quadratic(16), 5), "range").solver == ran


def test_it_beats_expansion_on_a_smooth_surface():
    model = stereo_like((30, 30), 24, mg.Quadratic(16), 5)
    stalled = mg.minimize(model, "expansion", init=model.cheapest_labels())
    assert mg.minimize(model, RangeMoves(), init=stalled.labels).energy < stalled.energy
