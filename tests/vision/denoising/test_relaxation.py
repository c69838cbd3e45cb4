import numpy as np
import pytest

import minergy as mg
from minergy._finish import finish
from minergy.flow.engine import edge_limit, terminal_limit
from minergy.vision.denoising import relaxation as module
from minergy.vision.denoising.relaxation import Relaxation

GRIDS = [((70, 83), 1), ((70, 83), 2), ((900, 5), 2), ((60, 2), 2), ((33, 1), 2), ((11, 17, 19), 1), ((4, 5, 6), 3)]


def loaded(grid, lane, height, weight):
    rng, relaxation = np.random.default_rng(0), Relaxation(grid, np.dtype(lane))
    relaxation.image[...] = rng.integers(-height, height + 1, grid.size)
    weights = rng.integers(weight // 2, weight + 1, grid.edge_shape)
    relaxation.capacity[...] = (weights * grid.edge_mask()).reshape(-1, grid.size)
    return relaxation


@pytest.mark.parametrize("lane", ["int16", "int32", "int64"])
@pytest.mark.parametrize(("shape", "connectivity"), GRIDS)
def test_at_an_engines_limits_the_flow_is_feasible_and_accounts_for_the_values(shape, connectivity, lane):
    grid = mg.Grid(shape, connectivity)
    relaxation = loaded(grid, lane, terminal_limit(np.dtype(lane)), edge_limit(np.dtype(lane), grid.degree))
    finish(relaxation.converge(0, 5))
    assert (abs(relaxation.flow) <= relaxation.capacity).all()
    slots, tails, heads = grid.edge_list()
    flow, expected = relaxation.flow.ravel()[slots], relaxation.image.astype(np.int64)
    np.subtract.at(expected, tails, flow)
    np.add.at(expected, heads, flow)
    assert flow.any()
    assert np.array_equal(relaxation.values, expected)


@pytest.mark.parametrize(("shape", "connectivity"), GRIDS)
def test_the_duality_gap_closes(shape, connectivity):
    grid = mg.Grid(shape, connectivity)
    relaxation = loaded(grid, "int32", 2**24, 2**24 // grid.degree)
    assert finish(relaxation.converge(2**6, 60))
    slots, tails, heads = grid.edge_list()
    jumps = relaxation.values[tails] - relaxation.values[heads].astype(float)
    variation = relaxation.capacity.ravel()[slots] @ abs(jumps)
    assert variation - relaxation.flow.ravel()[slots] @ jumps < 1e-4 * variation


@pytest.mark.parametrize(("shape", "connectivity"), GRIDS)
def test_pauses_change_nothing(shape, connectivity, monkeypatch):
    whole, paused = (loaded(mg.Grid(shape, connectivity), "int32", 10**6, 10**5) for _ in range(2))
    finish(whole.converge(0, 2))
    monkeypatch.setattr(module, "_BUDGET", 1)
    finish(paused.converge(0, 2))
    assert np.array_equal(whole.flow, paused.flow)
