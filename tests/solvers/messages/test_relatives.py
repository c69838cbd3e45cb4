"""Parallel TRW, belief propagation, diffusion and the augmenting DAG."""

import numpy as np
import pytest

import minergy as mg
from minergy._finish import finish
from minergy._run import Run
from minergy.errors import UnsupportedError
from minergy.solvers.messages import rounded, state
from minergy.solvers.messages.ascent import Ascent
from minergy.solvers.messages.bp import Bp
from minergy.solvers.messages.dag import AugmentingDag
from minergy.solvers.messages.diffusion import Diffusion
from minergy.solvers.messages.trw import Trw, _Parallel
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


def with_hubs(side, hubs):
    """A noisy lattice, each of whose sites also hangs on one of a few hubs."""
    rng, size = np.random.default_rng(0), side * side
    _, tails, heads = mg.Grid((side, side)).edge_list()
    edges = np.r_[np.c_[tails, heads], np.c_[np.arange(size), size + rng.integers(hubs, size=size)]]
    return mg.Model(mg.Graph(size + hubs, edges), rng.integers(0, 100, (size + hubs, 4)), weights=20)


def test_the_labels_of_trw_keep_up_with_its_bound_at_hubs():
    model = with_hubs(70, 6)
    assert mg.minimize(model, Trw(60), tolerance=0).gap < 0.01


def test_a_hub_with_more_than_2_to_the_15_edges_shares_its_belief():
    leaves = 2**15 + 100
    star = mg.Graph(leaves + 1, np.c_[np.arange(leaves), np.full(leaves, leaves)])
    unary = np.random.default_rng(0).integers([0, 10], [30, 40], (leaves + 1, 2))
    unary[-1] = 20 * leaves, 0
    best = min(unary[-1, hub] + (unary[:-1] + 20 * (np.arange(2) != hub)).min(axis=1).sum() for hub in (0, 1))
    result = mg.minimize(mg.Model(star, unary, weights=20), Trw(30), tolerance=0)
    assert 0.9999 * best < result.bound <= best == result.energy


@pytest.mark.parametrize("kind", ["grid", "graph"])
def test_reading_labels_leaves_the_course_of_trw_alone_on_any_threads(kind, monkeypatch):
    monkeypatch.setattr(rounded, "LARGE", 0)
    monkeypatch.setattr(state, "GRAIN", 2)
    rng = np.random.default_rng(0)
    topology = mg.Grid((50, 60)) if kind == "grid" else mg.Graph(3000, rng.integers(0, 3000, (6000, 2)))
    model = mg.Model(topology, rng.integers(0, 30, (*topology.shape, 5)), weights=15)
    plain, *readers = (_Parallel(model, Run(threads)) for threads in (1, 1, 3))
    labels = np.zeros((2, topology.size), np.int32)
    for _ in range(3):
        finish(plain.iterate())
        for reader, found in zip(readers, labels, strict=True):
            finish(reader.iterate())
            finish(reader.read_by_bp(found))
            before = model.energy(found.reshape(topology.shape))
            finish(reader.improve_by_icm(found, 0))
            assert reader.bound == plain.bound <= model.energy(found.reshape(topology.shape)) <= before
        assert np.array_equal(*labels)
    assert len(readers[1]._workspaces) == 3
