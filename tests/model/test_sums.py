from fractions import Fraction

import numpy as np
import pytest

import minergy as mg


def by_definition(model, labels):
    slots, tails, heads = model.topology.edge_list()
    flat, weights = labels.ravel(), np.broadcast_to(model.weights, model.topology.edge_shape).ravel()
    real = np.arange(flat.size) if model.topology.mask is None else np.flatnonzero(model.topology.mask)
    unary = model.unary.reshape(flat.size, -1)[real, flat[real]].tolist()
    pairs = zip(weights[slots].tolist(), model.pairwise(flat[tails], flat[heads]).tolist(), strict=True)
    return sum(map(Fraction, unary)) + sum(Fraction(weight) * Fraction(cost) for weight, cost in pairs)


@pytest.mark.parametrize("dtype", ["u1", "i4", "i8", "f4", "f8"])
@pytest.mark.parametrize("shape", [(1,), (33,), (5, 13), (40, 3, 11)])
def test_energy_is_the_exact_sum(dtype, shape):
    rng = np.random.default_rng(len(shape))
    for pairwise in mg.Potts(), mg.Linear(), mg.Linear(0), mg.Quadratic(7), mg.Quadratic(2.5):
        for mask in None, rng.random(shape) < 0.7:
            grid = mg.Grid(shape, len(shape), mask=mask)
            unary, weights = ((200 * rng.random(s)).astype(dtype) for s in ((*shape, 6), grid.edge_shape))
            labels = rng.integers(6, size=shape, dtype=np.uint8)
            for model in mg.Model(grid, unary, pairwise, weights), mg.Model(grid, unary[..., ::-1], pairwise, 3):
                energy, whole = model.energy(labels), dtype[0] != "f" and pairwise.cap != 2.5
                assert energy == pytest.approx(by_definition(model, labels), rel=0 if whole else 2e-15, abs=0)
                assert isinstance(energy, int) or not whole


@pytest.mark.parametrize("bits", [56, 57, 58, 59, 62])
def test_large_integers_do_not_wrap(bits):
    big, labels = 2**bits - 1, np.arange(2000) % 2
    for sign in 1, -1:
        model = mg.Model(mg.Grid(2000), np.full((2000, 2), sign * big), weights=sign * big)
        assert model.energy(labels) == 3999 * sign * big


def test_what_takes_no_part_may_hold_anything():
    grid = mg.Grid(4, mask=[True, True, True, False])
    unary, weights = [[1, 2], [3, 4], [5, 6], [np.nan, -np.inf]], [[np.inf, 7, np.nan, np.nan]]
    assert mg.Model(grid, unary, weights=weights).energy([0, 0, 1, 0]) == 17
    assert mg.Model(grid, unary, weights=weights).energy([0, 1, 1, 0]) == np.inf
    assert mg.Model(grid, unary, mg.Linear(0), weights).energy([0, 1, 1, 0]) == 11
