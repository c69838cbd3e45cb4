"""What every solver promises, against brute force. A solver in the table is tested without further ado."""

from dataclasses import replace

import numpy as np
import pytest

import minergy as mg
from minergy.solvers import SOLVERS
from tests.brute_force import energies, optima, random_model, with_candidates

NAMES = [name for name in SOLVERS if name != "continuous"]  # which needs a Perimeter, and calls check_result itself
EXACT_CASES = dict.fromkeys(["bound", "pseudo-bound", "trust-region"], "cut") | dict.fromkeys(
    ["closure", "range"], "layered"
)


def check_result(model, result, exact=False):
    best, rows = optima(model)
    labels, slack = result.labels.ravel(), 1e-9 * (1 + abs(best) if best < np.inf else 0)
    assert result.energy == model.energy(result.labels)
    assert result.energy == pytest.approx(energies(model, labels[None])[0], rel=1e-12, abs=1e-12)
    assert result.bound <= model.energy(rows[energies(model, rows).argmin()].reshape(model.topology.shape))
    assert (result.status == "no_solution") == (result.energy == np.inf)
    assert not exact or result.status == "optimal"
    if result.status == "optimal":
        assert result.energy <= best + slack
    assert (rows == labels)[:, result.proven.ravel()].all(axis=1).any()
    if model.topology.mask is not None:
        assert (result.labels[~model.topology.mask] == -1).all()


def solvable(name, count):
    """Seeded models that the solver takes."""
    for seed in range(count):
        rng = np.random.default_rng(seed)
        model = random_model(rng, 2, submodular=True) if seed % 3 == 0 else random_model(rng)
        if SOLVERS[name]().obstacle(model) is None:
            yield model


@pytest.mark.parametrize("name", NAMES)
def test_bound_energy_and_proofs_hold(name):
    tried = 0
    for model in solvable(name, 240):
        try:
            check_result(model, result := mg.minimize(model, name), SOLVERS[name].exact)
            assert name == "auto" or name in result.solver.split("+") or result.solver == EXACT_CASES[name]
            tried += 1
        except mg.InfeasibleError:
            assert optima(model)[0] == np.inf
    assert tried >= 40


@pytest.mark.parametrize("name", NAMES)
def test_candidates_are_solved_as_their_dense_costs_or_refused(name):
    solver, tried = SOLVERS[name](), 0
    for seed in range(150 if name in ("auto", "expansion", "trws") else 30):
        rng = np.random.default_rng(seed)
        model = random_model(rng, 2, submodular=True) if seed % 3 == 0 else random_model(rng, int(rng.integers(2, 7)))
        listed, dense = with_candidates(rng, model)
        init = rng.integers(0, model.n_labels, model.topology.shape) if seed % 4 == 1 else None
        try:
            result = mg.minimize(listed, solver, init=init)
        except (mg.InfeasibleError, mg.UnsupportedError):
            assert optima(dense)[0] == np.inf or solver.obstacle(listed)
            continue
        assert result.energy == listed.energy(result.labels)
        check_result(
            dense, replace(result, energy=dense.energy(result.labels)), solver.exact and optima(dense)[0] < np.inf
        )
        assert init is None or result.energy <= dense.energy(init) + 1e-9
        tried += 1
    assert tried >= 3


@pytest.mark.parametrize("name", NAMES)
def test_stopping_at_once_gives_an_honest_result_no_worse_than_init(name):
    for model in solvable(name, 30):
        best, rows = optima(model)
        if best < np.inf:
            result = mg.minimize(model, name, init=rows[-1].reshape(model.topology.shape), callback=lambda _: True)
            check_result(model, result)
            assert result.energy == pytest.approx(best)
            check_result(model, mg.minimize(model, name, time_limit=0))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "topology",
    [mg.Graph(0, []), mg.Graph(3, []), mg.Grid((0, 4)), mg.Grid((1, 1)), mg.Grid((2, 2), mask=np.zeros((2, 2)))],
    ids=repr,
)
def test_models_without_edges(name, topology):
    model = mg.Model(topology, np.random.default_rng(0).integers(0, 9, (*topology.shape, 2)))
    result = mg.minimize(model, name)
    check_result(model, result)
    assert result.energy == optima(model)[0]


@pytest.mark.parametrize("name", NAMES)
def test_threads_layout_and_scale_do_not_change_the_labels(name):
    rng = np.random.default_rng(1)
    grid = mg.Grid((270, 260))
    unary, weights = rng.integers(0, 60, (*grid.shape, 2)), rng.integers(0, 20, grid.edge_shape)
    if SOLVERS[name]().obstacle(mg.Model(grid, unary, weights=weights)):
        grid, unary, weights = mg.Grid((90, 8)), unary[:90, :8], weights[:, :90, :8]
    expected = mg.minimize(mg.Model(grid, unary, weights=weights), name, threads=1).labels
    backwards = weights[..., ::-1].astype(np.uint8, order="C")[..., ::-1]
    assert backwards.strides[-1] < 0
    awkward = mg.Model(grid, np.asfortranarray(unary.astype(">u2")), weights=backwards)
    assert np.array_equal(mg.minimize(awkward, name, threads=3).labels, expected)
    grid = mg.Grid((9, 20))
    unary, weights = rng.random((*grid.shape, 2)), rng.random(grid.edge_shape) / 3
    results = [mg.minimize(mg.Model(grid, unary * s, weights=weights * s), name) for s in (1, 2.0**60, 2.0**-60)]
    assert all(np.array_equal(result.labels, results[0].labels) for result in results)
