import math

import numpy as np
import pytest

import minergy as mg
from tests.brute_force import all_labellings, energies, random_model


def enumerated(model):
    """The min-marginals of the sites within the mask."""
    rows = all_labellings(model)
    values, inside = energies(model, rows), rows[0] >= 0
    least = [np.where(rows == label, values[:, None], np.inf).min(axis=0) for label in range(model.n_labels)]
    return np.transpose(least)[inside], inside


def feasible_models(count, **kind):
    for seed in range(count):
        try:
            model = random_model(np.random.default_rng(seed), **kind).replace(terms=(), label_costs=None)
        except mg.InfeasibleError:
            continue
        if energies(model, all_labellings(model)).min() < math.inf:
            yield model


@pytest.mark.parametrize("cap", [math.inf, 2.5, 0])
def test_they_are_exact_where_one_cut_is(cap):
    for model in feasible_models(150, n_labels=2, submodular=True):
        found, (wanted, inside) = mg.min_marginals(model, cap), enumerated(model)
        wanted = np.minimum(wanted, found.result.energy + cap)
        assert found.exact
        assert np.allclose(found.values.reshape(-1, 2)[inside], wanted, atol=1e-5)
        assert np.allclose(found.margins.ravel()[inside], abs(wanted[:, 0] - wanted[:, 1]), atol=1e-5)
        assert not found.margins.ravel()[~inside].any()


@pytest.mark.parametrize("cap", [math.inf, 7])
def test_they_are_lower_bounds_elsewhere(cap):
    for model in feasible_models(60):
        found, (wanted, inside) = mg.min_marginals(model, cap), enumerated(model)
        assert (found.values.reshape(-1, model.n_labels)[inside] <= wanted + 1e-5).all()
        assert 0 <= found.margins.min(initial=0) <= found.margins.max(initial=0) <= cap
        assert (found.values.reshape(-1, model.n_labels)[~inside] <= found.result.energy).all()


@pytest.mark.parametrize("weight", [5, 1, 0])
def test_the_bounds_are_tight_on_a_chain(weight):
    model = mg.Model(mg.Grid(6), np.random.default_rng(0).integers(0, 20, (6, 3)), weights=weight)
    assert np.allclose(mg.min_marginals(model).values, enumerated(model)[0], atol=0.01)


def by_constraint(model, site):
    fixed, energies = np.full(model.topology.shape, -1) if model.fixed is None else model.fixed.copy(), []
    for fixed.flat[site] in (0, 1):
        energies.append(mg.minimize(model.replace(fixed=fixed)).energy)
    return energies


@pytest.mark.parametrize("kind", ["noise", "seeds", "floats", "graph", "hard edges"])
def test_they_equal_two_constrained_solves(kind):
    rng, grid = np.random.default_rng(0), mg.Grid((40, 50), 2)
    unary, weights, fixed = rng.integers(0, 30, (40, 50, 2)), rng.integers(0, 12, grid.edge_shape), None
    if kind == "seeds":
        unary, fixed = unary * 0, np.full(grid.shape, -1)
        fixed[0], fixed[18:24, 20:26] = 0, 1
    elif kind == "floats":
        unary, weights = unary * 1e-3, weights * rng.random(grid.edge_shape) * 2e-3
    elif kind == "hard edges":
        weights = np.where(rng.random(grid.edge_shape) < 0.05, np.inf, weights)
    model = mg.Model(grid, unary, weights=weights, fixed=fixed)
    if kind == "graph":
        slots, *ends = grid.edge_list()
        model = mg.Model(mg.Graph(grid.size, np.transpose(ends)), unary.reshape(-1, 2), weights=weights.flat[slots])
    values = mg.min_marginals(model).values.reshape(-1, 2)
    for site in range(57, 2000, 113):
        if fixed is None or fixed.flat[site] < 0:
            assert values[site] == pytest.approx(by_constraint(model, site), rel=1e-10)


def test_huge_costs_leave_the_small_ones_their_say():
    unary = np.array([[0, 1e18], [2e-3, 0], [0, 1e-3], [0, 4e-3], [30000, 0]])
    model = mg.Model(mg.Grid(5), unary, weights=[[1e-3, 1e18, 5e-3, 1e-3, 0]])
    assert mg.min_marginals(model).values == pytest.approx(enumerated(model)[0], rel=1e-8)
    whole = mg.Model(mg.Grid(3), [[0, 10**12], [1, 0], [10**6, 0]], weights=2)
    assert np.array_equal(mg.min_marginals(whole).values, enumerated(whole)[0])


