import math

import numpy as np
import pytest
from scipy.optimize import linprog

import minergy as mg
from minergy._finish import finish
from minergy._run import Run
from minergy.flow.graph import engine as graph_engine
from minergy.solvers.qpbo import components, diffusion, roof_dual
from minergy.solvers.qpbo.binary_problem import binary_problem
from minergy.solvers.qpbo.doubled_network import DoubledNetwork
from minergy.solvers.qpbo.encoding import encode
from minergy.solvers.qpbo.solver import Qpbo
from minergy.solvers.search.elimination import Elimination
from tests.brute_force import all_labellings, edges_of, energies, optima
from tests.frustrated import in_every_optimum, mixed, spin_glass
from tests.solvers.test_promises import check_result


def glasses(count, **options):
    return (spin_glass(np.random.default_rng(seed), **options) for seed in range(count))


def relaxation(model, pinned=()):
    """The optimum of the local linear relaxation of a Potts model with weights of either sign."""
    n, merged = model.topology.size, {}
    for index, p, q in edges_of(model.topology):
        if p != q:
            merged[min(p, q), max(p, q)] = merged.get((min(p, q), max(p, q)), 0) + model.weights[index]
    inside = np.ones(n, bool) if model.topology.mask is None else model.topology.mask.ravel()
    unary, rows = model.unary.reshape(n, 2) * inside[:, None], np.zeros((len(merged), 4, n + len(merged)))
    for e, (p, q) in enumerate(merged):  # |x_p - x_q| <= d <= min(x_p + x_q, 2 - x_p - x_q)
        rows[e][:, [p, q, n + e]] = [(1, -1, -1), (-1, 1, -1), (-1, -1, 1), (1, 1, 1)]
    bounds = [(dict(pinned)[i],) * 2 if i in dict(pinned) else (0, 1) for i in range(rows.shape[2])]
    costs = np.r_[unary[:, 1] - unary[:, 0], list(merged.values())]
    return (
        linprog(costs, rows.reshape(-1, len(costs)), [0, 0, 0, 2] * len(merged), bounds=bounds).fun + unary[:, 0].sum()
    )


@pytest.mark.parametrize("solver", [Qpbo(), Qpbo(weak=False), Qpbo(probe=3), Qpbo(probe=1, improve=2)], ids=str)
def test_bounds_and_proofs_hold_with_factors_and_hard_constraints(solver):
    for model in [*mixed(120, 2), *glasses(60, field=1)]:
        check_result(model, mg.minimize(model, solver))


def test_the_bound_is_the_relaxation_and_no_more_could_be_labelled():
    for model in glasses(50, field=2):
        result, best = mg.minimize(model, Qpbo()), relaxation(model)
        assert result.bound == math.ceil(best - 1e-7)
        for p in np.flatnonzero(~result.proven.ravel() & (result.labels.ravel() >= 0))[:2]:
            assert min(relaxation(model, [(p, label)]) for label in (0, 1)) > best + 1e-7


def test_strong_labels_hold_in_every_optimum_and_weak_ones_never_hurt():
    more = 0
    for model in glasses(150):
        strong, weak, rows = mg.minimize(model, Qpbo(weak=False)), mg.minimize(model, Qpbo()), all_labellings(model)
        assert strong.status == "optimal" or in_every_optimum(strong, optima(model)[1])
        overwritten = np.where(weak.proven.ravel(), weak.labels.ravel(), rows)
        assert (energies(model, overwritten) <= energies(model, rows)).all()
        more += weak.proven.sum() > strong.proven.sum()
    assert more >= 5


@pytest.mark.parametrize("negative", [0, 0.03, 0.3])
@pytest.mark.parametrize("grid", [mg.Grid((40, 37)), mg.Grid((9, 11, 8), 2)], ids=repr)
def test_every_route_gives_the_same_proof(grid, negative, monkeypatch):
    model = spin_glass(np.random.default_rng(0), grid, field=2 * grid.degree, negative=negative)
    slots, tails, heads = grid.edge_list()
    graph = mg.Graph(grid.size, np.c_[tails, heads])
    twin = mg.Model(graph, model.unary.reshape(-1, 2), weights=model.weights.ravel()[slots])
    expected = mg.minimize(model, Qpbo())
    assert expected.proven.mean() > 0.1
    monkeypatch.setattr(components, "BUDGET", 7)
    for few in (0, 10**9):
        monkeypatch.setattr(roof_dual, "FEW", few)
        for result in (mg.minimize(model, Qpbo()), mg.minimize(twin, Qpbo())):
            assert result.bound == expected.bound
            assert np.array_equal(result.proven.ravel(), expected.proven.ravel())


@pytest.mark.parametrize("sweeps", [0, 1, 2, 4, 30])
def test_the_proof_does_not_depend_on_how_far_diffusion_gets(sweeps, monkeypatch):
    monkeypatch.setattr(diffusion, "STAGES", [(1, 0.9)] * sweeps)
    for seed in range(12):
        grid = mg.Grid((19, 23), offsets=[(0, -1), (1, 0), (-2, 1), (1, 5)][: 2 + seed % 3])
        form = encode(binary_problem(spin_glass(np.random.default_rng(seed), grid, 4 + seed, 0.9))).form
        on_graph = form.fix(np.full(grid.size, -1))
        expected = finish(DoubledNetwork(on_graph).roof_dual(Run(), weak=True))
        edges = on_graph.topology.edges
        turned = on_graph._replace(topology=mg.Graph(grid.size, np.where(edges[:, :1] % 2, edges, edges[:, ::-1])))
        for roof in (finish(roof_dual.roof_dual(given, Run())) for given in (form, on_graph, turned)):
            assert roof.bound == expected.bound
            assert np.array_equal(roof.labels, expected.labels)


