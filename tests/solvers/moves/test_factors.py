import itertools

import numpy as np
import pytest

import minergy as mg
from minergy.solvers.moves.move_graph import EXPAND, Move
from tests.brute_force import energies
from tests.solvers.test_promises import check_result

SOLVERS = [mg.Expansion(), mg.ExpansionShrink(), mg.Swap()]


def reached(labels, move, count):
    """All labellings of a move, as flat rows, and which sites of each take their second label."""
    first, second = (choice[labels.ravel()] for choice in move.choices(count))
    bits = np.array(list(itertools.product([False, True], repeat=labels.size)))
    return np.where(bits, second, first), bits


@pytest.mark.parametrize("solver", SOLVERS, ids=lambda solver: solver.name)
def test_no_move_gains_at_the_end_where_factors_reward_agreement(solver):
    disagree = np.ptp(np.indices((3, 3, 3)), axis=0) > 0
    for seed in range(8):
        rng = np.random.default_rng(seed)
        terms = [mg.Factor(rng.permutation(6)[:3], rng.integers(1, 9) * disagree) for _ in range(3)]
        model = mg.Model(mg.Grid((2, 3)), rng.integers(0, 12, (2, 3, 3)), terms=terms)
        result = mg.minimize(model, solver)
        assert result.solver == solver.name
        for move in solver.moves(3, 0):
            assert energies(model, reached(result.labels, move, 3)[0]).min() == result.energy


@pytest.mark.parametrize("seed", range(12))
def test_icm_ends_where_no_single_site_gains(seed):
    rng = np.random.default_rng(seed)
    tables = [rng.integers(-9, 9, (3,) * order) * (1, 1e-3)[seed % 2] for order in (0, 1, 2, 3, 5)]
    tables[3] = np.where(rng.random((3, 3, 3)) < 0.3, (np.inf, 1e18, 0)[seed % 3], tables[3])
    terms = [mg.Factor(rng.permutation(6)[: table.ndim], table) for table in tables]
    model = mg.Model(mg.Grid(6), rng.integers(0, 4, (6, 3)), terms=terms)
    result = mg.minimize(model, "icm", init=rng.integers(0, 3, 6) if seed < 8 else None)
    near = np.where(np.eye(6, dtype=bool), np.arange(3)[:, None, None], result.labels).reshape(-1, 6)
    assert result.solver == "icm"
    assert energies(model, near).min() == pytest.approx(result.energy, abs=1e-12)


@pytest.mark.parametrize("solver", [*SOLVERS, mg.Icm()], ids=lambda solver: solver.name)
def test_any_small_factors_are_honoured(solver):
    gains = 0
    for seed in range(8):
        rng, mask = np.random.default_rng(seed), np.arange(6).reshape(2, 3) < 5
        terms = [mg.Factor(rng.permutation(5)[:order], rng.normal(0, 0.1, (3,) * order)) for order in (2, 3, 4)]
        fixed = np.where(rng.random((2, 3)) < 0.2, 1, -1)
        model = mg.Model(mg.Grid((2, 3), mask=mask), rng.random((2, 3, 3)), weights=0.2, fixed=fixed, terms=terms)
        start = np.where(fixed < 0, rng.integers(0, 3, (2, 3)), fixed)
        check_result(model, result := mg.minimize(model, solver, init=start))
        gains += result.energy < model.energy(start)
    assert gains > 4


def test_the_published_truncation_ends_where_its_own_bound_gains_nothing():
    differs = 0
    for seed in range(30):
        rng, table = np.random.default_rng(seed), mg.Quadratic().table(6)
        model = mg.Model(mg.Grid(6), rng.integers(0, 40, (6, 6)), mg.Quadratic(), 2)
        start = rng.integers(0, 6, 6)
        labels = mg.minimize(model, mg.Expansion(truncation="published"), init=start).labels
        for alpha in range(6):
            rows, bits = reached(labels, Move(EXPAND, alpha, alpha), 6)
            p, q = labels[:-1], labels[1:]
            excess = 2 * np.maximum(table[p, q] - table[p, alpha] - table[alpha, q], 0)
            bounds = energies(model, rows) - (~bits[:, :-1] & ~bits[:, 1:]) @ excess
            assert bounds.min() == bounds[0]
        differs += not np.array_equal(labels, mg.minimize(model, "expansion", init=start).labels)
    assert differs
