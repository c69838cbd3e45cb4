import numpy as np
import pytest
from skimage.measure import label

from minergy import Expansion, Grid, Linear, Model
from minergy._finish import finish
from minergy._run import SERIAL
from minergy.solvers.base import Job
from minergy.vision.stereo_matching.patches import move_patches
from minergy.vision.stereo_matching.wavefront import Wavefront


@pytest.mark.parametrize(("shape", "count"), [((1, 30), 3), ((30, 1), 16), ((7, 9), 37), ((5, 6), 2), ((8, 8), 4)])
def test_merging_leaves_no_patch_that_gains_by_another_label(shape, count, monkeypatch):
    rng = np.random.default_rng(count)
    start = rng.integers(count, size=shape, dtype=np.int32).repeat(5, 0).repeat(4, 1)
    grid = Grid(start.shape, offsets=[(1, 0), (0, 1)])
    weights = (rng.integers(12, size=grid.edge_shape) * grid.edge_mask()).astype(np.int16)
    model = Model(grid, rng.integers(40, size=(*grid.shape, count)), Linear(3), weights)
    costs = Wavefront(model, weights, 3, SERIAL)
    finish(costs.load())
    monkeypatch.setattr("minergy.vision.stereo_matching.patches._LEAST_TO_EXPAND", 1)
    expanded = finish(move_patches(start, costs, weights, 3, job := Job(None, 0, SERIAL, None)))
    monkeypatch.setattr(Expansion, "steps", lambda *_: (step for step in ()))
    labels = finish(move_patches(start, costs, weights, 3, job))
    energy, patches = model.energy(labels), label(labels + 1, connectivity=1)
    assert model.energy(expanded) <= energy < model.energy(start)
    for patch in range(1, patches.max() + 1):
        assert min(model.energy(np.where(patches == patch, other, labels)) for other in range(count)) == energy
