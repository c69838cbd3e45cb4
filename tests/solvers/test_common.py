import numpy as np
import pytest

import minergy as mg
from tests.brute_force import optima

METHODS = ["auto", "closure", "combilp", "cut", "elimination", "kovtun", "layered", "qpbo", "regions"]


@pytest.mark.parametrize("method", METHODS)
def test_a_huge_reward_that_cannot_be_had_gives_no_false_proof(method):
    for seed in range(12):
        rng, grid = np.random.default_rng(seed), mg.Grid((3, 3))
        unary, weights = 5 * rng.random((3, 3, 2)), 2 * rng.random(grid.edge_shape)
        unary[0, 0, 0], unary[0, 1, 0], weights[:, 0, 0] = -(10.0 ** (15 + seed % 6)), np.inf, np.inf
        model = mg.Model(grid, unary, weights=weights)
        best, result = optima(model)[0], mg.minimize(model, method)
        assert result.bound <= best + 1e-9
        assert result.status != "optimal" or result.energy == pytest.approx(best)


@pytest.mark.parametrize("method", METHODS)
def test_nor_does_it_beside_labels_that_pay_nothing(method):
    model = mg.Model(mg.Grid(3), [[0, np.inf], [0, -1e18], [0, -1e-3]], mg.Linear(), [[np.inf, 2.5e-4, 0]])
    result = mg.minimize(model, method)
    assert result.bound <= -7.5e-4
    assert result.energy == -7.5e-4 or not result.proven[2]


def test_such_a_reward_does_not_raise_a_min_marginal():
    model = mg.Model(
        mg.Graph(4, [(0, 1), (2, 3)]), [[6, np.inf], [-4, -1e18], [-1, 1], [-2, np.inf]], [[24, np.inf], [16, 3]]
    )
    found = mg.min_marginals(model)
    assert found.values[2, 0] <= 47
    assert found.values[2, 0] == 47 or not found.exact


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("unary", [[[0, -0.3], [0, 9.1]], [[0.7, 0.4], [-0.7, 9.1]]])
def test_an_energy_of_zero_is_still_proven(method, unary):
    result = mg.minimize(mg.Model(mg.Grid(2), unary, weights=1.1), method)
    assert (result.status, result.energy) == ("optimal", 0)


def _is_honest(result, best):
    return result.bound <= best and (result.status != "optimal" or result.energy == pytest.approx(best, 1e-9, 0))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("paid", [0, 1e9])
def test_many_such_rewards_or_costs_that_cancel_give_no_false_proof(method, paid):
    unary = [[paid, np.inf], [-paid, np.inf], [0, -1e-3], [0, 2e-3], [0, np.inf]] + [[0, -1e18]] * 30
    graph = mg.Graph(35, [(2, 3)] + [(4, decoy) for decoy in range(5, 35)])
    model = mg.Model(graph, unary, mg.Linear(), [2.5e-4] + [np.inf] * 30)
    if method in mg.applicable(model):
        result = mg.minimize(model, method)
        assert result.bound <= -7.5e-4
        assert result.labels[2] == 1 or not result.proven[2]


@pytest.mark.parametrize("method", ["auto", "cut", "layered"])
@pytest.mark.parametrize("giant", [10**11, 1e15, -1e15])
def test_a_whole_factor_does_not_swamp_fractions_unseen(method, giant):
    unary, ban = [[3e-6, 1e-6], [np.inf if giant < 0 else 0, 1e-6], [0, 0]], mg.Factor([0, 1], [[giant, 0]] * 2)
    result = mg.minimize(mg.Model(mg.Graph(3, [(0, 2)]), unary, weights=1e-7, terms=[ban]), method)
    assert _is_honest(result, 2e-6)
    assert result.status == "optimal" or giant < 0


def test_roof_duality_keeps_a_huge_integer_constant_whole():
    for shift in range(0, 64, 8):
        short = mg.Factor([0, 1], [[2], [3]])  # its missing labels cost inf, which is a float
        model = mg.Model(mg.Grid(2), [[-(2**58) + shift] * 2, [0, 1]], terms=[short])
        assert max(progress.bound for progress in mg.minimize(model, "qpbo").history) <= -(2**58) + shift + 2


