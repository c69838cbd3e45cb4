import math

import numpy as np
import pytest
from scipy import sparse

import minergy as mg
from minergy._finish import finish
from minergy.solvers import semidefinite
from minergy.solvers.semidefinite import Semidefinite
from tests.brute_force import optima, random_model
from tests.solvers.test_promises import check_result


@pytest.mark.parametrize("sweeps", [1, 4096])
def test_the_bound_holds_at_any_stage(sweeps):
    tried = 0
    for seed in range(120):
        model = random_model(np.random.default_rng(seed), 2)
        if Semidefinite().obstacle(model) is None:
            check_result(model, result := mg.minimize(model, Semidefinite(sweeps)))
            assert sweeps == 1 or result.energy == pytest.approx(optima(model)[0])
            tried += 1
    assert tried > 80


@pytest.mark.parametrize("n", [5, 31])
def test_an_odd_ring_has_its_known_relaxation(n):
    ring = mg.Model(mg.Graph(n, [(i, (i + 1) % n) for i in range(n)]), np.zeros((n, 2)), weights=-0.5)
    exact = -n * (1 + math.cos(math.pi / n)) / 4
    assert exact * (1 + 2e-4) <= mg.minimize(ring, Semidefinite()).bound <= exact


def test_scale_and_huge_seeds_do_not_matter():
    rng = np.random.default_rng(0)
    graph, unary, weights = mg.Graph(30, rng.integers(0, 30, (150, 2))), rng.random((30, 2)), rng.normal(size=150)
    unary[3, 0] = 1e18
    first, *others = (
        mg.minimize(mg.Model(graph, unary * s, weights=weights * s), Semidefinite()) for s in (1, 2.0**60, 2.0**-60)
    )
    assert first.gap < 0.5
    for other in others:
        assert np.array_equal(other.labels, first.labels)
        assert other.gap == pytest.approx(first.gap, rel=1e-12)


def test_it_beats_roof_duality_on_max_cut(data):
    model = mg.read(data / "maxcut" / "G1.txt", format="maxcut")
    result = mg.minimize(model, Semidefinite())
    assert -12090 < result.bound <= -11624 <= result.energy < -11400


def test_obstacles():
    for model, message in [
        (mg.Model(mg.Grid(3001), np.zeros((3001, 2))), "3,001 free sites"),
        (mg.Model(mg.Grid(2), np.zeros((2, 3))), "3 labels"),
        (mg.Model(mg.Grid(2), np.zeros((2, 2)), weights=np.inf), "infinite"),
    ]:
        with pytest.raises(ValueError, match=message):
            mg.minimize(model, Semidefinite())


@pytest.mark.parametrize("edges", [1, 60, 200, 2000])
def test_the_factorisation_succeeds_just_above_the_least_eigenvalue(edges, monkeypatch):
    monkeypatch.setattr(semidefinite, "_PANEL", 4)
    rng = np.random.default_rng(edges)
    upper = sparse.triu(sparse.coo_array((rng.normal(size=edges), rng.integers(100, size=(2, edges))), (100, 100)), 1)
    matrix, diagonal = sparse.csr_array(upper + upper.T), rng.random(100)
    diagonal -= np.linalg.eigvalsh(matrix + np.diag(diagonal))[0]
    assert finish(semidefinite._is_definite(matrix, diagonal + 1e-9))
    assert not finish(semidefinite._is_definite(matrix, diagonal - 1e-9))
