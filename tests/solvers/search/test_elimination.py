import numpy as np
import pytest

import minergy as mg
from minergy.solvers.search import buckets, ordering
from minergy.solvers.search.elimination import Elimination
from tests.brute_force import optima, random_model
from tests.frustrated import mixed, spin_glass
from tests.solvers.test_promises import check_result


@pytest.mark.parametrize("pausing", [False, True])
def test_equals_brute_force(pausing, monkeypatch):
    if pausing:
        monkeypatch.setattr(ordering, "WORTH_A_SWEEP", 0)
        for module in (ordering, buckets):
            monkeypatch.setattr(module, "BUDGET", 1)
    infeasible = 0
    for model in mixed(300):
        if optima(model)[0] < np.inf:
            check_result(model, mg.minimize(model, Elimination()), exact=True)
        else:
            infeasible += 1
            with pytest.raises(mg.InfeasibleError):
                mg.minimize(model, Elimination())
    assert infeasible


def test_ties_give_the_lowest_labelling_as_a_cut_does():
    models = [random_model(np.random.default_rng(seed), 2, submodular=True) for seed in range(40)]
    models.append(spin_glass(np.random.default_rng(0), mg.Grid((14, 40)), field=6, negative=0))
    for model in models:
        if model.integral and not (model.weights_extent.infinite or model.pairwise_extent.infinite):
            assert np.array_equal(mg.minimize(model, Elimination()).labels, mg.minimize(model, "cut").labels)


def test_each_component_gets_the_order_that_suits_it():
    """Least fill is far too wide on the lattice, and a sweep on the tree of triangles."""
    rng, lattice = np.random.default_rng(0), np.c_[mg.Grid((15, 15)).edge_list()[1:]]
    child = np.arange(3, 2000)
    tree = np.r_[np.c_[child, child // 2], np.c_[child, child ^ 1], np.c_[child // 2, child // 4]] + 225
    model = spin_glass(rng, mg.Graph(2225, np.r_[lattice, tree]), field=6, negative=0)
    assert mg.minimize(model, Elimination(2**23)).energy == mg.minimize(model, "cut").energy


def test_the_cost_follows_the_open_sites_and_their_allowed_labels():
    rng, grid = np.random.default_rng(0), mg.Grid((60, 70))
    unary = rng.integers(0, 30, (*grid.shape, 40)).astype(float)
    model = mg.Model(grid, unary, mg.Linear(), 3)
    assert "too wide" in Elimination().obstacle(model)
    fixed = np.where(np.indices(grid.shape)[0] % 6 == 0, 10, -1)
    narrow = model.replace(unary=np.where(np.isin(range(40), (10, 11)), unary, np.inf), fixed=fixed)
    twin = mg.Model(grid, unary[..., 10:12], weights=3, fixed=np.maximum(fixed - 10, -1))
    assert np.array_equal(mg.minimize(narrow, Elimination(10**6)).labels, mg.minimize(twin, "cut").labels + 10)


def test_a_hub_and_many_labels():
    rng = np.random.default_rng(0)
    star = spin_glass(rng, mg.Graph(30_000, np.r_[np.c_[np.zeros(29_999), 1:30_000], [(1, 2)]]), negative=0)
    assert mg.minimize(star, Elimination()).energy == mg.minimize(star, "cut").energy
    pair = mg.Model(mg.Grid(2), rng.integers(0, 9999, (2, 700)), mg.Quadratic())
    best = (np.add.outer(*pair.unary) + pair.pairwise.table(700)).min()
    assert mg.minimize(pair, Elimination()).energy == best
    doubled = mg.Model(mg.Graph(2, [(0, 1), (1, 0)]), 2 * pair.unary, pair.pairwise)
    assert mg.minimize(doubled, Elimination()).energy == 2 * best


def test_integers_past_double_precision_are_exact():
    model = spin_glass(np.random.default_rng(3), mg.Grid((3, 4)))
    lifted = mg.minimize(model.replace(unary=model.unary + 2**58), Elimination())
    assert lifted.energy == optima(model)[0].astype(int).item() + 12 * 2**58


def test_limits():
    dense = spin_glass(np.random.default_rng(0), mg.Graph(200, np.c_[np.triu_indices(200, 1)]))
    with pytest.raises(mg.UnsupportedError, match="max_entries"):
        mg.minimize(dense, Elimination())
    model = spin_glass(np.random.default_rng(0), mg.Grid((15, 15)))
    assert Elimination(10_000).obstacle(model)
    with pytest.raises(mg.TooLargeError, match="memory_limit"):
        mg.minimize(model, Elimination(), memory_limit=200_000)


def test_a_large_wide_graph_is_refused_from_a_sample(monkeypatch):
    lattice, ordered = mg.Grid((200, 200)), []
    model = spin_glass(np.random.default_rng(0), mg.Graph(lattice.size, np.c_[lattice.edge_list()[1:]]))
    start = ordering._start
    monkeypatch.setattr(ordering, "_start", lambda sizes, *rest: ordered.append(len(sizes)) or start(sizes, *rest))
    assert "too wide" in Elimination().obstacle(model)
    assert max(ordered) == ordering.SAMPLE


@pytest.mark.parametrize(("name", "best"), [("Grids_11", -387.894789), ("pedigree1", 107.930754), ("water", 7.958763)])
def test_reference_optima(data, name, best):
    assert mg.minimize(mg.read(data / "uai" / f"{name}.uai"), Elimination()).energy == pytest.approx(best, abs=1e-4)


def test_a_huge_unavoidable_cost_hides_no_edge_to_a_fixed_site():
    unary = [[2.0**60, 2.0**60], [-(2.0**60), -(2.0**60)], [0, 0], [0, 0]]
    graph = mg.Graph(4, [(0, 2), (1, 3), (0, 1), (0, 1)])
    result = mg.minimize(mg.Model(graph, unary, weights=0.5, fixed=[-1, -1, 1, 1]), "elimination")
    assert result.labels.tolist() == [1, 1, 1, 1]