@pytest.mark.parametrize(("method", "labels"), [("cut", 2), ("qpbo", 2), ("layered", 4), ("closure", 4)])
def test_ordinary_costs_that_cancel_are_proven(method, labels):
    rng, grid = np.random.default_rng(0), mg.Grid((30, 30))
    weights = np.where(rng.random(grid.edge_shape) < 0.02, 1e6, rng.random(grid.edge_shape) / 2)
    model = mg.Model(grid, rng.normal(size=(30, 30, labels)), mg.Linear(), weights)
    level = model.replace(unary=model.unary - mg.minimize(model, method).energy / grid.size)
    assert mg.minimize(level, method).status == "optimal"


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("pairs", "paid"), [(10, 1e6), (100, 1e6), (2000, 1e3)])
@pytest.mark.parametrize("gain", [1e-6, 1e-3])
def test_paid_costs_that_are_all_huge_excuse_no_more_than_the_precision(method, pairs, paid, gain):
    unary = [[0, -gain], [0, 2 * gain], [0, np.inf], [0, -1e15]] + [[paid, np.inf], [-paid, np.inf]] * pairs
    model = mg.Model(mg.Graph(len(unary), [(0, 1), (2, 3)]), unary, mg.Linear(), [gain / 4, np.inf])
    result = mg.minimize(model, method)
    assert result.bound <= -0.75 * gain + 2.0**-46 * 2 * pairs * paid
    assert result.labels[0] == 1 or not result.proven[0]


@pytest.mark.parametrize("method", ["cut", "regions"])
def test_many_gains_that_are_rounded_alike_give_no_false_proof(method):
    pairs, gain, constant = 10_000, 1e-6, 1e6
    unary = np.array([[0, np.inf], [0, 0], [constant, np.inf], *[[0, -gain], [0, 2 * gain]] * pairs])
    graph = mg.Graph(len(unary), np.r_[[(0, 1)], np.arange(3, len(unary)).reshape(-1, 2)])
    for reward in np.logspace(10, 14, 17):
        unary[1, 1] = -reward
        model = mg.Model(graph, unary, mg.Linear(), np.r_[np.inf, [gain / 4] * pairs])
        assert _is_honest(mg.minimize(model, method), constant - 0.75 * gain * pairs)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("gain", [1e-6, 1e-3])
@pytest.mark.parametrize("is_reward", [False, True])
def test_a_small_cost_is_not_overlooked_among_huge_paid_ones(method, gain, is_reward):
    for huge in np.logspace(7, 18, 12):
        decoy, tie = ([[0, np.inf], [0, -huge]], np.inf) if is_reward else ([[0, huge], [0, -1e6]], huge)
        for first in ([0, -gain], [gain, 0]):
            unary = [first, [0, 2 * gain], *decoy] + [[1e6, np.inf], [-1e6, np.inf]] * 10
            model = mg.Model(mg.Graph(len(unary), [(0, 1), (2, 3)]), unary, mg.Linear(), [gain / 4, tie])
            result = mg.minimize(model, method)
            assert result.labels[0] == 1 or not result.proven[0]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("paid", "gain"), [(1e6, 1e-6), (1e6, 1e-3), (1e9, 1e-3)])
@pytest.mark.parametrize("is_reward", [False, True])
def test_a_near_tie_between_huge_costs_is_not_misjudged(method, paid, gain, is_reward):
    for huge in np.logspace(7, 18, 12):
        decoy, tie = ([[0, np.inf], [0, -huge]], np.inf) if is_reward else ([[0, huge], [0, -paid]], huge)
        unary = [[paid + gain, paid], [-paid, 2 * gain - paid], *decoy] + [[paid, np.inf], [-paid, np.inf]] * 10
        model = mg.Model(mg.Graph(len(unary), [(0, 1), (2, 3)]), unary, mg.Linear(), [gain / 4, tie])
        result = mg.minimize(model, method)
        assert result.labels[0] == 1 or not result.proven[0]


@pytest.mark.parametrize("method", ["auto", "elimination"])
@pytest.mark.parametrize("terms", [[], [mg.Factor([5, 6, 7], np.zeros((2, 2, 2)))]])
@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize("is_detour", [False, True])
def test_small_costs_along_a_chain_are_not_rounded_away_one_by_one(method, terms, way, is_detour):
    unary, weights = np.tile([4e-11, 0], (4000, 1)), np.full(3999, 5e-12)
    unary[:2], weights[0] = ([[0, 1e6], [4e6, -1e6]], 8e6) if is_detour else ([[-1e6, 9e6], [9e6, 0]], 1e6)
    model = mg.Model(mg.Grid(4000), unary[::way], mg.Linear(), [np.r_[weights[::way], 0]], terms=terms)
    result = mg.minimize(model, method)
    assert result.bound <= 0
    assert result.energy <= 1e-8 or (method == "auto" and not result.proven.all())


def test_rounding_that_builds_up_far_above_the_best_labels_so_far_is_counted():
    unary, table = np.tile([0, 4e-11, 0], (100_000, 1)), np.where(np.eye(3), 0, np.inf)
    unary[0], unary[-1] = (0, 1e6, 1e6), (np.inf, -1e6, 1e-6 - 1e6)
    result = mg.minimize(mg.Model(mg.Grid(len(unary)), unary, table), "elimination")
    assert result.bound <= 1e-6
    assert result.labels[0] == 2 or not result.proven.any()