def test_neither_a_cheap_cut_nor_many_huge_seeds_blur_the_margins():
    cheap = mg.Model(mg.Grid(5), np.zeros((5, 2)), weights=[[2, 3, 1e-20, 4, 0]], fixed=[0, -1, -1, -1, 1])
    assert mg.min_marginals(cheap).margins[1:4] == pytest.approx([2, 2, 4])
    unary = [[0, 1e18], [0, 1e18], [0, 1e18], [0.5, 0], [0, 0.25]]
    seeded = mg.Model(mg.Grid(5), unary, weights=[[np.inf, 1, 0.7, 0.1, 0]])
    assert mg.min_marginals(seeded).margins[3:] == pytest.approx([0.3, 0.35])


@pytest.mark.parametrize("huge", [1e9, 1e18, 1e300, np.inf])
@pytest.mark.parametrize("cap", [math.inf, 1e15])
def test_huge_margins_are_exact_beside_small_ones(huge, cap):
    unary = [[0, 1e18], [2e-3, 0], [0, 1e-3], [0, 4e-3], [0.1, 0], [0.2, 0], [0.3, 0], [0, 0]]
    weights = [[huge, 1e-3, 5e-3, 1e-3, 0.1, 3e12, huge, 0]]
    model = mg.Model(mg.Grid(8), unary, weights=weights, fixed=[-1] * 7 + [1])
    found = mg.min_marginals(model, cap)
    assert found.exact
    assert found.values == pytest.approx(np.minimum(enumerated(model)[0], found.result.energy + cap), rel=1e-8)


def test_values_above_an_unproven_minimum_are_not_called_exact():
    """An infinite edge rules out a huge gain, beside which floats cannot prove the small costs."""
    unary = [[0, 0], [0, -1e18], [0.3, 0.1], [0.1, 0.2]]
    model = mg.Model(mg.Grid(4), unary, weights=[[np.inf, 0.1, 0.7, 0]], fixed=[0, -1, -1, -1])
    found, wanted = mg.min_marginals(model), enumerated(model)[0]
    assert (found.values <= wanted + 1e-9).all()
    assert found.exact == np.allclose(found.values, wanted)


@pytest.mark.parametrize("labels", [2, 3])
def test_a_stopped_run_gives_lower_bounds(labels):
    model = mg.Model(mg.Grid((3, 3)), np.random.default_rng(0).integers(0, 20, (3, 3, labels)), weights=5)
    polls, wanted = [], enumerated(model)[0]
    mg.min_marginals(model, callback=polls.append)
    for count in range(len(polls)):
        found = mg.min_marginals(model, callback=lambda _, left=iter(range(count)): next(left, None) is None)  # noqa: B008
        assert not found.exact
        assert (found.values.reshape(-1, labels) <= wanted).all()


def test_bad_input_is_refused():
    model = mg.Model(mg.Grid((99, 99)), np.zeros((99, 99, 2)))
    for arguments, options, message in [
        ((np.zeros(3),), {}, "pass a Model"),
        ((model, -1), {}, "cap is -1"),
        ((model.replace(label_costs=[1, 1]),), {}, "label costs"),
        ((model,), {"memory_limit": 1000}, "memory_limit"),
    ]:
        with pytest.raises(mg.InputError, match=message):
            mg.min_marginals(*arguments, **options)


@pytest.mark.parametrize("weight", [0, 1e-12, 1e9, 1e20])
def test_small_margins_are_exact_though_most_costs_are_huge(weight):
    for seed in range(30):
        rng = np.random.default_rng(seed)
        rises = rng.normal(size=6) * 10.0 ** rng.choice([-9, -3, 0, 9, 30, 30], 6)
        model = mg.Model(mg.Grid(6), np.maximum(np.c_[-rises, rises], 0), weights=[[0, 0, 0, 0, weight, 0]])
        found = mg.min_marginals(model)
        assert found.exact
        assert found.margins[:4] == pytest.approx(abs(rises[:4]), 1e-9, 1e-9 * found.result.energy)
