"""Parallel TRW, belief propagation, diffusion and the augmenting DAG."""

import numpy as np
import pytest

import minergy as mg
from minergy.errors import UnsupportedError
from minergy.solvers.messages.ascent import Ascent
from minergy.solvers.messages.bp import Bp
from minergy.solvers.messages.dag import AugmentingDag
from minergy.solvers.messages.diffusion import Diffusion
from minergy.solvers.messages.trw import Trw
from tests.brute_force import optima, random_model
from tests.dual_models import relaxed_optimum, spin_glass, with_factors


@pytest.mark.parametrize("solver", [Trw, Diffusion, AugmentingDag])
def test_two_labels_reach_the_relaxed_optimum_and_never_pass_it(solver):
    for seed in range(5):
        model = spin_glass((4, 5), seed)
        assert -0.05 < mg.minimize(model, solver()).bound - relaxed_optimum(model) < 1e-7


@pytest.mark.parametrize("solver", [Diffusion, AugmentingDag])
def test_the_bound_never_falls(solver, monkeypatch):
    def climb(self, method, iterations):
        bounds = []
        for _ in range(10):
            yield from method.iterate()
            bounds.append(method.bound)
        assert bounds == sorted(bounds)
        last.append(bounds[-1])

    monkeypatch.setattr(Ascent, "climb", climb)
    monkeypatch.setattr(Ascent, "advance", lambda *_: iter(()))  # early labels could end the run
    for seed in range(60):
        model, last = random_model(np.random.default_rng(seed)), []
        mg.minimize(model, solver())
        assert last[0] <= optima(model)[0] + 1e-13


def test_the_dag_does_not_dwell_on_a_threshold_that_gains_little():
    model = mg.Model(mg.Grid((20, 20)), np.random.default_rng(0).integers(0, 60, (20, 20, 4)), weights=20)
    first, later, best = (
        mg.minimize(model, s, tolerance=0).bound for s in (AugmentingDag(1), AugmentingDag(40), "trws")
    )
    assert best - later < 0.4 * (best - first)


def test_belief_propagation_is_exact_on_a_tree_and_claims_no_bound():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        tree = mg.Graph(7, [(p, rng.integers(p + 1, 7)) for p in range(6)])
        model = mg.Model(tree, rng.integers(0, 9, (7, 3)), rng.integers(0, 9, (6, 3, 3)))
        result = mg.minimize(model, Bp(iterations=1))
        assert (result.energy, result.bound, result.status) == (optima(model)[0], -np.inf, "converged")


@pytest.mark.parametrize("solver", [Trw, Bp, Diffusion, AugmentingDag])
def test_factors_are_refused(solver):
    with pytest.raises(UnsupportedError, match="Factor"):
        mg.minimize(with_factors(0), solver())