@pytest.mark.parametrize("level", [0.1, 1])
def test_costs_below_the_unit_of_a_closure_count_in_full(level):
    unary, weights = np.tile([4e-13, 0], (20_000, 1)), np.full((1, 20_000), 5e-14)
    unary[:2], weights[0, 0] = [[np.inf, level], [-1e6, 0]], 8e6
    result = mg.minimize(mg.Model(mg.Grid(len(unary)), unary, mg.Linear(), weights, terms=[mg.Gap([2], -5, 5)]))
    assert result.labels.all() or result.status != "optimal"


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("in_tables", [False, True])
def test_small_costs_at_a_hub_are_not_rounded_away_one_by_one(method, in_tables):
    size, small, paid = 6000, 5e-11, 1e6
    unary, fixed, weights = np.zeros((size, 2)), np.ones(size, int), np.r_[paid, paid, np.full(size - 3, small)]
    unary[:2, 1], fixed[:3] = (small * size / 8, -paid), (-1, 1, 0)
    costs = (weights[:, None, None] * (1 - np.eye(2)), 1) if in_tables else (mg.Linear(), weights)
    model = mg.Model(mg.Graph(size, np.c_[np.zeros(size - 1, int), 1:size]), unary, *costs, fixed=fixed)
    result = mg.minimize(model, method)
    assert result.bound <= small * size / 4
    assert result.labels[0] == 1 or not result.proven[0]


@pytest.mark.parametrize("method", ["auto", "cut", "kovtun", "layered", "qpbo"])
@pytest.mark.parametrize("optimum", [0, -50.5])
def test_a_dense_graph_is_proven_all_the_same(method, optimum):
    rng, graph = np.random.default_rng(0), mg.Graph(100, np.argwhere(np.tri(100, k=-1)))
    model = mg.Model(graph, rng.normal(size=(100, 2)), weights=rng.random(graph.edge_shape) / 100)
    model = model.replace(unary=model.unary + (optimum - mg.minimize(model).energy) / 100)
    assert mg.minimize(model, method).status == "optimal"


def test_many_sites_that_pay_nothing_excuse_no_rounding_of_a_margin():
    unary, weights = np.c_[np.zeros(100_000), 0.5 + np.random.default_rng(0).random(100_000)], np.zeros((1, 100_000))
    unary[:2, 1], weights[0, 0], weights[0, 2::2] = (np.inf, -5e8), np.inf, 0.1
    unary[2::2, 1] *= -0.01
    found = mg.min_marginals(mg.Model(mg.Grid(len(unary)), unary, weights=weights))
    assert (found.margins[2::2] <= (unary[2::2, 1] + 0.1) * (1 + 1e-9)).all()


@pytest.mark.parametrize("method", ["auto", "combilp", "trws"])
def test_a_bound_still_proves_a_star_in_which_each_term_is_at_its_least(method):
    star = mg.Graph(20_000, np.c_[np.zeros(19_999, int), 1:20_000])
    assert mg.minimize(mg.Model(star, np.tile([0.3, 1.1, 0.7], (20_000, 1)), weights=0.1), method).status == "optimal"


def test_regions_take_finer_units_where_the_flow_cancels_the_energy():
    unary = [[3e-3, 2e-3], [1e-3, 1e18], [-4e-3, 8e-3]]
    model = mg.Model(mg.Graph(3, [(0, 2), (2, 0), (2, 0), (1, 0)]), unary, mg.Quadratic(), [3e-3, 1e-3, np.inf, 0])
    result = mg.minimize(model, "regions")
    assert (result.status, result.energy) == ("optimal", 0)


@pytest.mark.parametrize("method", ["auto", "closure", "coarse-to-fine", "layered", "windows"])
@pytest.mark.parametrize("step", [1, 0.3])
def test_the_foot_of_a_steep_convex_prior_is_not_rounded_away(method, step):
    apart = abs(np.subtract.outer(range(7), range(7)))
    for seed in range(40):
        rng = np.random.default_rng(seed)
        topology = mg.Grid(3) if seed % 2 else mg.Graph(3, [(0, 1), (1, 2), (2, 0)])
        table = np.where(apart < 2, step * apart, (apart - 1) * 2.0 ** rng.integers(30, 62))
        unary, fixed = step * rng.integers(0, 3, (3, 7)), np.roll([rng.choice([0, 6, 6]), -1, -1], seed)
        model = mg.Model(topology, unary, table, rng.integers(1, 4, topology.edge_shape), fixed=fixed)
        best, result = optima(model)[0], mg.minimize(model, method)
        assert result.bound <= best + 1e-12
        assert result.status != "optimal" or result.energy == pytest.approx(best)
