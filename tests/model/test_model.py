import pickle
import tracemalloc

import numpy as np
import pytest

import minergy as mg
from tests.brute_force import all_labellings, energies, random_model

GRID = mg.Grid((2, 3))


@pytest.mark.parametrize("block", [3, 2**18])
def test_energy_equals_its_definition_whatever_the_block_size(block, monkeypatch):
    monkeypatch.setattr("minergy.model.blocks.BLOCK", block)
    monkeypatch.setattr("minergy.model.checks.BLOCK", block)
    for seed in range(200):
        rng = np.random.default_rng(seed)
        model = random_model(rng)
        if seed % 3 == 0:
            model = pickle.loads(pickle.dumps(model.replace(label_costs=[({0, model.n_labels - 1}, 3), ([0], 2)])))
        rows = rng.permutation(all_labellings(model))[:8]
        found = [model.energy(row.reshape(model.topology.shape)) for row in rows]
        assert found == pytest.approx(energies(model, rows), rel=1e-12, abs=1e-12)


def test_integer_energies_are_exact_beyond_64_bits():
    model = mg.Model(mg.Grid(3), np.full((3, 9), 2**62 + 1), mg.Quadratic(), 2**61 + 1)
    assert model.energy([0, 8, 0]) == 3 * (2**62 + 1) + 128 * (2**61 + 1)


def test_narrow_types_do_not_wrap():
    model = mg.Model(mg.Grid(2), np.full((2, 200), 255, np.uint8), mg.Quadratic(), np.uint8(200))
    assert model.energy(np.array([0, 199], np.uint8)) == 510 + 200 * 199**2


def test_zero_times_inf_is_zero():
    assert mg.Model(mg.Grid(2), np.zeros((2, 2)), weights=np.inf).energy([1, 1]) == 0
    assert mg.Model(mg.Grid(2), np.zeros((2, 2)), [[np.inf, 0], [0, 0]], weights=0).energy([0, 0]) == 0


def test_computed_costs_are_read_by_window_and_equal_arrays(monkeypatch):
    monkeypatch.setattr("minergy.model.blocks.BLOCK", 50)
    monkeypatch.setattr("minergy.model.checks.BLOCK", 50)
    rng, grid, sizes = np.random.default_rng(0), mg.Grid((20, 30), 2), []
    arrays = rng.integers(0, 30, (20, 30, 2)), rng.integers(0, 9, grid.edge_shape)
    unary, weights = (mg.Computed(x.shape, x.dtype, lambda w, x=x: sizes.append(x[w].size) or x[w]) for x in arrays)
    lazy, plain = mg.Model(grid, unary, weights=weights), mg.Model(grid, arrays[0], weights=arrays[1])
    labels = rng.integers(0, 2, grid.shape)
    assert lazy.energy(labels) == plain.energy(labels)
    assert max(sizes) <= 100
    assert np.array_equal(mg.minimize(lazy).labels, mg.minimize(plain).labels)


def test_a_model_is_immutable_and_borrows(tmp_path):
    np.save(tmp_path / "unary.npy", np.arange(12).reshape(2, 3, 2))
    unary = np.load(tmp_path / "unary.npy", mmap_mode="r")
    model = mg.Model(GRID, unary)
    assert np.shares_memory(model.unary, unary)
    assert mg.minimize(model).energy == 30
    with pytest.raises(AttributeError, match="replace"):
        model.weights = 2


def test_entries_that_take_no_part_may_hold_anything():
    grid = mg.Grid((2, 2), mask=[[1, 1], [0, 1]])
    unary = np.where(grid.mask[..., None], [1, 0], np.nan)
    result = mg.minimize(mg.Model(grid, unary, weights=np.where(grid.edge_mask(), 1, np.nan)), init=[[0, 0], [77, 0]])
    assert (result.labels.tolist(), result.energy) == ([[1, 1], [-1, 1]], 0)


def with_entry(shape, index, value):
    array = np.zeros(shape)
    array[index] = value
    return array


@pytest.mark.parametrize(("arguments", "message"), [
    ({"topology": (2, 3)}, "Grid"),
    ({"unary": np.zeros((4, 2, 3))}, r"expected shape \(2, 3, L\)"),
    ({"unary": np.zeros((2, 3, 0))}, "expected shape"),
    ({"unary": with_entry((2, 3, 2), (1, 2, 0), np.nan)}, r"unary\[1, 2, 0\] is nan"),
    ({"unary": with_entry((2, 3, 2), (0, 1, 1), -np.inf)}, r"unary\[0, 1, 1\] is -inf"),
    ({"unary": with_entry((2, 3, 2), (1, 1), np.inf)}, r"infeasible: unary\[1, 1\]"),
    ({"unary": with_entry((2, 3, 2), (0, 0, 0), np.inf), "fixed": np.zeros((2, 3))}, "the fixed label"),
    ({"unary": np.zeros((2, 3, 2), complex)}, "real numbers"),
    ({"weights": np.ones((2, 3))}, r"shape \(2, 2, 3\)"),
    ({"weights": with_entry((2, 2, 3), (1, 1, 1), np.nan)}, r"weights\[1, 1, 1\] is nan"),
    ({"weights": with_entry((2, 2, 3), (1, 1, 1), -np.inf)}, "To make two sites differ"),
    ({"pairwise": np.zeros((3, 3))}, r"shape \(2, 2\)"),
    ({"pairwise": mg.Potts}, r"Potts\(\)"),
    ({"pairwise": [[0, np.inf], [0, 0]], "weights": -1}, "-inf"),
    ({"pairwise": with_entry((2, 2, 3, 2, 2), (0, 0, 1, 1, 0), np.nan)}, r"pairwise\[0, 0, 1, 1, 0\]"),
    ({"fixed": np.full((2, 3), 2)}, r"fixed\[0, 0\] is 2"),
    ({"fixed": np.full((2, 3), -2)}, "from -1 to 1"),
    ({"fixed": np.ones((2, 3), bool)}, "boolean"),
    ({"label_costs": [1, -1]}, r"label_costs\[1\] is -1"),
    ({"label_costs": [([2], 1)]}, "from 0 to 1"),
    ({"terms": [mg.Factor([0, 6], np.zeros((2, 2)))]}, "from 0 to 5"),
    ({"terms": [3]}, "Term"),
])  # fmt: skip
def test_bad_models_are_refused(arguments, message):
    with pytest.raises(mg.InputError, match=message):
        mg.Model(**{"topology": GRID, "unary": np.zeros((2, 3, 2)), **arguments})


@pytest.mark.parametrize("cap", [-1, np.nan, "3"])
def test_bad_caps_are_refused(cap):
    with pytest.raises(mg.InputError, match="cap"):
        mg.Linear(cap)


def test_the_cheapest_labels_copy_little_of_the_costs():
    unary = np.random.default_rng(0).random((250, 250, 16))
    model = mg.Model(mg.Grid((250, 250)), unary)
    tracemalloc.start()
    labels, peak = model.cheapest_labels(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(labels, unary.argmin(axis=-1))
    assert peak < unary.nbytes / 4


def test_a_fractional_cost_makes_the_energy_a_float_even_without_edges():
    energy = mg.Model(mg.Grid(1, mask=[True]), [[5, 1, 2]], mg.Quadratic(2.5)).energy([0])
    assert (energy, type(energy)) == (5, float)
