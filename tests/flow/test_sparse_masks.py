"""A network on a sparse mask is solved on a graph, which nobody should be able to tell."""

import pickle

import numpy as np
import pytest

import minergy as mg
from minergy.topology import masked
from tests.flow.test_network import KINDS, change, check_certificate, random_arrays

GRID = mg.Grid((70, 80), 2, mask=np.add.outer(np.arange(70), np.arange(80)) % 30 < 3)


@pytest.mark.parametrize("kind", ["ties", "int32", "float"])
def test_every_answer_is_that_of_the_grid(monkeypatch, tmp_path, kind):
    rng = np.random.default_rng(0)
    arrays = random_arrays(rng, GRID, KINDS[kind])
    network, cuts = mg.Network(GRID, **arrays), []
    assert isinstance(network._problem.topology, masked.MaskGraph)
    monkeypatch.setattr(masked, "LEAST", np.inf)
    for step in range(6):
        plain, slopes = mg.Network(GRID, **arrays), rng.integers(0, 3, GRID.shape)
        for name in arrays:
            assert np.array_equal(getattr(network, name), getattr(plain, name))
        assert np.allclose(network.thresholds(slopes), plain.thresholds(slopes), rtol=1e-9)
        cuts.append((network.solve(), plain.solve(), arrays))
        network = network.copy() if step == 2 else pickle.loads(pickle.dumps(network)) if step == 4 else network
        arrays = change(rng, network, arrays, KINDS[kind], 2000)
    for cut, expected, past in cuts:
        check_certificate(pickle.loads(pickle.dumps(cut)), GRID, **past)
        assert np.array_equal(cut.source_side, expected.source_side)
        assert np.array_equal(cut.largest_source_side, expected.largest_source_side)
        assert not cut.flow[~GRID.edge_mask()].any()
    mg.write(tmp_path / "network.npz", network)
    assert mg.read(tmp_path / "network.npz").solve().value == pytest.approx(network.solve().value, rel=1e-9)


def test_entries_outside_are_ignored_and_errors_name_places_of_the_grid():
    capacity, source = np.where(GRID.edge_mask(), np.inf, np.nan), np.where(GRID.mask, 0.0, -1)
    network = mg.Network(GRID, capacity=np.asfortranarray(capacity), source=source)
    network.update([30, 40, 5599], source=[np.inf, -1, np.nan])
    with pytest.raises(mg.InfeasibleError, match=r"both inf at \(0, 30\)"):
        network.update([30], sink=np.inf)
    network.update([31], sink=np.inf)
    with pytest.raises(mg.InfeasibleError, match=r"source -> \(0, 30\) -> \(0, 31\) -> sink"):
        network.solve()
    source[1, 30] = capacity[1, 1, 30] = -2
    with pytest.raises(mg.InputError, match=r"source\[1, 30\] is -2"):
        mg.Network(GRID, capacity=1, source=source)
    with pytest.raises(mg.InputError, match=r"capacity\[1, 1, 30\] is -2"):
        mg.Network(GRID, capacity=capacity)


def test_an_empty_mask():
    network = mg.Network(mg.Grid((70, 80), mask=np.zeros((70, 80))), capacity=np.ones((2, 70, 80)), source=1)
    network.update([5], sink=3)
    network.update_edges([5], capacity=3)
    cut = network.solve()
    assert (cut.value, cut.largest_source_side.any(), cut.flow.shape) == (0, False, (2, 70, 80))
    assert (network.thresholds() == -np.inf).all()


def test_an_interrupted_cut_has_the_shape_of_the_grid():
    rng = np.random.default_rng(1)
    network = mg.Network(GRID, capacity=9, source=rng.integers(0, 9, GRID.shape), sink=rng.integers(0, 9, GRID.shape))
    early = network.solve(time_limit=0)
    assert (early.status, early.source_side.shape) == ("time_limit", GRID.shape)
    assert early.bound <= network.solve().value <= early.value
