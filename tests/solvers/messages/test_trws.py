import numpy as np
import pytest

import minergy as mg
from minergy._finish import finish
from minergy._run import Run
from minergy.errors import InputError, TooLargeError
from minergy.solvers.messages import rounded, state
from minergy.solvers.messages.trws import Relaxation, Trws
from tests.brute_force import optima
from tests.dual_models import relaxed_optimum, small_models, spin_glass
from tests.solvers.test_promises import check_result


def test_bound_and_energy_enclose_the_optimum_with_and_without_factors():
    proven = 0
    for model in small_models(200):
        result = mg.minimize(model, Trws())
        check_result(model, result)
        proven += result.status in ("optimal", "no_solution")
    assert proven > 150


def test_the_bound_never_falls():
    for model in small_models(80):
        messages, bounds = Relaxation(model).state, []
        for _ in range(8):
            list(messages.iterate())
            bounds.append(messages.total)
        assert bounds == sorted(bounds)


def test_two_labels_reach_the_relaxed_optimum():
    for seed in range(5):
        model = spin_glass((4, 5), seed)
        assert mg.minimize(model, Trws()).bound == pytest.approx(relaxed_optimum(model), abs=0.01)


def test_a_chain_takes_one_iteration():
    rng = np.random.default_rng(0)
    model = mg.Model(mg.Grid(200), rng.integers(0, 99, (200, 7)), rng.integers(0, 99, (1, 200, 7, 7)))
    assert mg.minimize(model, Trws(iterations=1), tolerance=0).status == "optimal"


def test_huge_costs_leave_the_small_ones_their_say():
    rng = np.random.default_rng(0)
    unary, weights = rng.random((8, 2)) * 1e-3, np.array([[1e-3, 1e18, 1e-4, 1e-4, np.inf, 1e-4, 1e-4, 0]])
    unary[0, 0] = unary[7, 1] = 1e18
    model = mg.Model(mg.Grid(8), unary, weights=weights)
    result = mg.minimize(model, Trws())
    assert (result.status, result.energy) == ("optimal", pytest.approx(optima(model)[0]))


def test_lanes_widen_until_floats_are_proven():
    rng = np.random.default_rng(0)
    relaxation = Relaxation(mg.Model(mg.Grid((20, 20, 20)), rng.random((20, 20, 20, 5)), weights=0.04)).solve(1)
    assert relaxation.state.rounded.bits == 16
    assert relaxation.solve().solved


def test_limits_and_options_are_checked():
    with pytest.raises(InputError, match=r"iterations is 2\.5"):
        Trws(iterations=2.5)
    with pytest.raises(TooLargeError, match="memory_limit"):
        mg.minimize(spin_glass((50, 50), 0), Trws(), memory_limit=10**5)


def test_propagation_on_a_copy_finds_better_labels_at_hubs_and_leaves_the_bound_alone():
    rng, n = np.random.default_rng(0), 4000
    graph = mg.Graph(n, np.column_stack([np.arange(3 * n) // 3, (n * rng.random(3 * n) ** 4).astype(int)]))
    model = mg.Model(graph, rng.integers(0, 100, (n, 5)), weights=20)
    plain, aided = (Relaxation(model, spare=spare).solve(12) for spare in (0, 2**25))
    assert aided.bound == plain.bound
    assert aided.energy < plain.energy


@pytest.mark.parametrize("solver", ["trws", "diffusion"])
def test_a_wide_gap_does_not_pass_for_a_stalled_bound(solver):
    """A frustrated triangle beside a spin glass widens the gap, and adds nothing to the relaxed optimum."""
    glass = spin_glass((6, 6), 3)
    slots, *ends = glass.topology.edge_list()
    edges = np.concatenate([np.stack(ends, axis=1), [(36, 37), (37, 38), (38, 36)]])
    unary = np.concatenate([glass.unary.reshape(-1, 2), np.zeros((3, 2))])
    model = mg.Model(mg.Graph(39, edges), unary, weights=np.append(glass.weights.ravel()[slots], [-1e6] * 3))
    assert mg.minimize(model, solver, tolerance=0).bound + 3e6 == pytest.approx(relaxed_optimum(glass), abs=1e-4)


def test_a_memory_limit_that_holds_it_back_shows_in_the_name():
    model = spin_glass((70, 70), 0)
    free, needed = mg.minimize(model, Trws(60)), Relaxation(model).state.footprint
    roomy, tight = (mg.minimize(model, Trws(60), memory_limit=factor * needed) for factor in (8, 1.01))
    assert (free.solver, roomy.solver, tight.solver) == ("trws", "trws", "trws-low-memory")
    assert np.array_equal(free.labels, roomy.labels)


def smooth_model():
    """Noisy patches that barely outweigh their boundaries."""
    rng = np.random.default_rng(0)
    truth = np.kron(rng.integers(0, 4, (5, 5)), np.ones((20, 20), int))
    unary = rng.integers(0, 100, (100, 100, 4)) + 40 * (truth[..., None] != np.arange(4))
    return mg.Model(mg.Grid((100, 100)), unary, weights=200)


def test_momentum_gains_more_in_twelve_iterations_than_twenty_do_without():
    model = smooth_model()
    plain, hastened = Relaxation(model).solve(20), Relaxation(model, momentum=True).solve(12)
    assert hastened.state.rounded.bits == 16
    assert plain.bound < hastened.bound <= mg.minimize(model, "expansion").energy
    assert mg.minimize(model, Trws(12), tolerance=0).bound == np.ceil(hastened.bound)


@pytest.mark.parametrize("large", [0, 10**9], ids=["narrow lanes", "wide lanes"])
def test_every_bound_under_momentum_is_true(large, monkeypatch):
    monkeypatch.setattr(rounded, "LARGE", large)
    for seed in range(20):
        rng = np.random.default_rng(seed)
        unary, weights = rng.normal(0, 9, (3, 3, 3)), rng.normal(0, 20, (2, 3, 3))
        model = mg.Model(mg.Grid((3, 3)), unary, weights=weights if seed % 2 else abs(weights))
        relaxation, (best, rows) = Relaxation(model, momentum=True), optima(model)
        for count in (3, 20):
            finish(relaxation.iterate(count))
        assert relaxation.bound <= best
        assert relaxation.candidates(best).reshape(9, 3)[np.arange(9), rows].all()


def test_momentum_does_not_depend_on_threads(monkeypatch):
    monkeypatch.setattr(state, "GRAIN", 4)
    alone, shared = (Relaxation(smooth_model(), Run(n), momentum=True).solve(12) for n in (1, 2))
    assert len(shared.state._workspaces) == 2
    assert np.array_equal(alone.state.values, shared.state.values)
    assert np.array_equal(alone.labels, shared.labels)


def test_without_memory_for_momentum_it_goes_on_plainly_and_says_so():
    model = smooth_model()
    plain = Relaxation(model).solve(11)
    result = mg.minimize(model, Trws(11), tolerance=0, memory_limit=1.1 * plain.state.footprint)
    assert (result.solver, result.bound) == ("trws-low-memory", np.ceil(plain.bound))