def test_the_flow_that_is_left_on_a_graph_with_hubs_takes_a_few_looks_at_each_arc(monkeypatch):
    rng, n, networks = np.random.default_rng(0), 30_000, []
    graph = mg.Graph(n, np.c_[np.arange(3 * n) // 3, (n * rng.random(3 * n) ** 4).astype(int)])
    weights = rng.integers(10, 30, 3 * n) * rng.choice([1, 1, -1], 3 * n)
    monkeypatch.setattr(graph_engine, "NEARLY_DONE", 1000)  # push-relabel would start the count again
    monkeypatch.setattr(
        roof_dual, "DoubledNetwork", lambda *start: networks.append(DoubledNetwork(*start)) or networks[0]
    )
    mg.minimize(mg.Model(graph, rng.integers(0, 120, (n, 2)), weights=weights), Qpbo())
    assert networks[0].engine._state.forests["work"].sum() < 4 * len(networks[0].graph.ends)


def test_a_model_that_flips_make_submodular_is_solved():
    rng, grid = np.random.default_rng(0), mg.Grid((30, 31))
    unary, weights = rng.integers(0, 9, (*grid.shape, 2)), rng.integers(0, 5, grid.edge_shape)
    odd = np.indices(grid.shape).sum(axis=0)[..., None] % 2 == 1
    result = mg.minimize(mg.Model(grid, np.where(odd, unary[..., ::-1], unary), np.eye(2), weights), Qpbo())
    assert result.status == "optimal"
    assert result.energy == mg.minimize(mg.Model(grid, unary, weights=weights), "cut").energy


@pytest.mark.parametrize("scale", [1, 0.37])
def test_probing_proves_more_and_improving_lowers_the_energy(scale):
    model = spin_glass(np.random.default_rng(0), mg.Grid((14, 14)), field=5)
    model = model.replace(unary=model.unary * scale, weights=model.weights * scale)
    plain, probed, improved = (mg.minimize(model, s) for s in (Qpbo(), Qpbo(probe=9), Qpbo(improve=3)))
    assert probed.proven.sum() > plain.proven.sum() + 20
    assert plain.bound < probed.bound <= improved.energy < plain.energy


@pytest.mark.parametrize("seed", range(12))
def test_probed_labels_extend_to_the_optimum_of_a_larger_model(seed):
    rng = np.random.default_rng(seed)
    model = spin_glass(rng, mg.Grid((8, 12), 1 + seed % 2), field=2 + seed)
    terms = [mg.Factor(p + np.array([0, 1, 12]), rng.integers(0, 5, (2, 2, 2))) for p in range(0, 80, 3 + 9 * seed)]
    model = model.replace(terms=terms, weights=model.weights * (1 if seed % 3 else 0.7))
    result, best = mg.minimize(model, Qpbo(probe=4, improve=1)), mg.minimize(model, Elimination()).energy
    extended = mg.minimize(model.replace(fixed=np.where(result.proven, result.labels, -1)), Elimination())
    assert result.bound <= best == pytest.approx(extended.energy)


@pytest.mark.parametrize("huge", [np.inf, 1e18, 1e300, 10**18])
def test_small_costs_decide_beside_huge_ones(huge):
    for seed in range(20):
        rng, grid = np.random.default_rng(seed), mg.Grid((2, 5))
        unit = 1 if isinstance(huge, int) else 1e-3
        unary, weights = rng.integers(0, 9, (2, 5, 2)) * unit, -rng.integers(0, 5, grid.edge_shape) * unit
        weights[0], weights[0, 0, 2], unary[0, 0, 0] = -weights[0], huge, huge
        model = mg.Model(grid, unary, weights=weights)
        check_result(model, mg.minimize(model, Qpbo()), exact=True)


def test_parallel_edges_are_merged():
    graph = mg.Graph(3, [(0, 1), (1, 0), (1, 2), (1, 2)])
    assert mg.minimize(mg.Model(graph, np.zeros((3, 2)), weights=[3, -2, -5, 1]), Qpbo()).status == "optimal"
    grid = mg.Grid(5, offsets=[[1], [-1]])
    assert mg.minimize(mg.Model(grid, np.zeros((5, 2)), weights=[[3] * 5, [-2] * 5]), Qpbo()).status == "optimal"


def test_refusals():
    model = mg.Model(mg.Grid(11), np.zeros((11, 2), int))
    assert "two labels" in Qpbo().obstacle(model.replace(unary=np.zeros((11, 3))))
    assert "11 sites" in Qpbo().obstacle(model.replace(terms=[mg.Factor(range(11), np.zeros((2,) * 11))]))
    assert "2**62" in Qpbo().obstacle(model.replace(weights=2**62))
    with pytest.raises(mg.InputError, match="probe"):
        Qpbo(probe=-1)
    with pytest.raises(mg.TooLargeError, match="memory_limit"):
        mg.minimize(model, Qpbo(), memory_limit=100)


def test_huge_integers_in_slots_that_are_no_edge_are_ignored():
    model = mg.Model(mg.Grid(1), [[2**60, -(2**58)]], np.full((1, 1, 2, 2), 2**63 - 1), [[3 * 2**58]])
    assert mg.minimize(model, Qpbo()).energy == -(2**58)
