import numpy as np
import pytest

import minergy as mg
from minergy._finish import finish
from minergy.model.factor_graph.domains import Domains
from minergy.model.factor_graph.open_terms import undecided
from minergy.solvers.search import backtrack, consistency
from minergy.solvers.search.elimination import Elimination
from minergy.solvers.search.lns import Lns
from tests import constrained
from tests.brute_force import all_labellings, energies, optima
from tests.frustrated import mixed
from tests.solvers.test_promises import check_result


def banning(seed):
    """A small model in which about half of the draws have no feasible labelling."""
    rng = np.random.default_rng(seed)
    shapes = [rng.integers(2, 4, rng.integers(2, 5)) for _ in range(7)]
    tables = [np.where(rng.random(shape) < 0.42, np.inf, rng.integers(-5, 9, shape)) for shape in shapes]
    terms = [mg.Factor(rng.choice(7, table.ndim, replace=False), table) for table in tables]
    return mg.Model(mg.Graph(7, []), rng.integers(0, 9, (7, 3)), terms=terms)


def test_consistency_keeps_every_feasible_labelling_and_only_supported_labels():
    for model in map(banning, range(40)):
        domains, rows = Domains(model), all_labellings(model)
        feasible = rows[energies(model, rows) < np.inf]
        first, scopes, entries = tables = finish(finish(undecided(domains)).tables(np.float64))
        alive = finish(consistency.all_alive(tables))
        if not finish(consistency.make_consistent(alive)):
            assert not len(feasible)
            continue
        living = [alive.labels[start:][:count] for start, count in zip(first.first, alive.counts, strict=False)]
        assert all(np.isin(feasible[:, site], labels).all() for site, labels in enumerate(living))
        for t, scope in enumerate(np.split(scopes.items, scopes.first[1:-1])):
            table = entries.items[entries.first[t] : entries.first[t + 1]].reshape(domains.sizes[scope])
            allowed = np.nonzero(table[np.ix_(*(living[v] for v in scope))] < np.inf)
            assert [len(set(axis)) for axis in allowed] == alive.counts[scope].tolist()


@pytest.mark.parametrize("patience", [1, 50])
def test_small_models_are_solved_or_shown_infeasible(patience, monkeypatch):
    monkeypatch.setattr(backtrack, "FIRST_PATIENCE", patience)
    infeasible = 0
    for model in map(banning, range(60)):
        result, best = mg.minimize(model, Lns(effort=100, bounded=False)), optima(model)[0]
        assert (result.energy, result.bound == np.inf) == (best, best == np.inf)
        infeasible += best == np.inf
    assert 10 < infeasible < 50


def test_small_models_of_every_kind_keep_the_promises():
    for model in mixed(60):
        check_result(model, mg.minimize(model, Lns()))


@pytest.mark.parametrize("make", [
    lambda rng: constrained.sudoku(constrained.HARD_SUDOKU),
    lambda rng: constrained.latin_square(rng, 15, 0.42, costs=1),
    lambda rng: constrained.colouring(rng, 300, 3, 4.6, costs=1),
    lambda rng: constrained.clauses(rng, 150, 640, costs=1),
])  # fmt: skip
def test_tight_constraints_are_met(make):
    result = mg.minimize(make(np.random.default_rng(1)), Lns(), callback=lambda progress: progress.energy < np.inf)
    assert result.energy < np.inf


def test_too_many_pigeons_are_refuted():
    result = mg.minimize(constrained.all_different([range(7)], np.zeros((7, 6)), None), Lns(effort=np.inf))
    assert (result.status, result.bound) == ("no_solution", np.inf)


def test_neighbourhoods_reach_the_optimum_of_a_wider_model():
    model = mg.Model(mg.Grid((9, 14)), np.random.default_rng(0).random((9, 14, 4)), constrained.different(4))
    assert mg.minimize(model, Lns(effort=0.2)).energy == pytest.approx(mg.minimize(model, Elimination()).energy)


def test_pauses_change_nothing(monkeypatch):
    model = constrained.colouring(np.random.default_rng(0), 300, 4, 7, costs=1)
    whole = mg.minimize(model, Lns(effort=0.02))
    for module in (backtrack, consistency):
        monkeypatch.setattr(module, "BUDGET", 100)
    assert np.array_equal(mg.minimize(model, Lns(effort=0.02)).labels, whole.labels)
    assert not np.array_equal(mg.minimize(model, Lns(effort=0.02, seed=1)).labels, whole.labels)
